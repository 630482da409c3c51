//! An objective and a start in, a local minimum out: Newton's method in a trust region.

use super::drift::Drift;
use super::quadratic::Quadratic;
use super::{Domain, Effort, Problem, Solution, Stop, Sums};
use crate::linalg::{Matrix, Vector};

/// The longest step of a bounded parameter, on its log or logit scale.
const LONGEST_STEP: f64 = 2.0;

pub fn minimise(problem: &dyn Problem, domain: &Domain, start: &[f64], effort: Effort) -> Solution {
    let sums = problem.sums(start, effort.is_there);
    let mut search = Search {
        problem,
        domain,
        effort,
        point: start.to_vec(),
        unit: (sums.value / sums.count).abs().max(f64::MIN_POSITIVE),
        sums,
        scale: Vector::zeros(domain.free.len()),
        radius: f64::INFINITY,
        drift: Drift::default(),
        steps: 0,
    };
    let stop = if search.sums.is_finite() { search.run() } else { Stop::NotFinite };
    Solution { stop, point: search.point, sums: search.sums, steps: search.steps }
}

struct Search<'a> {
    problem: &'a dyn Problem,
    domain: &'a Domain,
    effort: Effort,
    point: Vec<f64>,
    sums: Sums,
    /// The change in the objective over one standard error, as last measured: 1 for a likelihood.
    unit: f64,
    scale: Vector,
    radius: f64,
    drift: Drift,
    steps: usize,
}

/// Newton's step at the current point.
struct Newton {
    model: Quadratic,
    hessian: Matrix,
    gradient: Vector,
    step: Vector,
    /// Twice the fall that it promises.
    decrement: f64,
}

