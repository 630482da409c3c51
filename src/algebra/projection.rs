//! A likelihood in, what is left of the scores or of an equation after projection on the nuisance
//! scores out.

use super::closed_form::{ClosedForm, Task, regrouped};
use super::expectation::{direction, is_smooth, slope_along};
use super::law::Existence;
use super::present::shortest_of;
use super::ratio::Ratio;
use crate::expr::{Expr, Map, Role};

/// The most scores of the targets, and the most that they are projected on.
const MOST_SCORES: usize = 24;

/// A function with mean zero given the covariates.
#[derive(Clone)]
struct Score {
    label: String,
    expr: Expr,
    /// The parameter, if this is its score.
    parameter: Option<Expr>,
}

impl Score {
    /// A scalar that stands for all entries at once: their combination with free symbols.
    fn probe(&self, serial: u64) -> Expr {
        match self.expr.shape() {
            Some(_) => self.direction(serial).dot(&self.expr),
            None => self.expr.clone(),
        }
    }

    fn direction(&self, serial: u64) -> Expr {
        direction(self.parameter.as_ref().unwrap_or(&self.expr), serial)
    }
}

struct Projector<'t, 'a> {
    task: &'t mut Task<'a>,
    basis: Vec<Score>,
    products: Map<Option<Expr>>,
    /// Whether a name must say which component it belongs to.
    has_several: bool,
}

/// A remainder, and the multiple of each element of the basis that was taken from it.
struct Projected {
    remainder: Expr,
    coefficients: Vec<Expr>,
    is_unique: bool,
}

pub fn derive(task: &mut Task, equation: Option<Vec<Expr>>, order: u8) -> Option<ClosedForm> {
    let log_likelihood =
        task.means.log_likelihood.clone().filter(|_| task.means.has_fixed_support())?;
    // The model's own sums and arguments are met first, so that results keep them.
    task.algebra.attempt(|algebra| algebra.normal(&log_likelihood));
    let [targets, nuisances] = [Role::Target, Role::Nuisance].map(|role| {
        let parameters =
            Some(task.means.parameters(role)).filter(|all| all.len() <= MOST_SCORES)?;
        let score = |parameter: Expr| {
            let expr = task.simplify(&log_likelihood.gradient(&parameter));
            let score = Score { label: parameter.name(), expr, parameter: Some(parameter.clone()) };
            is_smooth(&log_likelihood, &parameter).then_some(score)
        };
        parameters.into_iter().map(score).collect::<Option<Vec<Score>>>()
    });
    let (targets, mut basis) = (targets?, nuisances?);
    let declared: Vec<Expr> =
        task.means.model.parameters().map(|p| task.means.written(&p.expr)).collect();
    let scores =
        regrouped(&declared, targets.iter().chain(&basis).map(|s| s.expr.clone()).collect());
    if order == 2 {
        (basis.len() * (basis.len() + 3) / 2 <= MOST_SCORES).then_some(())?;
        basis.extend(second_derivatives(task, &basis)?);
    }
    let components: Vec<Score> = match &equation {
        None => targets.clone(),
        Some(parts) => (parts.iter().flat_map(Expr::parts).zip(1..))
            .map(|(part, n)| Score { label: n.to_string(), expr: part.clone(), parameter: None })
            .collect(),
    };
    let is_scalar = components.iter().chain(&basis).all(|score| score.expr.shape().is_none());
    let has_several = components.len() > 1;
    let mut projector = Projector { task, basis, products: Map::default(), has_several };
    let all: Vec<Projected> =
        components.iter().map(|f| projector.project(f)).collect::<Option<_>>()?;
    let information = equation.is_none().then(|| projector.information(&targets, &all)).flatten();
    let bound = information.as_ref().and_then(|information| projector.inverse(information));
    let wholes =
        equation.unwrap_or_else(|| declared[..projector.task.means.model.targets().len()].to_vec());
    Some(ClosedForm {
        scores,
        projection: (is_scalar && all.iter().all(|projected| projected.is_unique))
            .then(|| all.iter().map(|projected| projected.coefficients.clone()).collect()),
        efficient: regrouped(
            &wholes,
            all.into_iter().map(|projected| projected.remainder).collect(),
        ),
        information,
        bound,
        named: vec![],
    })
}

