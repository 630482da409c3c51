@@ solver
static const char NOT_FINITE[] = "the model is not finite at the starting values";
static const char SINGULAR[] = "the derivative of the equations is singular: a parameter is not identified, or its estimate is infinite";
static const char NO_SOLUTION[] = "no solution was found: there may be no root, or the optimum may be infinite (separation) or on a boundary";
static const char WRONG_SLOPE[] = "with the given value, the efficient score has no root that slopes the right way";
static const char SADDLE[] = "the search stopped at a point that is not an optimum";

// One scalar parameter. Its start is NaN if it has none.
typedef struct { const char *name; bool target, asked, given; double low, high, start; } Entry;
typedef struct { size_t count; Entry *at; } Entries;

static double by_bounds(const Entry *e, double both, double above, double below, double neither) {
    return isfinite(e->low) ? (isfinite(e->high) ? both : above) : (isfinite(e->high) ? below : neither);
}

static double middle(const Entry *e) { return by_bounds(e, (e->low + e->high) / 2.0, e->low + 1.0, e->high - 1.0, 0.0); }
static double first_value(const Entry *e) { return isnan(e->start) ? middle(e) : e->start; }
static bool is_bounded(const Entry *e) { return isfinite(e->low) || isfinite(e->high); }

// `x` after a step on a log or logit scale, on which there are no bounds.
static double step_from(const Entry *e, double x, double step) {
    double above = x - e->low, below = e->high - x;
    double both = e->low + (above + below) * above / (above + below * exp(-step));
    return by_bounds(e, both, e->low + above * exp(step), e->high - below * exp(-step), x + step);
}

// The first derivative of `step_from` in the step, and the second over the first.
static double stretch(const Entry *e, double x) {
    return by_bounds(e, (x - e->low) * (e->high - x) / (e->high - e->low), x - e->low, e->high - x, 1.0);
}
static double bend_of(const Entry *e, double x) {
    return by_bounds(e, (e->high + e->low - 2.0 * x) / (e->high - e->low), 1.0, -1.0, 0.0);
}

// A system, to be solved for the `free` parameters. The others stay at their starts.
typedef struct {
    const System *system;
    const Data *data;
    Entries all;
    Positions free;
    bool is_chosen;            // Whether it is the chosen equation, with a row for each parameter.
    const double *deviations;  // Of one row's influence. With them, the equations are the `combination`.
} Problem;

// There are estimates only if there is no `failure`.
typedef struct { const char *failure; double value; Matrix theta, covariance, derivative; } Solution;

static const Entry *entry(const Problem *p, size_t j) { return &p->all.at[p->free.at[j]]; }
static bool minimises(const Problem *p) { return p->system->minimises && !p->deviations; }

static bool contains(const Problem *p, Matrix theta) {
    FOR(j, theta.rows) if (!(entry(p, j)->low < theta.at[j] && theta.at[j] < entry(p, j)->high)) return false;
    return true;
}

static Matrix whole(const Problem *p, Matrix theta) {
    Matrix all = zeros(theta.call, p->all.count, 1);
    FOR(j, all.rows) all.at[j] = first_value(&p->all.at[j]);
    FOR(j, theta.rows) all.at[p->free.at[j]] = theta.at[j];
    return all;
}

static Matrix moved(const Problem *p, Matrix theta, Matrix steps, double share) {
    Matrix there = copy(theta);
    FOR(j, theta.rows) there.at[j] = step_from(entry(p, j), theta.at[j], share * steps.at[j]);
    return there;
}

// From the sums of the equations to the error in the parameters, or none. Spare equations are
// weighted by their inverse variance, as in iterated GMM.
static Matrix influence_of(Matrix derivative, Matrix variance) {
    if (derivative.rows == derivative.columns) return invert(derivative, false);
    Matrix weight = invert(variance, true);
    if (!weight.at) return weight;
    Matrix weighted = multiply(transpose(derivative), weight), bread = invert(multiply(weighted, derivative), true);
    return bread.at ? multiply(bread, weighted) : bread;
}

