@@ solver
// `name`, or for a vector the name of an entry in the style of `format`.
static const char *label(Call *call, const char *format, const char *name, bool vector, size_t entry) {
    size_t size = strlen(name) + 24;
    char *text = NEW(call, char, size);
    snprintf(text, size, vector ? format : "%s", name, entry + 1);
    return text;
}

// The positions among `columns` of the columns of each observed variable.
static Positions *locate(Call *call, Columns columns) {
    Positions *groups = NEW(call, Positions, MODEL.observed.count);
    FOR(g, MODEL.observed.count) {
        const Observed *variable = &MODEL.observed.at[g];
        size_t least = variable->size.like < g ? groups[variable->size.like].count : variable->size.length;
        groups[g].at = NEW(call, size_t, columns.count);
        while (variable->vector || groups[g].count == 0) {
            const char *name = label(call, "%s%zu", variable->name, variable->vector, groups[g].count);
            size_t found = NONE;
            FOR(j, columns.count) {
                if (strcmp(columns.at[j].name, name) != 0) continue;
                if (found != NONE) FAIL(call, WRONG_INPUT, "there are two columns `%s`", name);
                found = j;
            }
            if (found == NONE && groups[g].count >= least) break;
            if (found == NONE) FAIL(call, WRONG_INPUT, "there is no column `%s`", name);
            if (groups[g].count == least && variable->size.like != g)
                FAIL(call, WRONG_INPUT, "the column `%s` makes its vector too long", name);
            groups[g].at[groups[g].count++] = found;
        }
    }
    return groups;
}

static Data gather(Call *call, Columns columns) {
    const Positions *found = locate(call, columns);
    Data data = {call, NEW(call, Group, MODEL.observed.count), columns.rows};
    FOR(g, MODEL.observed.count) {
        data.groups[g] = (Group){found[g].count, NEW(call, const double *, found[g].count)};
        FOR(j, found[g].count) data.groups[g].at[j] = columns.at[found[g].at[j]].values;
    }
    return data;
}

// For each observed variable, -1 in the rows where it does not exist and 1 where it is outside its
// set; null if there are none.
static signed char **statuses(const Data *data) {
    signed char **all = NEW(data->call, signed char *, MODEL.observed.count);
    if (!MODEL.screen) return all;
    const double nothing = 0.0;
    for (Pass pass = start_pass(data, MODEL.screen, &nothing); next_block(&pass);) {
        FOR(g, MODEL.observed.count) {
            const double *status = pass.out[1 + g];
            if (dot(status, status, pass.rows) == 0.0) continue;
            if (!all[g]) all[g] = NEW(data->call, signed char, data->rows);
            FOR(row, pass.rows) all[g][pass.from + row] = (signed char)((status[row] > 0.0) - (status[row] < 0.0));
        }
    }
    return all;
}

// Whether a column holds only zeros and ones, and both.
static bool is_indicator(const double *column, size_t rows) {
    bool seen[3] = {false, false, false};
    FOR(row, rows) if (!isnan(column[row])) seen[column[row] == 0.0 ? 0 : column[row] == 1.0 ? 1 : 2] = true;
    return seen[0] && seen[1] && !seen[2];
}

// Checks each value, and drops and counts the rows that miss one.
static Data complete_rows(Data data) {
    Call *call = data.call;
    signed char **status = statuses(&data);
    bool *missing = NEW(call, bool, data.rows);
    size_t dropped = 0;
    FOR(g, MODEL.observed.count) FOR(j, data.groups[g].count) {
        const double *column = data.groups[g].at[j];
        if (status[g]) {
            double *filled = NEW(call, double, data.rows);
            FOR(row, data.rows) filled[row] = status[g][row] < 0 ? MODEL.observed.at[g].filler : column[row];
            column = data.groups[g].at[j] = filled;
        }
        if (isfinite(dot(column, column, data.rows))) continue;
        if (!status[g]) status[g] = NEW(call, signed char, data.rows);
        FOR(row, data.rows) {
            if (isinf(column[row])) status[g][row] = 1;
            if (isnan(column[row]) && !missing[row]) missing[row] = true, dropped++;
        }
    }
    FOR(g, MODEL.observed.count) FOR(row, status[g] ? data.rows : 0) {
        if (status[g][row] > 0 && !missing[row])
            FAIL(call, WRONG_INPUT, "`%s` is outside its set in row %zu", MODEL.observed.at[g].name, row + 1);
    }
    if (dropped == data.rows) FAIL(call, WRONG_INPUT, "there are no complete rows");
    call->result->n = data.rows - dropped, call->result->dropped = dropped;
    if (dropped == 0) return data;
    Positions rows = {0, NEW(call, size_t, data.rows)};
    FOR(row, data.rows) if (!missing[row]) rows.at[rows.count++] = row;
    Data kept = select_rows(&data, rows);
    FOR(g, MODEL.observed.count) {
        const Observed *variable = &MODEL.observed.at[g];
        if (!variable->vector && is_indicator(data.groups[g].at[0], data.rows) && !is_indicator(kept.groups[g].at[0], kept.rows))
            FAIL(call, WRONG_INPUT, "dropping incomplete rows makes `%s` constant: use `when` in the model", variable->name);
    }
    return kept;
}

