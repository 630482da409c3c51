@@ solver
const NOT_FINITE: &str = "the model is not finite at the starting values";
const SINGULAR: &str = "the derivative of the equations is singular: a parameter is not identified, or its estimate is infinite";
const NO_SOLUTION: &str = "no solution was found: there may be no root, or the optimum may be infinite (separation) or on a boundary";
const WRONG_SLOPE: &str = "with the given value, the efficient score has no root that slopes the right way";
const SADDLE: &str = "the search stopped at a point that is not an optimum";

/// One scalar parameter.
struct Entry {
    name: String,
    target: bool,
    asked: bool,
    low: f64,
    high: f64,
    /// NaN if there is none.
    start: f64,
}

impl Entry {
    fn middle(&self) -> f64 {
        match (self.low.is_finite(), self.high.is_finite()) {
            (true, true) => (self.low + self.high) / 2.0,
            (true, false) => self.low + 1.0,
            (false, true) => self.high - 1.0,
            (false, false) => 0.0,
        }
    }

    fn first(&self) -> f64 {
        if self.start.is_nan() { self.middle() } else { self.start }
    }

    fn is_bounded(&self) -> bool {
        self.low.is_finite() || self.high.is_finite()
    }

    fn contains(&self, x: f64) -> bool {
        self.low < x && x < self.high
    }

    /// `x` after a step on a log or logit scale, on which there are no bounds.
    fn moved(&self, x: f64, step: f64) -> f64 {
        let (above, below) = (x - self.low, self.high - x);
        match (self.low.is_finite(), self.high.is_finite()) {
            (true, true) => self.low + (above + below) * above / (above + below * (-step).exp()),
            (true, false) => self.low + above * step.exp(),
            (false, true) => self.high - below * (-step).exp(),
            (false, false) => x + step,
        }
    }

    /// The first derivative of `moved` in the step, and the second over the first.
    fn slopes(&self, x: f64) -> (f64, f64) {
        let (above, below) = (x - self.low, self.high - x);
        match (self.low.is_finite(), self.high.is_finite()) {
            (true, true) => (above * below / (above + below), (below - above) / (above + below)),
            (true, false) => (above, 1.0),
            (false, true) => (below, -1.0),
            (false, false) => (1.0, 0.0),
        }
    }
}

/// The equations as if they were linear.
struct Linear {
    /// From the sums of the equations to the error in the parameters.
    influence: Matrix,
    covariance: Matrix,
}

/// Spare equations are weighted by their inverse variance, as in iterated GMM.
fn influence(derivative: &Matrix, variance: &Matrix) -> Option<Matrix> {
    if derivative.len() == derivative.first()?.len() {
        return invert(derivative, false);
    }
    let weighted = multiply(&transpose(derivative), &invert(variance, true)?);
    Some(multiply(&invert(&multiply(&weighted, derivative), true)?, &weighted))
}

impl Linear {
    fn new(at: &Sums) -> Option<Self> {
        let influence = influence(&at.derivative, &at.meat)?;
        Some(Self { covariance: sandwich(&influence, &at.meat), influence })
    }

    /// The length of Newton's step for these equations, in standard errors, less its rounding.
    fn distance(&self, equations: &[f64], theta: &[f64]) -> f64 {
        let each = apply(&self.influence, equations).into_iter().enumerate().map(|(j, step)| {
            (step.abs() - 1e-15 * theta[j].abs()).max(0.0) / (self.covariance[j][j].abs().sqrt() + 1e-150)
        });
        each.fold(0.0, f64::hypot)
    }
}

struct Solution {
    theta: Vec<f64>,
    at: Sums,
    linear: Linear,
}

/// A system, to be solved for some of the parameters.
#[derive(Clone, Copy)]
struct Problem<'a> {
    system: &'a System,
    data: &'a Data<'a>,
    all: &'a [Entry],
    /// The positions of those that are solved for. The others stay at their starts.
    free: &'a [usize],
    /// Whether `system` is the chosen equation, with a row for each parameter.
    is_chosen: bool,
    /// Of one row's influence on each parameter. With them, the equations are the `combination`.
    deviations: Option<&'a [f64]>,
}

