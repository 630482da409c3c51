@@ pick
static double pick(bool test, double a, double b) { return test ? a : b; }

@@ minimum
// Unlike `fmin`, it keeps a NaN.
static double minimum(double a, double b) { return isnan(b) ? b : b < a ? b : a; }

@@ maximum
// Unlike `fmax`, it keeps a NaN.
static double maximum(double a, double b) { return isnan(b) ? b : b > a ? b : a; }

@@ sign
static double sign(double x) { return x == 0.0 || isnan(x) ? x : copysign(1.0, x); }

@@ expit
static double expit(double x) { return 1.0 / (1.0 + exp(-x)); }

@@ logit
static double logit(double p) {
    return p > 0.3 && p < 0.7 ? 2.0 * atanh(2.0 * p - 1.0) : log(p / (1.0 - p));
}

@@ softplus
static double softplus(double x) { return (x > 0.0 ? x : 0.0) + log1p(exp(-fabs(x))); }

@@ bernoulli
// The Bernoulli number B(2k + 2).
static double bernoulli(size_t k) {
    static const double numbers[] = {1.0 / 6, -1.0 / 30, 1.0 / 42, -1.0 / 30, 5.0 / 66, -691.0 / 2730, 7.0 / 6};
    return numbers[k];
}

@@ digamma
static double digamma(double x) {
    if (x < 0.0) return digamma(1.0 - x) - PI / tan(PI * (x - round(x)));
    double sum = 0.0, power = 1.0;
    for (; x < 10.0; x += 1.0) sum += 1.0 / x;
    FOR(k, 7) sum += bernoulli(k) / (2.0 * k + 2.0) * (power *= 1.0 / (x * x));
    return log(x) - 0.5 / x - sum;
}

@@ polygamma
static double polygamma(int order, double x) {
    if (x < -1e6) return NAN;
    double sum = 0.0, n = order;
    for (; x < 10.0 + 3.0 * n; x += 1.0) sum += order == 1 ? 1.0 / (x * x) : pow(x, -n - 1.0);
    double series = 1.0 / n + 0.5 / x, term = 1.0 / n;
    FOR(k, 7) {
        term *= (n + 2.0 * k) * (n + 2.0 * k + 1.0) / ((2.0 * k + 2.0) * (2.0 * k + 1.0) * x * x);
        series += bernoulli(k) * term;
    }
    sum = -sum - series * pow(x, -n);
    for (int k = 1; k <= order; k++) sum *= -k;
    return sum;
}

@@ normal_pdf
static double normal_pdf(double x) { return exp(-0.5 * x * x) / sqrt(2.0 * PI); }

@@ normal_cdf
static double normal_cdf(double x) { return 0.5 * erfc(-x * sqrt(0.5)); }

@@ mills
// The normal density over the normal distribution function, by a continued fraction in the tail.
static double mills(double x) {
    if (x > -20.0) return normal_pdf(x) / normal_cdf(x);
    double ratio = -x;
    for (int k = 14; k > 0; k--) ratio = k / ratio - x;
    return ratio;
}

@@ log_normal_cdf
static double log_normal_cdf(double x) {
    if (x < -20.0) return -0.5 * x * x - log(mills(x) * sqrt(2.0 * PI));
    return x < 0.0 ? log(normal_cdf(x)) : log1p(-normal_cdf(-x));
}

@@ normal_quantile
static double normal_quantile(double p) {
    double log_tail = log(p < 0.5 ? p : 1.0 - p), x = -sqrt(-2.0 * log_tail);
    for (int k = 0; k < 8 && isfinite(x); k++) x -= (log_normal_cdf(x) - log_tail) / mills(x);
    return p < 0.5 ? x : -x;
}

@@ tally
// Adds each node's weight over `exp(top)` to the first sum, and its weighted values to the others.
static void tally(Lane *out, size_t count, size_t nodes, double top, double *sums, double *sizes) {
    FOR(node, nodes) {
        double weight = exp(out[0][node] - top);
        FOR(k, count) {
            double term = k == 0 ? weight : weight * out[k][node];
            if (!isfinite(term) && weight <= 1e-20) continue;
            sums[k] += term;
            sizes[k] += fabs(term);
        }
    }
}

@@ summarise
// From sums to the log mass, and then the means.
static void summarise(double *sums, size_t count, double log_unit) {
    for (size_t k = 1; k < count; k++) sums[k] = sums[k] == 0.0 ? 0.0 : sums[k] / sums[0];
    sums[0] = log(sums[0]) + log_unit;
}

@@ weigh
typedef struct { Rows *integrand; const double *fixed; double low, high, centre, scale; } Line;

