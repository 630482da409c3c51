@@ main
#include <time.h>

static const char USAGE[] = "arguments: DATA.csv [--start | --given | --at NAME=VALUE,...]";

static char *read_file(Call *call, const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file) FAIL(call, WRONG_INPUT, "cannot read %s", path);
    char *text = NULL;
    size_t length = 0;
    for (size_t room = 1 << 16; !feof(file) && !ferror(file); room *= 4) {
        char *larger = NEW(call, char, room + 1);
        if (text) memcpy(larger, text, length);
        text = larger;
        length += fread(text + length, 1, room - length, file);
    }
    bool is_whole = text && !ferror(file) && strlen(text) == length;
    fclose(file);
    if (!is_whole) FAIL(call, WRONG_INPUT, "cannot read %s as text", path);
    return strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? text + 3 : text;
}

// Cuts the next cell from the text. Quotes protect commas and line breaks.
static char *next_cell(Call *call, char **text, bool *ends_line) {
    char *cell = *text, *end = cell;
    bool is_quoted = false;
    for (; *end && (is_quoted || (*end != ',' && *end != '\n' && *end != '\r')); end++) is_quoted ^= *end == '"';
    if (is_quoted) FAIL(call, WRONG_INPUT, "a quote is never closed");
    *ends_line = *end != ',';
    *text = *end ? end + 1 : end;
    while (end > cell && strchr(" \t\"", end[-1])) end--;
    *end = '\0';
    return cell + strspn(cell, " \t\"");
}

static bool parse_number(const char *cell, double *value) {
    static const char *const words[] = {"", "NA", ".", "#N/A", "TRUE", "True", "true", "FALSE", "False", "false"};
    char *end;
    *value = strtod(cell, &end);
    if (end != cell && !*end) return true;
    FOR(k, 10) if (strcmp(cell, words[k]) == 0) return *value = k < 4 ? NAN : k < 7, true;
    return false;
}

// Only the columns that the model uses have values.
static Columns read_csv(Call *call, const char *path) {
    char *text = read_file(call, path);
    size_t most_rows = 1;
    for (const char *c = text; *c; c++) most_rows += *c == '\n' || *c == '\r';
    Column *all = NEW(call, Column, 100000);
    Columns table = {0, all, 0};
    text += strspn(text, "\r\n");
    for (bool ends = false; !ends;) {
        if (table.count == 100000) FAIL(call, WRONG_INPUT, "there are more than 100000 columns");
        all[table.count++].name = next_cell(call, &text, &ends);
    }
    double **values = NEW(call, double *, table.count);
    const Positions *used = locate(call, table);
    FOR(g, MODEL.observed.count) FOR(j, used[g].count) {
        all[used[g].at[j]].values = values[used[g].at[j]] = NEW(call, double, most_rows);
    }
    for (; *(text += strspn(text, "\r\n")); table.rows++) {
        FOR(j, table.count) {
            bool ends;
            const char *cell = next_cell(call, &text, &ends);
            if (ends != (j + 1 == table.count))
                FAIL(call, WRONG_INPUT, "row %zu does not have %zu cells", table.rows + 1, table.count);
            if (values[j] && !parse_number(cell, &values[j][table.rows]))
                FAIL(call, WRONG_INPUT, "`%s` is not a number in row %zu", all[j].name, table.rows + 1);
        }
    }
    return table;
}

static Values named_values(Call *call, char *const *arguments, const char *option) {
    size_t most = 0, count = 0;
    for (size_t k = 0; arguments[k]; k++) most += strlen(arguments[k]);
    Value *all = NEW(call, Value, most);
    for (; *arguments; arguments += 2) {
        char *text = arguments[1];
        for (bool ends = strcmp(arguments[0], option) != 0; !ends;) {
            char *name = next_cell(call, &text, &ends), *equals = strchr(name, '=');
            if (!equals || !parse_number(equals + 1, &all[count].value)) FAIL(call, WRONG_INPUT, "%s", USAGE);
            name[strcspn(name, " =")] = '\0';
            all[count++].name = name;
        }
    }
    return (Values){count, all};
}

static void print_numbers(const double *values, size_t count) {
    FOR(k, count) printf("%s%.17g", k ? ", " : "[", values[k]);
    printf("]");
}

static void print_matrix(const double *values, size_t rows, size_t columns) {
    FOR(i, rows) printf(i ? ", " : "["), print_numbers(values + i * columns, columns);
    printf("]");
}

static void print_fit(const Fit *result, double seconds) {
    printf("{\"n\": %zu, \"dropped\": %zu, \"parameters\": [", result->n, result->dropped);
    FOR(j, result->count) {
        Estimate e = result->parameters[j];
        double margin = 1.959963984540054 * e.std_error;
        printf("%s\n  {\"name\": \"%s\", \"role\": \"%s\", \"estimate\": %.17g, \"std_error\": %.17g, ",
               j ? "," : "", e.name, e.role, e.estimate, e.std_error);
        printf("\"ci\": [%.17g, %.17g], \"p_value\": %.17g}", e.estimate - margin, e.estimate + margin,
               erfc(fabs(e.estimate) / (e.std_error + 1e-300) * sqrt(0.5)));
    }
    printf("\n], \"covariance\": ");
    print_matrix(result->covariance, result->count, result->count);
    printf(", \"timing\": {\"compute_s\": %g}}\n", seconds);
}

static void program(Call *call, const void *input) {
    char *const *arguments = input;
    if (!arguments[0] || !arguments[1]) FAIL(call, WRONG_INPUT, "%s", USAGE);
    for (char *const *option = arguments + 2; *option; option += 2) {
        bool is_known = !strcmp(*option, "--start") || !strcmp(*option, "--given") || !strcmp(*option, "--at");
        if (!is_known || !option[1]) FAIL(call, WRONG_INPUT, "%s", USAGE);
    }
    Values start = named_values(call, arguments + 2, "--start"), at = named_values(call, arguments + 2, "--at");
    Values given = named_values(call, arguments + 2, "--given");
    Columns columns = read_csv(call, arguments[1]);
    const Fit *result = call->result;
    if (at.count > 0) {
        average(call, &(Request){columns, start, at});
        printf("{\"mean\": "), print_numbers(result->mean, result->equations);
        printf(", \"derivative\": "), print_matrix(result->derivative, result->equations, result->count);
        printf("}\n");
    } else {
        clock_t before = clock();
        estimate(call, &(Request){columns, start, given});
        print_fit(result, (double)(clock() - before) / CLOCKS_PER_SEC);
    }
}

// Ends with status 2 if the input is wrong, and 3 if there is no solution.
int main(int count, char **arguments) {
    Fit result;
    int status = run_job(program, arguments, &result);
    (void)count;
    if (status != SOLVED) fprintf(stderr, "error: %s\n", result.message);
    free_fit(&result);
    return status;
}