impl Problem<'_> {
    fn entry(&self, j: usize) -> &Entry {
        &self.all[self.free[j]]
    }

    fn contains(&self, theta: &[f64]) -> bool {
        theta.iter().enumerate().all(|(j, &x)| self.entry(j).contains(x))
    }

    fn minimises(&self) -> bool {
        self.system.minimises && self.deviations.is_none()
    }

    fn whole(&self, theta: &[f64]) -> Vec<f64> {
        let mut whole: Vec<f64> = self.all.iter().map(Entry::first).collect();
        self.free.iter().zip(theta).for_each(|(&j, &x)| whole[j] = x);
        whole
    }

    /// None outside the bounds, or where anything is not finite.
    fn sums(&self, theta: &[f64]) -> Option<Sums> {
        self.contains(theta).then_some(())?;
        let whole = self.whole(theta);
        let mut at = self.data.sums(self.system, &whole);
        if let Some(deviations) = self.deviations {
            let map = self.combination(&whole, &at)?;
            at.derivative = multiply(&map, &at.derivative);
            // The combination moves with the parameters too.
            for &j in self.free {
                let step = 1e-4 * deviations[j].min(whole[j] - self.all[j].low).min(self.all[j].high - whole[j]);
                for step in [step, -step] {
                    let mut near = whole.clone();
                    near[j] += step;
                    let map = self.combination(&near, &self.data.sums(self.system, &near))?;
                    for (row, change) in at.derivative.iter_mut().zip(apply(&map, &at.equations)) {
                        row[j] += change / (2.0 * step);
                    }
                }
            }
            (at.equations, at.meat) = (apply(&map, &at.equations), sandwich(&map, &at.meat));
        } else if self.is_chosen {
            at.equations = self.free.iter().map(|&j| at.equations[j]).collect();
            at.derivative = part(&at.derivative, self.free, &range(0, whole.len()));
            at.meat = part(&at.meat, self.free, self.free);
        }
        at.derivative = part(&at.derivative, &range(0, at.equations.len()), self.free);
        let mut numbers = at.derivative.iter().chain(&at.meat).flatten();
        (at.value.is_finite() && numbers.all(|x| x.is_finite())).then_some(at)
    }

    /// From the sums to the efficient score of each free parameter, scaled as its influence. A
    /// chosen equation passes through, in place of the targets' scores.
    fn combination(&self, whole: &[f64], at: &Sums) -> Option<Matrix> {
        let lead = MODEL.equation.map_or(0, |_| self.all.iter().filter(|entry| entry.target).count());
        let jointly = if lead > 0 { self.free.to_vec() } else { range(0, whole.len()) };
        let rest = range(lead, at.equations.len());
        let expected = MODEL.expected.map(|system| self.data.sums(system, whole));
        let derivative = part(&expected.as_ref().unwrap_or(at).derivative, &rest, &jointly);
        let centred = |i: usize, j: usize| at.meat[i][j] - at.equations[i] * at.equations[j] / self.data.rows as f64;
        let variance = rest.iter().map(|&i| rest.iter().map(|&j| centred(i, j)).collect()).collect();
        let rows = jointly.iter().zip(influence(&derivative, &variance)?).filter(|pair| self.free.contains(pair.0));
        let unit = identity(at.equations.len());
        Some(rows.map(|(&j, row)| if j < lead { unit[j].clone() } else { [vec![0.0; lead], row].concat() }).collect())
    }

    fn moved(&self, theta: &[f64], steps: &[f64], share: f64) -> Vec<f64> {
        (0..theta.len()).map(|j| self.entry(j).moved(theta[j], share * steps[j])).collect()
    }

    /// Newton's step for a loss, on the scale without bounds, damped until it leads downhill.
    fn descent(&self, at: &Sums, theta: &[f64]) -> Option<Vec<f64>> {
        let slopes: Vec<_> = (0..theta.len()).map(|j| self.entry(j).slopes(theta[j])).collect();
        let downhill: Vec<f64> = at.equations.iter().zip(&slopes).map(|(g, s)| -g * s.0).collect();
        (0..16).find_map(|level| {
            let damping = if level == 0 { 0.0 } else { 1e-8 * 10f64.powi(level) };
            let mut hessian = at.derivative.clone();
            for (j, row) in hessian.iter_mut().enumerate() {
                row.iter_mut().zip(&slopes).for_each(|(h, other)| *h *= slopes[j].0 * other.0);
                row[j] -= downhill[j] * slopes[j].1;
                row[j] += 2.0 * damping * if row[j] == 0.0 { 1.0 } else { row[j].abs() };
            }
            Some(apply(&invert(&hessian, true)?, &downhill))
        })
    }

    /// Success means that the next step is a negligible part of a standard error.
    fn newton(&self, mut theta: Vec<f64>) -> Result<Solution, &'static str> {
        let minimises = self.minimises();
        let tolerance = 1e-12 * (self.data.rows as f64).clamp(1e3, 1e7);
        let (mut at, mut last) = (self.sums(&theta).ok_or(NOT_FINITE)?, f64::INFINITY);
        for _ in 0..300 {
            let linear = Linear::new(&at);
            let distance = linear.as_ref().map_or(f64::INFINITY, |l| l.distance(&at.equations, &theta));
            let error = linear.as_ref().map(|linear| apply(&linear.influence, &at.equations));
            // Rounding can stop progress a little short of the tolerance.
            if distance <= tolerance || distance < 1e-6 && distance >= last {
                if minimises && invert(&at.derivative, true).is_none() {
                    return Err(SADDLE);
                }
                theta.iter_mut().zip(error.ok_or(SINGULAR)?).for_each(|(x, error)| *x -= error);
                let linear = linear.filter(|_| self.contains(&theta)).ok_or(NO_SOLUTION)?;
                return Ok(Solution { theta, at, linear });
            }
            last = distance;
            let unbounded = |(j, error): (usize, f64)| -error / self.entry(j).slopes(theta[j]).0;
            let steps = match minimises {
                true => self.descent(&at, &theta),
                false => error.map(|error| error.into_iter().enumerate().map(unbounded).collect()),
            };
            let steps = steps.ok_or(SINGULAR)?;
            let bounded = (0..steps.len()).filter(|&j| self.entry(j).is_bounded());
            let longest = bounded.fold(2.0, |longest, j| steps[j].abs().max(longest));
            let is_better = |trial: &Sums| match &linear {
                // So near the solution, rounding hides the gain.
                _ if distance < 1e-3 => true,
                Some(linear) if !minimises => linear.distance(&trial.equations, &theta) < distance,
                _ => trial.value < at.value,
            };
            let found = (0..30).find_map(|cuts| {
                let trial = self.moved(&theta, &steps, 2.0 / longest * 0.3f64.powi(cuts));
                Some((self.sums(&trial).filter(is_better)?, trial))
            });
            (at, theta) = found.ok_or(if linear.is_some() { NO_SOLUTION } else { SINGULAR })?;
        }
        Err(NO_SOLUTION)
    }

    /// A start, and how far each parameter might be from it. With `declared`, stated starts hold.
    fn guess(&self, declared: bool) -> (Vec<f64>, Vec<f64>) {
        let count = self.free.len();
        let is_open = |j: usize| !declared || self.entry(j).start.is_nan();
        let first = |j: usize| if declared { self.entry(j).first() } else { self.entry(j).middle() };
        let (mut theta, mut spread): (Vec<f64>, _) = ((0..count).map(first).collect(), vec![1.0; count]);
        if let Some(system) = MODEL.start {
            let mut at = self.data.sums(system, &self.whole(&theta));
            at.derivative = part(&at.derivative, self.free, self.free);
            let open: Vec<usize> = (0..count).filter(|&j| is_open(j) && at.derivative[j][j] > 0.0).collect();
            let entry = |i: usize, j: usize| at.derivative[i][j] * if i == j { 1.0 + 1e-10 } else { 1.0 };
            let hessian = open.iter().map(|&i| open.iter().map(|&j| entry(i, j)).collect()).collect();
            let gradient: Vec<f64> = open.iter().map(|&j| at.equations[self.free[j]]).collect();
            let steps = invert(&hessian, true).map_or(vec![], |inverse| apply(&inverse, &gradient));
            let left = (2.0 * at.value - dot(&steps, &gradient)).abs();
            for (&j, step) in open.iter().zip(&steps) {
                theta[j] -= step;
                spread[j] = (left / at.derivative[j][j]).sqrt();
            }
        }
        let loss = |theta: &[f64]| self.sums(theta).map_or(f64::INFINITY, |at| at.value);
        let is_scale = |&j: &usize| self.minimises() && is_open(j) && self.entry(j).is_bounded();
        for j in (0..count).filter(is_scale) {
            let mut best = loss(&theta);
            for step in [1.5, -1.5] {
                for _ in 0..40 {
                    let mut trial = theta.clone();
                    trial[j] = self.entry(j).moved(theta[j], step);
                    let value = loss(&trial);
                    if value >= best - 1.0 {
                        break;
                    }
                    (theta, best) = (trial, value);
                }
            }
        }
        (theta, spread)
    }

    /// Starts from the solution for a share of the rows, or else from several guesses.
    fn search(&self) -> Result<Solution, &'static str> {
        if self.data.rows > 20_000 {
            let data = &self.data.select(&(0..self.data.rows).step_by(13).collect::<Vec<_>>());
            let rough = Problem { data, ..*self }.search();
            if let Ok(solution) = rough.and_then(|rough| self.newton(rough.theta)) {
                return Ok(solution);
            }
        }
        let mut best = self.newton(self.guess(true).0);
        let is_convex = MODEL.convex && self.minimises();
        let is_stated = self.free.iter().all(|&j| !self.all[j].start.is_nan());
        let any_will_do = is_convex || is_stated || !self.minimises();
        let mut guess = None;
        for attempt in 0..if is_convex { 2 } else { 8 } {
            if any_will_do && best.is_ok() {
                break;
            }
            let (centre, spread) = guess.get_or_insert_with(|| self.guess(false));
            let scatter = |(j, spread): (usize, &f64)| match attempt {
                0 => 0.0,
                1 => *spread,
                _ => spread * f64::from(attempt) / 2.0 * f64::from(attempt * attempt * (j as i32 + 2)).sin(),
            };
            let steps: Vec<f64> = spread.iter().enumerate().map(scatter).collect();
            let Ok(found) = self.newton(self.moved(centre, &steps, 1.0)) else { continue };
            if best.as_ref().map_or(true, |best| found.at.value < best.at.value - 1e-9 * best.at.value.abs()) {
                best = Ok(found);
            }
        }
        best
    }
}