impl Search<'_> {
    fn run(&mut self) -> Stop {
        // Rounding often ends a drift before it is conclusive.
        let mut suspected = None;
        while self.steps < self.effort.most_steps {
            let newton = self.newton();
            let left = (newton.decrement / self.sums.count / self.unit).sqrt();
            let size = newton.model.length(&self.domain.magnitudes(&self.point));
            let relative = newton.model.length(&newton.step) / size;
            let is_convex = newton.model.is_convex();
            if is_convex && (left < self.effort.tolerance || relative < 1e-15) {
                if self.measure() {
                    continue;
                } else if !self.is_one_sided(&newton) {
                    return self.finish(&newton);
                }
            }
            if self.drift.is_steady() {
                let (stop, fall) =
                    (self.drift.destination(self.domain), newton.decrement / self.unit);
                let is_conclusive = match stop {
                    Stop::Boundary { .. } => fall < 1e-3 || left < 1e-4,
                    _ => {
                        left < 3e-6
                            || self.drift.steady.is_multiple_of(16) && self.never_rises(&newton)
                    }
                };
                if is_conclusive && self.measure() {
                    continue;
                } else if is_conclusive {
                    return stop;
                }
                suspected = (fall < 1e-2).then_some(stop);
            }
            if !self.advance(&newton, left) {
                if self.measure() {
                    continue;
                }
                let is_at_floor = is_convex && (left < 1e-6 || relative < 1e-11);
                return match suspected {
                    Some(stop) => stop,
                    None if is_at_floor && !self.is_one_sided(&newton) => self.finish(&newton),
                    None => Stop::Stalled,
                };
            }
            self.steps += 1;
        }
        suspected.unwrap_or(Stop::OutOfSteps)
    }

    fn gradient(&self, point: &[f64], sums: &Sums) -> Vector {
        sums.equations.select_rows(&self.domain.free).component_mul(&self.domain.slopes(point).0)
    }

    fn newton(&mut self) -> Newton {
        let (free, Sums { equations, derivative, products, .. }) = (&self.domain.free, &self.sums);
        let (first, second) = self.domain.slopes(&self.point);
        let hessian = Matrix::from_fn(free.len(), free.len(), |i, j| {
            let bend = if i == j { second[i] * equations[free[i]] } else { 0.0 };
            first[i] * derivative[(free[i], free[j])] * first[j] + bend
        });
        if let Some(products) = products {
            let ratios = free.iter().map(|&j| products[(j, j)] / derivative[(j, j)].abs());
            let mut ratios: Vec<f64> = ratios.filter(|ratio| ratio.is_normal()).collect();
            ratios.sort_by(f64::total_cmp);
            self.unit = ratios.get(ratios.len() / 2).copied().unwrap_or(self.unit);
        }
        let gradient = self.gradient(&self.point, &self.sums);
        let memory = if self.effort.is_least_squares { 1.0 } else { 0.3 };
        self.scale =
            self.scale.zip_map(&hessian.diagonal(), |old, h| h.abs().sqrt().max(memory * old));
        // Where the objective is straight, as in the tails of Huber's loss, only the slope has a scale.
        let straight =
            |g: f64| if g == 0.0 { 1.0 } else { g.abs() / (self.unit * self.sums.count).sqrt() };
        let scale = self.scale.zip_map(&gradient, |s, g| if s > 1e-150 { s } else { straight(g) });
        let model = Quadratic::new(&gradient, &hessian, scale);
        let step = model.newton(&gradient);
        Newton { decrement: -gradient.dot(&step), model, hessian, gradient, step }
    }

    /// Adds the outer products to the sums, and says whether they were lacking.
    fn measure(&mut self) -> bool {
        let is_lacking = self.sums.products.is_none();
        if is_lacking {
            self.sums = self.problem.sums(&self.point, true);
        }
        is_lacking
    }

    fn finish(&mut self, newton: &Newton) -> Stop {
        // Along a flat ridge the step is rounding divided by rounding.
        let size = newton.model.length(&self.domain.magnitudes(&self.point));
        let reach = 1e3 * self.effort.tolerance * (self.unit * self.sums.count).sqrt();
        if newton.model.length(&newton.step) < reach.max(1e-9 * size) {
            self.point = self.domain.moved(&self.point, &newton.step);
        }
        if self.sums.is_finite() { Stop::Solved } else { Stop::Stalled }
    }

    /// Whether all rows pull some parameter the same way, however feebly, as on a plateau.
    fn is_one_sided(&self, newton: &Newton) -> bool {
        let (Some(products), sizes) = (&self.sums.products, self.domain.magnitudes(&self.point))
        else {
            return false;
        };
        let rounding = 1e-13 * newton.model.length(&sizes);
        self.domain.free.iter().enumerate().any(|(k, &j)| {
            let moves = newton.step[k].abs() > 1e-6 * sizes[k];
            let is_far = newton.step[k].abs() * self.scale.max() > rounding;
            moves && is_far && self.sums.equations[j].powi(2) > 0.5 * products[(j, j)]
        })
    }

    fn never_rises(&self, newton: &Newton) -> bool {
        let at = |times: f64| {
            self.problem.value(&self.domain.moved(&self.point, &(&newton.step * times)))
        };
        let values = [self.sums.value, at(1e3), at(1e6), at(1e12)];
        values.windows(2).all(|pair| pair[1] <= pair[0])
    }

    /// The step to try within the radius, and whether it is Newton's.
    fn propose(&mut self, newton: &Newton) -> (Vector, bool) {
        let Newton { model, step, .. } = newton;
        if self.radius.is_infinite() {
            let size = model.length(&self.domain.magnitudes(&self.point));
            if self.effort.is_least_squares && size > 0.0 {
                self.radius = size;
            } else if !model.is_convex() {
                self.radius = newton.decrement.sqrt().max(self.unit.sqrt());
            }
        }
        let is_newton = model.is_convex() && model.length(step) <= self.radius;
        let step = if is_newton { step.clone() } else { model.within(self.radius) };
        if self.domain.longest_bounded(&step).0 <= LONGEST_STEP {
            return (step, is_newton);
        }
        let radius = self.radius.min(model.length(&step));
        let scale = model.scale.map_with_location(|k, _, scale| {
            let is_bounded = self.domain.is_bounded(self.domain.free[k]);
            if is_bounded { scale.max(radius / LONGEST_STEP) } else { scale }
        });
        (Quadratic::new(&newton.gradient, &newton.hessian, scale).within(radius), false)
    }

    /// Takes one step that helps, if there is one.
    fn advance(&mut self, newton: &Newton, left: f64) -> bool {
        let model = &newton.model;
        // The next point is likely to be the last if this step squared is within the tolerance.
        let with_products = left * left < 30.0 * self.effort.tolerance || self.problem.is_linear();
        let noise = 1e-15 * self.sums.value.abs();
        for _ in 0..60 {
            let (step, is_newton) = self.propose(newton);
            let (length, gain) = (model.length(&step), model.gain(&step));
            let point = self.domain.moved(&self.point, &step);
            if point == self.point || !length.is_finite() || !is_newton && gain <= noise {
                break;
            }
            let sums = self.problem.sums(&point, with_products);
            let is_finite = sums.is_finite();
            let ratio = if is_finite { (self.sums.value - sums.value) / gain } else { -1.0 };
            // So close to the minimum the objective's rounding hides the gain, but not the gradient's.
            let is_close = is_newton && (gain < 1e-4 * self.unit || gain < 1e3 * noise);
            let is_nearer = is_close && is_finite && {
                let gradient = self.gradient(&point, &sums);
                -gradient.dot(&model.newton(&gradient)) < 0.8 * newton.decrement
            };
            if ratio > 0.75 || is_nearer {
                self.radius = self.radius.max(3.0 * length);
            } else if ratio < 0.25 {
                self.radius = length * if ratio > -1.0 { 0.5 } else { 0.2 };
            }
            if is_nearer || ratio > 1e-4 && gain > noise {
                if is_newton {
                    self.drift.note(&step, &model.scale);
                } else {
                    self.drift = Drift::default();
                }
                (self.point, self.sums) = (point, sums);
                return true;
            } else if !is_finite {
                self.radius = 0.05 * length;
            }
        }
        false
    }
}