/// The second derivatives of the density, over the density.
fn second_derivatives(task: &mut Task, scores: &[Score]) -> Option<Vec<Score>> {
    let pairs =
        scores.iter().enumerate().flat_map(|(i, a)| scores[..=i].iter().map(move |b| (a, b)));
    let second = |(a, b): (&Score, &Score)| {
        let parameter =
            b.parameter.as_ref().filter(|p| p.shape().is_none() && is_smooth(&a.expr, p))?;
        let expr = task.simplify(&(a.expr.derivative(parameter) + &a.expr * &b.expr));
        Some(Score { label: format!("{}_{}", a.label, b.label), expr, parameter: None })
    };
    pairs.map(second).collect()
}

impl Projector<'_, '_> {
    fn mean(&mut self, expr: &Expr) -> Option<Expr> {
        let Task { algebra, means, .. } = &mut *self.task;
        let mean = || means.given_covariates(algebra, expr, Existence::Given);
        let found = self.products.entry(expr.clone()).or_insert_with(mean).clone();
        found.filter(|mean| !mean.has_integrals())
    }

    /// The mean of `f*t` given the covariates, which is also minus that of the derivative of `f`.
    fn product(&mut self, f: &Score, t: &Score) -> Option<Expr> {
        [f, t].into_iter().try_for_each(|score| self.task.algebra.charge(&score.expr))?;
        let by_slope = |own: &mut Self, f: &Score, t: &Score, serials: [u64; 2]| {
            let parameter = t.parameter.as_ref().filter(|p| is_smooth(&f.expr, p))?;
            own.mean(&-slope_along(&f.probe(serials[0]), parameter, &t.direction(serials[1])))
        };
        by_slope(self, f, t, [1, 2])
            .or_else(|| by_slope(self, t, f, [2, 1]))
            .or_else(|| self.mean(&(f.probe(1) * t.probe(2))))
    }

    fn is_orthogonal(&mut self, f: &Score, t: &Score) -> bool {
        self.product(f, t).is_some_and(|product| self.task.algebra.is_zero(&product))
    }

    /// The positions in the basis that `f` is linked to, directly or through others.
    fn linked(&mut self, f: &Score) -> Vec<usize> {
        let (mut linked, mut waiting) = (vec![], vec![f.clone()]);
        while let Some(next) = waiting.pop() {
            for (position, t) in self.basis.clone().into_iter().enumerate() {
                if !linked.contains(&position) && !self.is_orthogonal(&next, &t) {
                    linked.push(position);
                    waiting.push(t);
                }
            }
        }
        linked.sort_unstable();
        linked
    }

    fn project(&mut self, f: &Score) -> Option<Projected> {
        let positions = self.linked(f);
        // Without work left, nothing was found orthogonal and nothing would be simplified.
        self.task.algebra.charge(&f.expr)?;
        let linked: Vec<Score> =
            positions.iter().map(|&position| self.basis[position].clone()).collect();
        if f.expr.shape().is_some() && linked.iter().any(|t| t.expr.shape().is_some()) {
            let (length, mut entries) = (self.task.length(&f.expr)?, vec![]);
            self.has_several = true;
            for position in 0..length {
                let expr = self.task.simplify(&f.expr.index(position));
                let label = format!("{}{}", f.label, position + 1);
                entries.push(
                    self.with_names(&Score { label, expr, parameter: None }, &linked).remainder,
                );
            }
            return Some(Projected {
                remainder: Expr::concat(entries),
                coefficients: vec![],
                is_unique: false,
            });
        }
        let found = self.in_closed_form(f, &linked).unwrap_or_else(|| self.with_names(f, &linked));
        let mut coefficients = vec![Expr::from(0.0); self.basis.len()];
        positions.iter().zip(found.coefficients).for_each(|(&at, found)| coefficients[at] = found);
        Some(Projected { coefficients, ..found })
    }

    fn projected(
        &mut self,
        f: &Score,
        linked: &[Score],
        coefficients: Vec<Expr>,
        is_unique: bool,
    ) -> Projected {
        let terms: Vec<_> =
            coefficients.iter().cloned().zip(linked.iter().map(|t| t.expr.clone())).collect();
        Projected { remainder: self.task.remainder(&f.expr, &terms), coefficients, is_unique }
    }