/// Whether every eigenvalue has a positive real part: then the powers of Cayley's transform vanish.
fn slopes_upward(derivative: &Matrix) -> bool {
    let shifted = |by: f64| -> Matrix {
        let row = |(row, unit): (&Vec<f64>, Vec<f64>)| row.iter().zip(unit).map(|(x, u)| x + by * u).collect();
        derivative.iter().zip(identity(derivative.len())).map(row).collect()
    };
    invert(&shifted(1.0), false).is_some_and(|inverse| {
        let power = (0..40).fold(multiply(&shifted(-1.0), &inverse), |power, _| multiply(&power, &power));
        power.iter().flatten().all(|x| x.abs() < 1e-100)
    })
}

/// The positions of the parameters that are estimated, and their estimates.
fn solve(data: &Data, all: &[Entry], given: &[usize]) -> Result<(Vec<usize>, Solution), &'static str> {
    let every = range(0, all.len());
    let joint = Problem { system: &JOINT, data, all, free: &every, is_chosen: false, deviations: None };
    let consistent = joint.search();
    if MODEL.equation.is_none() && given.is_empty() {
        return Ok((every, consistent?));
    }
    let mut free: Vec<usize> = (0..all.len()).filter(|j| !given.contains(j)).collect();
    let is_stacked = free.iter().any(|&j| all[j].asked && !all[j].target);
    free.retain(|&j| MODEL.equation.is_none() || is_stacked || all[j].target);
    let problem = Problem { system: MODEL.equation.unwrap_or(&JOINT), free: &free, is_chosen: true, ..joint };
    let start = |from: &Solution| free.iter().map(|&j| from.theta[j]).collect();
    let solution = if MODEL.equation.is_some() && (JOINT.minimises || !is_stacked) {
        consistent.and_then(|from| problem.newton(start(&from))).or_else(|_| problem.search())?
    } else {
        let from = consistent?;
        let deviation = |&j: &usize| (from.linear.covariance[j][j] * data.rows as f64).sqrt();
        let deviations: Vec<f64> = every.iter().map(deviation).collect();
        Problem { deviations: Some(&deviations), ..problem }.newton(start(&from))?
    };
    let is_genuine = MODEL.equation.is_some() || slopes_upward(&solution.at.derivative);
    if is_genuine { Ok((free, solution)) } else { Err(WRONG_SLOPE) }
}

