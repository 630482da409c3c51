@@ softplus
def softplus(x):
    return np.maximum(x, 0.0) + np.log1p(np.exp(-np.abs(x)))


@@ normal_pdf
def normal_pdf(x):
    return np.exp(-0.5 * x * x) / np.sqrt(2.0 * np.pi)


@@ mills
def mills(x):
    """The normal density over the normal distribution function."""
    return np.sqrt(2.0 / np.pi) / special.erfcx(-x / np.sqrt(2.0))


@@ in_batches
def in_batches(rule, integrand, inputs, count):
    """Runs a rule on a few rows at a time. Each row has a low end, a high end and its own values."""
    inputs = np.broadcast_arrays(*inputs)
    table = np.array(inputs, dtype=float).reshape(len(inputs), -1, 1)
    results = np.empty((count, table.shape[1]))
    for first in range(0, table.shape[1], 128):
        results[:, first : first + 128] = rule(integrand, table[:, first : first + 128], count)
    return results.reshape(count, *inputs[0].shape)


@@ tally
def tally(out, top):
    """The sums of the weights over `exp(top)` and of the weighted values, and of their sizes."""
    weight = np.exp(out[0] - top)
    terms = out * weight
    terms[0] = weight
    terms[~np.isfinite(terms) & (weight <= 1e-20)] = 0.0
    return np.array([terms.sum(axis=2), np.abs(terms).sum(axis=2)])


@@ summary
def summary(sums, log_unit):
    """The log mass, and then the means."""
    results = np.where(sums == 0.0, 0.0, sums / sums[0])
    results[0] = np.log(sums[0]) + log_unit
    return results


@@ weigh
def weigh(integrand, table, count, centre, scale, v):
    """The integrand at `t = centre + scale*sinh(v)`, with the line of `t` mapped to the interval."""
    low, high, t = table[0], table[1], centre + scale * np.sinh(v)
    x, log_slope = t, 0.0
    has_low, has_high = np.isfinite(low), np.isfinite(high)
    if (has_low | has_high).any():
        gap = (high - low) / (1.0 + np.exp(np.abs(t)))
        cases = [has_low & has_high, has_low, has_high]
        inside = np.where(t < 0.0, low + gap, high - gap)
        x = np.select(cases, [inside, low + np.exp(t), high - np.exp(t)], t)
        log_slope = np.select(cases, [np.log(gap * (1.0 - gap / (high - low))), t, t])
    out = np.empty((count, *t.shape))
    integrand(table[2:], [x], out)
    out[0] += log_slope + np.log(scale * np.cosh(v))
    out[0][~np.isfinite(out[0])] = -np.inf
    return out


@@ trapezoid
def trapezoid(integrand, table, count):
    rows, grid = np.arange(table.shape[1]), np.arange(-40.0, 41.0)
    centre, scale = np.zeros((len(rows), 1)), np.ones((len(rows), 1))
    for _ in range(60):
        logs = weigh(integrand, table, count, centre, scale, grid)[0]
        best = logs[:, 1:-1].argmax(axis=1) + 1
        top, v = logs[rows, best], grid[best]
        bend = 2.0 * top - logs[rows, best - 1] - logs[rows, best + 1]
        moves = np.isfinite(top) & ((np.abs(v) > 1.0) | (bend > 8.0))
        if not moves.any():
            break
        centre[moves, 0] += (scale[:, 0] * np.sinh(v))[moves]
        scale[moves, 0] *= (np.cosh(v) / np.sqrt(np.clip(bend, 1.0, 64.0)))[moves]
    matters = logs > top[:, None] - 36.0
    first = matters.argmax(axis=1) - 41.0
    span = 41.0 - matters[:, ::-1].argmax(axis=1) - first
    results, sums = np.full((count, len(rows)), np.nan), np.zeros((2, count, len(rows)))
    is_empty = (table[0] >= table[1])[:, 0]
    results[:, is_empty] = summary(sums[0], 0.0)[:, is_empty]
    rows = rows[~is_empty & ~moves & np.isfinite(top) & ~matters[:, 0] & ~matters[:, -1]]
    for level in range(10):
        if len(rows) == 0:
            break
        nodes, previous = 16 << max(level, 1), sums[0][:, rows]
        step = span[rows] / nodes
        v = first[rows, None] + step[:, None] * (np.arange(nodes) + 0.5 * (level > 0))
        out = weigh(integrand, table[:, rows], count, centre[rows], scale[rows], v)
        sums[:, :, rows] += tally(out, top[rows, None])
        total, size = sums[:, :, rows]
        tolerance = 1e-10 + 1e-14 * np.abs(top[rows])
        agrees = (np.abs(total - 2.0 * previous) <= tolerance * size).all(axis=0) & (level > 0)
        results[:, rows[agrees]] = summary(total, top[rows] + np.log(step / 2.0))[:, agrees]
        rows = rows[~agrees]
    return results


@@ integrate
def integrate(integrand, fixed, low, high, count):
    """The log of the integral of a weight, and means under it; NaN unless two rules agree.

    The nodes are fitted to each row's peak, and the trapezoid rule is refined.
    """
    return in_batches(trapezoid, integrand, [low, high, *fixed], count)


@@ series
def series(integrand, table, count):
    low, high, least = table[0], table[1], np.finfo(float).min
    first = np.where(np.isfinite(low), np.ceil(low), np.minimum(np.floor(high), 0.0))
    sums, top = np.zeros((count, len(low))), np.full(low.shape, least)
    for start, step in [(first, 1.0), (first - 1.0, -1.0)]:
        going = (low <= start) & (start <= high)
        while going.any():
            x, out = start + step * np.arange(64.0), np.empty((count, len(low), 64))
            integrand(table[2:], [x], out)
            out[0][~going | (x < low) | (x > high)] = -np.inf
            out[0][going & (np.abs(x - first) > 1e6)] = np.nan
            peak = np.maximum(top, out[0].max(axis=1, keepdims=True))
            sums, top = sums * np.exp(top - peak)[:, 0] + tally(out, peak)[0], peak
            start = start + 64.0 * step
            has_faded = (top > least) & (out[0][:, -1:] < top - 50.0) & (high - low > 1e4)
            going &= (low <= start) & (start <= high) & ~has_faded & ~np.isnan(top)
    return summary(sums, top[:, 0])


@@ add_up
def add_up(integrand, fixed, low, high, count):
    """The log of the sum of a weight over whole numbers, and means under it; NaN if endless."""
    return in_batches(series, integrand, [low, high, *fixed], count)