// The integrand at `t = centre + scale*sinh(v)`, with the line of `t` mapped to the interval.
static void weigh(const Line *line, double first, double step, size_t nodes, Lane *out) {
    Lane x, log_slopes;
    double low = line->low, high = line->high;
    FOR(node, nodes) {
        double grown = exp(first + step * node), slope = line->scale * (grown + 1.0 / grown) / 2.0;
        double t = line->centre + line->scale * (grown - 1.0 / grown) / 2.0;
        if (isfinite(low) && isfinite(high)) {
            double gap = (high - low) / (1.0 + exp(fabs(t)));
            x[node] = t < 0.0 ? low + gap : high - gap;
            log_slopes[node] = log(slope * gap * (1.0 - gap / (high - low)));
        } else {
            x[node] = isfinite(low) ? low + exp(t) : isfinite(high) ? high - exp(t) : t;
            log_slopes[node] = log(slope) + (isfinite(low) || isfinite(high) ? t : 0.0);
        }
    }
    line->integrand(line->fixed, &x, out, nodes);
    FOR(node, nodes) {
        double log_weight = out[0][node] + log_slopes[node];
        out[0][node] = isfinite(log_weight) ? log_weight : -HUGE_VAL;
    }
}

@@ integrate
// The log of the integral of a weight, and means under it; NaN unless two rules agree. The nodes
// are fitted to the peak, and the trapezoid rule is refined.
static void integrate(Rows *integrand, const double *fixed, double low, double high, size_t count, double *sums) {
    Lane out[count];
    double sizes[count], previous[count];
    Line line = {integrand, fixed, low, high, 0.0, 1.0};
    FOR(k, count) sums[k] = sizes[k] = 0.0;
    if (low >= high) {
        summarise(sums, count, 0.0);
        return;
    }
    FOR(zoom, 60) {
        weigh(&line, -40.0, 1.0, 81, out);
        const double *logs = out[0];
        size_t best = 40, left = 0, right = 80;
        FOR(node, 81) best = logs[node] > logs[best] ? node : best;
        double top = logs[best], v = best - 40.0;
        if (isinf(top) || best == 0 || best == 80) break;
        double bend = 2.0 * top - logs[best - 1] - logs[best + 1];
        if (fabs(v) > 1.0 || bend > 8.0) {
            line.centre += line.scale * sinh(v);
            line.scale *= cosh(v) / fmin(fmax(sqrt(bend), 1.0), 8.0);
            continue;
        }
        while (left < best && logs[left] <= top - 36.0) left++;
        while (right > best && logs[right] <= top - 36.0) right--;
        for (int level = 0; level < 10 && left > 0 && right < 80; level++) {
            size_t total = (size_t)16 << (level > 1 ? level : 1);
            double step = (right - left + 2.0) / total, first = left - 41.0 + (level ? step / 2.0 : 0.0);
            memcpy(previous, sums, sizeof previous);
            for (size_t done = 0; done < total; done += BLOCK) {
                size_t nodes = total - done < BLOCK ? total - done : BLOCK;
                weigh(&line, first + step * done, step, nodes, out);
                tally(out, count, nodes, top, sums, sizes);
            }
            bool agrees = level > 0;
            FOR(k, count) agrees &= fabs(sums[k] - 2.0 * previous[k]) <= (1e-10 + 1e-14 * fabs(top)) * sizes[k];
            if (agrees) {
                summarise(sums, count, top + log(step / 2.0));
                return;
            }
        }
        break;
    }
    FOR(k, count) sums[k] = NAN;
}

@@ add_up
// The log of the sum of a weight over whole numbers, and means under it; NaN if it does not end.
static void add_up(Rows *integrand, const double *fixed, double low, double high, size_t count, double *sums) {
    Lane out[count], x;
    double sizes[count], top = -DBL_MAX, first = isfinite(low) ? ceil(low) : fmin(floor(high), 0.0);
    FOR(k, count) sums[k] = sizes[k] = 0.0;
    for (int step = 1; step >= -1; step -= 2) {
        for (double from = first - (step < 0); low <= from && from <= high; from += 64.0 * step) {
            size_t nodes = 0;
            for (double at = from; nodes < 64 && low <= at && at <= high; at += step) x[nodes++] = at;
            integrand(fixed, &x, out, nodes);
            double peak = top;
            FOR(node, nodes) peak = fmax(peak, out[0][node]);
            FOR(k, count) sums[k] *= fabs(from - first) > 1e6 ? NAN : exp(top - peak);
            tally(out, count, nodes, top = peak, sums, sizes);
            if (isnan(sums[0]) || (top > -DBL_MAX && out[0][nodes - 1] < top - 50.0 && high - low > 1e4)) break;
        }
    }
    summarise(sums, count, top);
}