// From the sums to the efficient score of each free parameter, scaled as its influence. A chosen
// equation passes through, in place of the targets' scores.
static Matrix combination(const Problem *p, Matrix all, Sums at) {
    size_t lead = 0, count = at.equations.rows;
    FOR(j, all.rows) lead += MODEL.equation && p->all.at[j].target;
    Positions jointly = lead ? p->free : range(all.call, 0, all.rows), rest = range(all.call, lead, count);
    Matrix slopes = MODEL.expected ? sum_rows(p->data, MODEL.expected, all).derivative : at.derivative;
    Matrix variance = copy(at.meat), mix = zeros(all.call, p->free.count, count);
    FOR(i, count) FOR(j, count) AT(variance, i, j) -= at.equations.at[i] * at.equations.at[j] / p->data->rows;
    Matrix rows = influence_of(part(slopes, rest, jointly), part(variance, rest, rest));
    FOR(i, mix.rows) {
        if (i < lead) AT(mix, i, i) = 1.0;
        else FOR(j, rest.count) AT(mix, i, lead + j) = rows.at ? AT(rows, lead ? i : p->free.at[i], j) : NAN;
    }
    return mix;
}

// The value is infinite outside the bounds, or where anything is not finite.
static Sums sums_at(const Problem *p, Matrix theta) {
    if (!contains(p, theta)) return (Sums){.value = HUGE_VAL};
    Sums at = sum_rows(p->data, p->system, whole(p, theta));
    Matrix derivative = part(at.derivative, range(theta.call, 0, at.equations.rows), p->free);
    if (p->deviations) {
        Matrix mix = combination(p, whole(p, theta), at);
        derivative = multiply(mix, derivative);
        // The combination moves with the parameters too.
        FOR(j, theta.rows) FOR(side, 2) {
            const Piece *mark = theta.call->newest;
            double room = fmin(theta.at[j] - entry(p, j)->low, entry(p, j)->high - theta.at[j]);
            double step = (side ? -1e-4 : 1e-4) * fmin(p->deviations[p->free.at[j]], room);
            Matrix there = whole(p, theta);
            there.at[p->free.at[j]] += step;
            Matrix change = multiply(combination(p, there, sum_rows(p->data, p->system, there)), at.equations);
            FOR(i, theta.rows) AT(derivative, i, j) += change.at[i] / (2.0 * step);
            release(theta.call, mark);
        }
        at.equations = multiply(mix, at.equations), at.meat = sandwich(mix, at.meat);
    } else if (p->is_chosen) {
        at.equations = pick_rows(at.equations, p->free), at.meat = part(at.meat, p->free, p->free);
        derivative = pick_rows(derivative, p->free);
    }
    at.derivative = derivative;
    if (!isfinite(at.value) || !is_below(derivative, HUGE_VAL) || !is_below(at.meat, HUGE_VAL)) at.value = HUGE_VAL;
    return at;
}

// Newton's step for a loss, on the scale without bounds, damped until it leads downhill.
static Matrix descent(const Problem *p, Sums at, Matrix theta) {
    Matrix slopes = copy(theta), downhill = copy(theta), inverse = {0};
    FOR(j, theta.rows) downhill.at[j] = -at.equations.at[j] * (slopes.at[j] = stretch(entry(p, j), theta.at[j]));
    for (int level = 0; level < 16 && !inverse.at; level++) {
        Matrix hessian = copy(at.derivative);
        FOR(j, theta.rows) {
            FOR(k, theta.rows) AT(hessian, j, k) *= slopes.at[j] * slopes.at[k];
            double own = AT(hessian, j, j) -= downhill.at[j] * bend_of(entry(p, j), theta.at[j]);
            if (level > 0) AT(hessian, j, j) += 2e-8 * pow(10.0, level) * (own == 0.0 ? 1.0 : fabs(own));
        }
        inverse = invert(hessian, true);
    }
    return inverse.at ? multiply(inverse, downhill) : inverse;
}

