@@ pick
fn pick(test: bool, a: f64, b: f64) -> f64 {
    if test { a } else { b }
}

@@ minimum
/// Unlike `f64::min`, it keeps a NaN.
fn minimum(a: f64, b: f64) -> f64 {
    if b.is_nan() | (b < a) { b } else { a }
}

@@ maximum
/// Unlike `f64::max`, it keeps a NaN.
fn maximum(a: f64, b: f64) -> f64 {
    if b.is_nan() | (b > a) { b } else { a }
}

@@ sign
fn sign(x: f64) -> f64 {
    if x == 0.0 { 0.0 } else { x.signum() }
}

@@ expit
fn expit(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

@@ logit
fn logit(p: f64) -> f64 {
    if p > 0.3 && p < 0.7 { 2.0 * (2.0 * p - 1.0).atanh() } else { (p / (1.0 - p)).ln() }
}

@@ softplus
fn softplus(x: f64) -> f64 {
    x.max(0.0) + (-x.abs()).exp().ln_1p()
}

@@ stirling
/// The sum of `B(2k) * factor(2k) / x^(2k)` over the Bernoulli numbers.
fn stirling(x: f64, mut factor: impl FnMut(f64) -> f64) -> f64 {
    let bernoulli = [1.0 / 6.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 5.0 / 66.0, -691.0 / 2730.0, 7.0 / 6.0];
    let (mut sum, mut power, mut order) = (0.0, 1.0, 0.0);
    for number in bernoulli {
        power *= 1.0 / (x * x);
        order += 2.0;
        sum += number * factor(order) * power;
    }
    sum
}

@@ lgamma
fn lgamma(mut x: f64) -> f64 {
    use std::f64::consts::PI;
    if x < 0.0 {
        return (PI / (PI * (x - x.round())).sin().abs()).ln() - lgamma(1.0 - x);
    }
    let mut product = 1.0;
    while x < 10.0 {
        product *= x;
        x += 1.0;
    }
    let series = x * stirling(x, |k| 1.0 / (k * (k - 1.0)));
    (x - 0.5) * x.ln() - x + series + ((2.0 * PI).sqrt() / product).ln()
}

@@ digamma
fn digamma(mut x: f64) -> f64 {
    use std::f64::consts::PI;
    if x < 0.0 {
        return digamma(1.0 - x) - PI / (PI * (x - x.round())).tan();
    }
    let mut sum = 0.0;
    while x < 10.0 {
        sum += 1.0 / x;
        x += 1.0;
    }
    x.ln() - 0.5 / x - stirling(x, |k| 1.0 / k) - sum
}

@@ polygamma
fn polygamma(order: i32, mut x: f64) -> f64 {
    if x < -1e6 {
        return f64::NAN;
    }
    let (n, mut sum) = (f64::from(order), 0.0);
    while x < 10.0 + 3.0 * n {
        sum += x.powi(-order - 1);
        x += 1.0;
    }
    let mut ratio = 1.0 / n;
    let series = stirling(x, |k| {
        ratio *= (n + k - 2.0) * (n + k - 1.0) / (k * (k - 1.0));
        ratio
    });
    sum += (1.0 / n + 0.5 / x + series) * x.powi(-order);
    (1..=order).fold(-sum, |value, k| -value * f64::from(k))
}

@@ normal_pdf
fn normal_pdf(x: f64) -> f64 {
    (-0.5 * x * x).exp() / std::f64::consts::TAU.sqrt()
}

@@ normal_middle
/// `normal_cdf(x) - 1/2` by its series, for `x` within 2.5 of zero.
fn normal_middle(x: f64) -> f64 {
    let (mut sum, mut term, mut odd) = (x, x, 1.0);
    while term.abs() > 1e-17 * sum.abs() {
        odd += 2.0;
        term *= x * x / odd;
        sum += term;
    }
    sum * normal_pdf(x)
}

@@ normal_hazard
/// `normal_pdf(x) / normal_cdf(-x)` by its continued fraction, for `x` from 2.5 up.
fn normal_hazard(x: f64) -> f64 {
    let (mut upper, mut lower, inverse_square) = (1.0, 1.0, 1.0 / (x * x));
    for k in (1..=14 + (450.0 * inverse_square) as i32).rev() {
        (upper, lower) = (upper + f64::from(k) * inverse_square * lower, upper);
    }
    x * upper / lower
}

@@ normal_cdf
fn normal_cdf(x: f64) -> f64 {
    if x.abs() < 2.5 {
        return 0.5 + normal_middle(x);
    }
    let tail = normal_pdf(x) / normal_hazard(x.abs());
    if x < 0.0 { tail } else { 1.0 - tail }
}

@@ erf
fn erf(x: f64) -> f64 {
    let z = x * std::f64::consts::SQRT_2;
    2.0 * if z.abs() < 2.5 { normal_middle(z) } else { normal_cdf(z) - 0.5 }
}

@@ log_normal_cdf
fn log_normal_cdf(x: f64) -> f64 {
    if x < -2.5 {
        return -0.5 * x * x - (normal_hazard(-x) * std::f64::consts::TAU.sqrt()).ln();
    }
    if x < 0.0 { normal_cdf(x).ln() } else { (-normal_cdf(-x)).ln_1p() }
}

@@ mills
/// `normal_pdf(x) / normal_cdf(x)`.
fn mills(x: f64) -> f64 {
    if x < -2.5 { normal_hazard(-x) } else { normal_pdf(x) / normal_cdf(x) }
}

@@ normal_quantile
fn normal_quantile(p: f64) -> f64 {
    let log_tail = if p < 0.5 { p.ln() } else { (1.0 - p).ln() };
    let mut x = -(-2.0 * log_tail).sqrt();
    for _ in 0..if x.is_finite() { 8 } else { 0 } {
        x -= (log_normal_cdf(x) - log_tail) / mills(x);
    }
    if p < 0.5 { x } else { -x }
}

@@ tally
/// Adds each node's weight over `exp(top)` to `sums[0]`, and its weighted values to the others.
fn tally<const N: usize>(out: &[Lane; N], nodes: usize, top: f64, sums: &mut [[f64; 2]; N]) {
    for node in 0..nodes {
        let weight = (out[0][node] - top).exp();
        for (k, [sum, size]) in sums.iter_mut().enumerate() {
            let term = if k == 0 { weight } else { weight * out[k][node] };
            if term.is_finite() || weight > 1e-20 {
                *sum += term;
                *size += term.abs();
            }
        }
    }
}

@@ summary
/// The log mass, and then the means.
fn summary<const N: usize>(sums: &[[f64; 2]; N], log_unit: f64) -> [f64; N] {
    let mut results = sums.map(|[sum, _]| if sum == 0.0 { 0.0 } else { sum / sums[0][0] });
    results[0] = sums[0][0].ln() + log_unit;
    results
}

@@ integrate
/// The log of the integral of a weight, and means under it; NaN unless two rules agree.
///
/// The interval is mapped to the line. There `t = centre + scale*sinh(v)` is fitted to the peak,
/// and the trapezoid rule in `v` is refined.
fn integrate<const N: usize>(integrand: Rows, fixed: &[f64], low: f64, high: f64) -> [f64; N] {
    if low >= high {
        return summary(&[[0.0; 2]; N], 0.0);
    }
    let mut out = [[0.0; BLOCK]; N];
    let weigh = |out: &mut [Lane; N], centre: f64, scale: f64, first: f64, step: f64, count: usize| {
        let (mut nodes, mut log_slopes) = ([[0.0; BLOCK]], [0.0; BLOCK]);
        for node in 0..count {
            let grown = (first + step * node as f64).exp();
            let t = centre + scale * (grown - 1.0 / grown) / 2.0;
            let (x, log_slope) = match (low.is_finite(), high.is_finite()) {
                (false, false) => (t, 0.0),
                (true, false) => (low + t.exp(), t),
                (false, true) => (high - t.exp(), t),
                (true, true) => {
                    let gap = (high - low) / (1.0 + t.abs().exp());
                    let slope = gap * (1.0 - gap / (high - low));
                    (if t < 0.0 { low + gap } else { high - gap }, slope.ln())
                }
            };
            nodes[0][node] = x;
            log_slopes[node] = log_slope + (scale * (grown + 1.0 / grown) / 2.0).ln();
        }
        integrand(fixed, &nodes, out, count);
        for node in 0..count {
            let log = out[0][node] + log_slopes[node];
            out[0][node] = if log.is_finite() { log } else { f64::NEG_INFINITY };
        }
    };
    let (mut centre, mut scale) = (0.0, 1.0);
    for _ in 0..60 {
        weigh(&mut out, centre, scale, -40.0, 1.0, 81);
        let logs = &out[0];
        let best = (0..81).fold(40, |best, node| if logs[node] > logs[best] { node } else { best });
        let top = logs[best];
        if top == f64::NEG_INFINITY || best == 0 || best == 80 {
            break;
        }
        let (v, bend) = (best as f64 - 40.0, 2.0 * top - logs[best - 1] - logs[best + 1]);
        if v.abs() > 1.0 || bend > 8.0 {
            centre += scale * v.sinh();
            scale *= v.cosh() / bend.sqrt().clamp(1.0, 8.0);
            continue;
        }
        let matters = |node: &usize| logs[*node] > top - 36.0;
        let from = (0..81).find(matters).unwrap_or(best) as f64 - 41.0;
        let span = (0..81).rfind(matters).unwrap_or(best) as f64 - 39.0 - from;
        let mut sums = [[0.0; 2]; N];
        for level in (0..10).take_while(|_| from > -41.0 && from + span < 41.0) {
            let (previous, count) = (sums, 16 << level.max(1));
            let step = span / count as f64;
            let first = from + if level == 0 { 0.0 } else { step / 2.0 };
            for done in (0..count).step_by(BLOCK) {
                let nodes = BLOCK.min(count - done);
                weigh(&mut out, centre, scale, first + step * done as f64, step, nodes);
                tally(&out, nodes, top, &mut sums);
            }
            let tolerance = 1e-10 + 1e-14 * top.abs();
            let agrees = |k: usize| (sums[k][0] - 2.0 * previous[k][0]).abs() <= tolerance * sums[k][1];
            if level > 0 && (0..N).all(agrees) {
                return summary(&sums, top + (step / 2.0).ln());
            }
        }
        break;
    }
    [f64::NAN; N]
}

@@ add_up
/// The log of the sum of a weight over whole numbers, and means under it; NaN if it does not end.
fn add_up<const N: usize>(integrand: Rows, fixed: &[f64], low: f64, high: f64) -> [f64; N] {
    let (mut sums, mut top, mut out) = ([[0.0; 2]; N], f64::MIN, [[0.0; BLOCK]; N]);
    let first = if low.is_finite() { low.ceil() } else { high.floor().min(0.0) };
    for (mut from, step) in [(first, 1.0), (first - 1.0, -1.0)] {
        while low <= from && from <= high {
            let nodes = [std::array::from_fn(|node| from + step * node as f64)];
            let count = nodes[0][..64].iter().take_while(|&&x| low <= x && x <= high).count();
            integrand(fixed, &nodes, &mut out, count);
            let logs = &out[0][..count];
            if logs.iter().any(|log| log.is_nan()) || (from - first).abs() > 1e6 {
                return [f64::NAN; N];
            }
            let peak = logs.iter().copied().fold(top, f64::max);
            sums = sums.map(|pair| pair.map(|sum| sum * (top - peak).exp()));
            top = peak;
            tally(&out, count, top, &mut sums);
            if top > f64::MIN && logs[count - 1] < top - 50.0 && (high - low) > 1e4 {
                break;
            }
            from += 64.0 * step;
        }
    }
    summary(&sums, top)
}