static Problem joint_problem(const Data *data) {
    size_t count = 0;
    FOR(g, MODEL.parameters.count) count += length_of(data, MODEL.parameters.at[g].size);
    Entries all = {0, NEW(data->call, Entry, count)};
    FOR(g, MODEL.parameters.count) {
        const Parameter *p = &MODEL.parameters.at[g];
        FOR(j, length_of(data, p->size)) {
            const char *name = label(data->call, "%s[%zu]", p->name, p->vector, j);
            double start = p->start.at[j < p->start.count ? j : p->start.count - 1];
            all.at[all.count++] = (Entry){name, p->target, p->asked, false, p->low, p->high, start};
        }
    }
    return (Problem){&JOINT, data, all, range(data->call, 0, count), false, NULL};
}

// Makes the values the starts of their parameters.
static void set_starts(const Problem *p, Values values, bool given) {
    FOR(k, values.count) {
        Value pair = values.at[k];
        Entry *e = NULL;
        FOR(j, p->all.count) if (strcmp(p->all.at[j].name, pair.name) == 0) e = &p->all.at[j];
        if (!e) FAIL(p->data->call, WRONG_INPUT, "there is no parameter `%s`", pair.name);
        if (!(e->low < pair.value && pair.value < e->high))
            FAIL(p->data->call, WRONG_INPUT, "the value of `%s` is outside its set", pair.name);
        e->start = pair.value, e->given = given;
    }
}

typedef struct { Columns columns; Values start, given; } Request;

static void estimate(Call *call, const void *input) {
    const Request *request = input;
    Data data = complete_rows(gather(call, request->columns));
    Problem p = joint_problem(&data);
    set_starts(&p, request->start, false);
    set_starts(&p, request->given, true);
    FOR(j, p.all.count) if (p.all.at[j].given && p.all.at[j].target) FAIL(call, WRONG_INPUT, "only a nuisance can be given");
    if (data.rows + request->given.count <= p.all.count) FAIL(call, WRONG_INPUT, "there are too few complete rows");
    Solution found = solve(&p);
    if (found.failure) FAIL(call, REFUSED, "%s", found.failure);

    Sums reports = {0};
    if (MODEL.reports) {
        Data row = select_rows(&data, range(call, 0, 1));
        reports = sums_at(&(Problem){MODEL.reports, &row, p.all, p.free, false, NULL}, found.theta);
        if (isinf(reports.value)) FAIL(call, REFUSED, "a report is not finite at the estimate");
    }
    Matrix slopes = zeros(call, p.free.count + reports.equations.rows, p.free.count);
    Estimate *all = NEW(call, Estimate, slopes.rows);
    FOR(j, p.free.count) {
        all[j] = (Estimate){entry(&p, j)->name, entry(&p, j)->target ? "target" : "nuisance", found.theta.at[j], 0.0};
        AT(slopes, j, j) = 1.0;
    }
    for (size_t g = 0, k = 0; MODEL.reports && g != MODEL.reported.count; g++) {
        const Report *report = &MODEL.reported.at[g];
        for (size_t j = 0; j < report->size.length; j++, k++) {
            const char *name = label(call, "%s[%zu]", report->name, report->vector, j);
            all[p.free.count + k] = (Estimate){name, "report", reports.equations.at[k], 0.0};
            FOR(i, p.free.count) AT(slopes, p.free.count + k, i) = AT(reports.derivative, k, i);
        }
    }
    Matrix covariance = sandwich(slopes, found.covariance);
    FOR(j, slopes.rows) all[j].std_error = sqrt(fabs(AT(covariance, j, j)));
    call->result->count = slopes.rows, call->result->parameters = all, call->result->covariance = covariance.at;
}

static void average(Call *call, const void *input) {
    const Request *request = input;
    Data data = complete_rows(gather(call, request->columns));
    Problem p = joint_problem(&data);
    Matrix theta = zeros(call, p.all.count, 1);
    set_starts(&p, request->given, true);
    FOR(j, theta.rows) {
        if (!p.all.at[j].given) FAIL(call, WRONG_INPUT, "`%s` needs a value", p.all.at[j].name);
        theta.at[j] = p.all.at[j].start;
    }
    if (MODEL.equation) p.system = MODEL.equation;
    Sums at = sums_at(&p, theta);
    if (isinf(at.value)) FAIL(call, REFUSED, "the model is not finite at these values");
    FOR(k, at.equations.rows) at.equations.at[k] /= data.rows;
    FOR(k, at.equations.rows * theta.rows) at.derivative.at[k] /= data.rows;
    call->result->count = theta.rows, call->result->equations = at.equations.rows;
    call->result->mean = at.equations.at, call->result->derivative = at.derivative.at;
}

static int try_job(Call *call, void (*job)(Call *, const void *), const void *input) {
    switch (setjmp(call->escape)) {
    case 0: job(call, input); return SOLVED;
    case REFUSED: return REFUSED;
    default: return WRONG_INPUT;
    }
}

// The result takes over the memory of the job.
static int run_job(void (*job)(Call *, const void *), const void *input, Fit *result) {
    Call call = {.result = result};
    *result = (Fit){.message = ""};
    int status = try_job(&call, job, input);
    result->memory = call.newest;
    return status;
}

int fit(Columns columns, Values start, Values given, Fit *result) {
    return run_job(estimate, &(Request){columns, start, given}, result);
}

int evaluate(Columns columns, Values at, Fit *result) {
    return run_job(average, &(Request){columns, {0, NULL}, at}, result);
}

void free_fit(Fit *result) {
    release(&(Call){.newest = result->memory}, NULL);
    *result = (Fit){.message = ""};
}