// The length of a step in standard errors, less its rounding.
static double distance(Matrix step, Matrix covariance, Matrix theta) {
    double length = 0.0;
    FOR(j, theta.rows) {
        double beyond = fabs(step.at[j]) - 1e-15 * fabs(theta.at[j]);
        length = hypot(length, (beyond < 0.0 ? 0.0 : beyond) / (sqrt(fabs(AT(covariance, j, j))) + 1e-150));
    }
    return length;
}

// Success means that the next step is a negligible part of a standard error.
static Solution newton(const Problem *p, Matrix start) {
    Matrix theta = copy(start);
    Sums at = sums_at(p, theta);
    double tolerance = 1e-12 * fmin(fmax((double)p->data->rows, 1e3), 1e7), last = HUGE_VAL;
    if (isinf(at.value)) return (Solution){.failure = NOT_FINITE};
    const Piece *mark = theta.call->newest;
    FOR(iteration, 300) {
        release(theta.call, mark);
        Matrix influence = influence_of(at.derivative, at.meat), covariance = {0}, error = {0};
        double gap = HUGE_VAL, longest = 2.0;
        if (influence.at) {
            covariance = sandwich(influence, at.meat), error = multiply(influence, at.equations);
            gap = distance(error, covariance, theta);
        }
        // Rounding can stop progress a little short of the tolerance.
        if (influence.at && (gap <= tolerance || (gap < 1e-6 && gap >= last))) {
            if (minimises(p) && !invert(at.derivative, true).at) return (Solution){.failure = SADDLE};
            FOR(j, theta.rows) theta.at[j] -= error.at[j];
            return (Solution){contains(p, theta) ? NULL : NO_SOLUTION, at.value, theta, covariance, at.derivative};
        }
        last = gap;
        Matrix steps = minimises(p) ? descent(p, at, theta) : error;
        if (!steps.at) return (Solution){.failure = SINGULAR};
        FOR(j, theta.rows) {
            if (!minimises(p)) steps.at[j] /= -stretch(entry(p, j), theta.at[j]);
            if (is_bounded(entry(p, j))) longest = fmax(longest, fabs(steps.at[j]));
        }
        for (int cuts = 0;; cuts++) {
            if (cuts == 30) return (Solution){.failure = influence.at ? NO_SOLUTION : SINGULAR};
            Matrix trial = moved(p, theta, steps, 2.0 / longest * pow(0.3, cuts));
            Sums there = sums_at(p, trial);
            if (isinf(there.value)) continue;
            bool is_better = minimises(p) ? there.value < at.value
                                          : distance(multiply(influence, there.equations), covariance, theta) < gap;
            // Very near the solution, rounding hides the gain.
            if (is_better || gap < 1e-3) {
                assign(theta, trial), assign(at.equations, there.equations);
                assign(at.derivative, there.derivative), assign(at.meat, there.meat);
                at.value = there.value;
                break;
            }
        }
    }
    return (Solution){.failure = NO_SOLUTION};
}

// A start, and in `spread` how far each parameter might be from it. With `declared`, stated starts hold.
static Matrix guess(const Problem *p, bool declared, Matrix spread) {
    Matrix theta = copy(spread);
    FOR(j, theta.rows) theta.at[j] = declared ? first_value(entry(p, j)) : middle(entry(p, j)), spread.at[j] = 1.0;
    if (MODEL.start) {
        Sums at = sum_rows(p->data, MODEL.start, whole(p, theta));
        Matrix hessian = part(at.derivative, p->free, p->free), gradient = pick_rows(at.equations, p->free);
        Positions open = range(theta.call, 0, theta.rows);
        open.count = 0;
        FOR(j, theta.rows) {
            AT(hessian, j, j) *= 1.0 + 1e-10;
            if ((!declared || isnan(entry(p, j)->start)) && AT(hessian, j, j) > 0.0) open.at[open.count++] = j;
        }
        hessian = part(hessian, open, open), gradient = pick_rows(gradient, open);
        Matrix inverse = invert(hessian, true);
        if (inverse.at) {
            Matrix steps = multiply(inverse, gradient);
            double left = fabs(2.0 * at.value - dot(steps.at, gradient.at, open.count));
            FOR(k, open.count) theta.at[open.at[k]] -= steps.at[k], spread.at[open.at[k]] = sqrt(left / AT(hessian, k, k));
        }
    }
    FOR(j, theta.rows) {
        if (!minimises(p) || !is_bounded(entry(p, j)) || (declared && !isnan(entry(p, j)->start))) continue;
        double best = sums_at(p, theta).value;
        FOR(side, 2) FOR(count, 40) {
            Matrix trial = copy(theta);
            trial.at[j] = step_from(entry(p, j), theta.at[j], side ? -1.5 : 1.5);
            double value = sums_at(p, trial).value;
            if (value >= best - 1.0) break;
            theta = trial, best = value;
        }
    }
    return theta;
}

