//! What a learner minimises: a loss in each row's prediction, less a linear functional.

/// A loss in every row, with its first two derivatives in that row's prediction.
#[derive(Clone)]
pub struct Terms {
    pub value: Vec<f64>,
    pub slope: Vec<f64>,
    /// Or its expectation. It is never negative.
    pub curvature: Vec<f64>,
}

impl Terms {
    /// Twice the loss that one needless coefficient gains on these rows: for squares, the variance.
    pub(super) fn dispersion(&self, rows: impl Iterator<Item = usize>) -> f64 {
        let add = |(a, b), row: usize| (a + self.slope[row].powi(2), b + self.curvature[row]);
        let (squares, curvature) = rows.fold((0.0, 0.0), add);
        squares / curvature
    }
}

/// In each row, a coefficient times the function at other arguments. Two close terms make a slope.
pub struct Term {
    pub coefficient: Vec<f64>,
    pub arguments: Vec<Vec<f64>>,
}

type ByRow<'a> = Box<dyn Fn(&[f64]) -> Terms + Sync + 'a>;

pub struct Loss<'a> {
    by_row: ByRow<'a>,
    /// Whether one Newton step reaches the minimum.
    pub(super) is_quadratic: bool,
    /// What is subtracted.
    pub(super) functional: Vec<Term>,
}

impl<'a> Loss<'a> {
    /// Any loss, from the predictions of all rows.
    pub fn by_row(terms: impl Fn(&[f64]) -> Terms + Sync + 'a) -> Self {
        Self { by_row: Box::new(terms), is_quadratic: false, functional: vec![] }
    }

    /// `weight * (target - prediction)^2 / 2`. The target is not read where the weight is zero.
    pub fn squares(mut target: Vec<f64>, weight: Vec<f64>) -> Self {
        target.iter_mut().zip(&weight).filter(|pair| *pair.1 == 0.0).for_each(|pair| *pair.0 = 0.0);
        let terms = move |predictions: &[f64]| {
            let errors = || predictions.iter().zip(&target).map(|(p, t)| p - t).zip(&weight);
            Terms {
                value: errors().map(|(error, weight)| weight * error * error / 2.0).collect(),
                slope: errors().map(|(error, weight)| weight * error).collect(),
                curvature: weight.clone(),
            }
        };
        Self { is_quadratic: true, ..Self::by_row(terms) }
    }

    /// `weight * prediction^2 / 2 - functional`, whose minimum is the Riesz representer.
    pub fn representer(weight: Vec<f64>, functional: Vec<Term>) -> Self {
        Self { functional, ..Self::squares(vec![0.0; weight.len()], weight) }
    }

    /// The same, with each row's part multiplied by its weight.
    pub fn weighted<'w>(&'w self, weights: &'w [f64]) -> Loss<'w> {
        let scale =
            move |values: Vec<f64>| values.iter().zip(weights).map(|(x, w)| x * w).collect();
        let terms = move |predictions: &[f64]| {
            let Terms { value, slope, curvature } = self.terms(predictions);
            Terms { value: scale(value), slope: scale(slope), curvature: scale(curvature) }
        };
        let term = |own: &Term| Term {
            coefficient: scale(own.coefficient.clone()),
            arguments: own.arguments.clone(),
        };
        let functional = self.functional.iter().map(term).collect();
        Loss { by_row: Box::new(terms), is_quadratic: self.is_quadratic, functional }
    }

    pub(super) fn terms(&self, predictions: &[f64]) -> Terms {
        crate::cancel::check();
        (self.by_row)(predictions)
    }

    /// The best constant, by Newton's method with halving.
    pub(super) fn constant(&self, rows: usize) -> f64 {
        let pull = self.pull();
        let sums = |at: f64| {
            let Terms { value, slope, curvature } = self.terms(&vec![at; rows]);
            let [value, slope, curvature] =
                [value, slope, curvature].map(|x| x.iter().sum::<f64>());
            (value - pull * at, (pull - slope) / curvature)
        };
        let (mut at, (mut value, mut step)) = (0.0, sums(0.0));
        if self.is_quadratic {
            return if step.is_finite() { step } else { 0.0 };
        }
        // An exponential link makes a step from below far too long, and one from above too short.
        let mut reach = 4.0_f64;
        for _ in 0..200 {
            let tried = step.clamp(-reach, reach);
            if tried.is_nan() || tried.abs() < 1e-6 * (1.0 + f64::abs(at)) {
                break;
            }
            match sums(at + tried) {
                next if next.0 < value => {
                    (at, (value, step), reach) = (at + tried, next, 2.0 * reach)
                }
                _ => reach = tried.abs() / 4.0,
            }
        }
        at
    }

    /// The functional of the constant 1, summed over the rows.
    fn pull(&self) -> f64 {
        let rows = self.functional.first().map_or(0, |term| term.coefficient.len());
        let of_row = |row| self.functional.iter().map(|term| term.coefficient[row]).sum::<f64>();
        (0..rows).map(of_row).sum()
    }
}