    /// Constants that solve the normal equations at all covariates also solve them on average.
    fn in_closed_form(&mut self, f: &Score, linked: &[Score]) -> Option<Projected> {
        if linked.is_empty() {
            return Some(self.projected(f, linked, vec![], true));
        }
        linked.iter().chain([f]).all(|score| score.expr.shape().is_none()).then_some(())?;
        let mut row = |t: &Score| linked.iter().chain([f]).map(|g| self.product(g, t)).collect();
        let rows: Vec<Vec<Expr>> = linked.iter().map(&mut row).collect::<Option<_>>()?;
        let (mut solution, is_unique) = self.solve(&rows)?;
        let coefficients = solution.pop().filter(|found| !found.iter().any(Expr::is_random))?;
        Some(self.projected(f, linked, coefficients, is_unique))
    }

    fn with_names(&mut self, f: &Score, linked: &[Score]) -> Projected {
        let mut name = |t: &Score| {
            let labels = [(self.has_several, &f.label), (linked.len() > 1, &t.label)];
            let labels =
                labels.map(|(is_needed, label)| if is_needed { label.as_str() } else { "" });
            self.task.fresh(&labels, &t.expr.shape().clone().or(f.expr.shape().clone()))
        };
        let names: Vec<Expr> = linked.iter().map(&mut name).collect();
        let projected = self.projected(f, linked, names.clone(), true);
        for (name, t) in names.iter().zip(linked) {
            let rest = &projected.remainder;
            let parameter = t.parameter.as_ref().filter(|p| is_smooth(rest, p));
            let product = rest * &t.expr;
            let averaged = parameter
                .and_then(|p| self.mean(&-rest.gradient(p)))
                .or_else(|| self.mean(&product));
            self.task.define(name, &averaged.unwrap_or(product));
        }
        projected
    }

    /// The solutions of a square system, one for each further column, and whether they are unique.
    fn solve(&mut self, rows: &[Vec<Expr>]) -> Option<(Vec<Vec<Expr>>, bool)> {
        self.task.algebra.attempt(|algebra| {
            let normal = rows.iter().map(|row| row.iter().map(|e| algebra.normal(e)).collect());
            let normal: Vec<Vec<Ratio>> = normal.collect::<Option<_>>()?;
            let solution = algebra.solve(normal, rows.len())?;
            let shown =
                solution.columns.iter().map(|c| c.iter().map(|x| algebra.present(x)).collect());
            Some((shown.collect::<Option<_>>()?, solution.is_unique))
        })
    }

    fn information(
        &mut self,
        targets: &[Score],
        projected: &[Projected],
    ) -> Option<Vec<Vec<Expr>>> {
        targets.iter().all(|target| target.expr.shape().is_none()).then_some(())?;
        let mut entry = |s: &Score, own: &Projected, other: &Score| {
            let mut terms = vec![];
            for (coefficient, t) in own.coefficients.iter().zip(self.basis.clone()) {
                if !coefficient.is(0.0) {
                    let is_closed = |v: &Expr| self.task.means.model.declaration(v).is_some();
                    coefficient.variables().iter().all(is_closed).then_some(())?;
                    let product = self.product(other, &t)?;
                    terms.push((coefficient.clone(), self.task.simplify(&product)));
                }
            }
            let whole = self.product(s, other)?;
            let whole = self.task.simplify(&whole);
            Some(self.task.remainder(&whole, &terms)).filter(|entry| !entry.is_random())
        };
        let rows = targets.iter().zip(projected);
        rows.map(|(s, own)| targets.iter().map(|other| entry(s, own, other)).collect()).collect()
    }

    fn inverse(&mut self, matrix: &[Vec<Expr>]) -> Option<Vec<Vec<Expr>>> {
        let unit = |i: usize| (0..matrix.len()).map(move |j| Expr::from(f64::from(i == j)));
        let rows: Vec<Vec<Expr>> = matrix
            .iter()
            .enumerate()
            .map(|(i, row)| row.iter().cloned().chain(unit(i)).collect())
            .collect();
        let mut inverse = self.solve(&rows)?.0;
        if let ([only], [row]) = (matrix, &mut inverse[..]) {
            row[0] = shortest_of([row[0].clone(), Expr::from(1.0) / &only[0]])?;
        }
        Some(inverse)
    }
}