// Starts from the solution for a share of the rows, or else from several guesses.
static Solution search(const Problem *p) {
    Call *call = p->data->call;
    if (p->data->rows > 20000) {
        Positions rows = range(call, 0, (p->data->rows + 12) / 13);
        FOR(k, rows.count) rows.at[k] *= 13;
        Data share = select_rows(p->data, rows);
        Problem rough = *p;
        rough.data = &share;
        Solution found = search(&rough);
        if (!found.failure) found = newton(p, found.theta);
        if (!found.failure) return found;
    }
    Matrix spread = zeros(call, p->free.count, 1), centre = {0};
    Solution best = newton(p, guess(p, true, spread));
    bool is_convex = MODEL.convex && minimises(p), is_stated = true;
    FOR(j, spread.rows) is_stated &= !isnan(entry(p, j)->start);
    for (int k = 0; k < (is_convex ? 2 : 8); k++) {
        if ((is_convex || is_stated || !minimises(p)) && !best.failure) break;
        if (k == 0) centre = guess(p, false, spread);
        Matrix steps = copy(spread);
        FOR(j, steps.rows) steps.at[j] *= k < 2 ? k : k / 2.0 * sin(k * k * (j + 2.0));
        Solution found = newton(p, moved(p, centre, steps, 1.0));
        if (!found.failure && (best.failure || found.value < best.value - 1e-9 * fabs(best.value))) best = found;
    }
    return best;
}

// Whether every eigenvalue has a positive real part: then the powers of Cayley's transform vanish.
static bool slopes_upward(Matrix derivative) {
    Matrix less = copy(derivative), more = copy(derivative);
    FOR(j, less.rows) AT(less, j, j) -= 1.0, AT(more, j, j) += 1.0;
    Matrix power = invert(more, false);
    if (!power.at) return false;
    power = multiply(less, power);
    FOR(k, 40) power = multiply(power, power);
    return is_below(power, 1e-100);
}

// `p` comes as the joint problem, and is left with the parameters that are estimated.
static Solution solve(Problem *p) {
    Call *call = p->data->call;
    Solution consistent = search(p);
    bool is_stacked = false;
    FOR(j, p->all.count) is_stacked |= p->all.at[j].asked && !p->all.at[j].target && !p->all.at[j].given;
    p->free.count = 0;
    FOR(j, p->all.count) {
        const Entry *e = &p->all.at[j];
        if (!e->given && (!MODEL.equation || is_stacked || e->target)) p->free.at[p->free.count++] = j;
    }
    if (!MODEL.equation && p->free.count == p->all.count) return consistent;
    if (MODEL.equation) p->system = MODEL.equation;
    if (MODEL.equation && (JOINT.minimises || !is_stacked)) {
        p->is_chosen = true;
        Solution found = consistent.failure ? consistent : newton(p, pick_rows(consistent.theta, p->free));
        return found.failure ? search(p) : found;
    }
    if (consistent.failure) return consistent;
    double *deviations = NEW(call, double, p->all.count);
    FOR(j, p->all.count) deviations[j] = sqrt(AT(consistent.covariance, j, j) * p->data->rows);
    p->deviations = deviations;
    Solution found = newton(p, pick_rows(consistent.theta, p->free));
    if (!found.failure && !MODEL.equation && !slopes_upward(found.derivative)) found.failure = WRONG_SLOPE;
    return found;
}

