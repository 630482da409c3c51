//! A caller's own learner and a target in; one trained function for each fold out.

use std::fmt::Debug;

use super::Folds;
use crate::diagnostic::{Error, Result};

/// A learner of the caller's, which estimates a conditional mean.
///
/// ```
/// use std::sync::Arc;
/// use orthoscore::{CustomLearner, FitOptions, LawOptions, Model, Predict, Training};
///
/// #[derive(Debug)]
/// struct Average;
///
/// impl CustomLearner for Average {
///     fn name(&self) -> String {
///         "average".into()
///     }
///
///     fn train(&self, rows: Training) -> Predict {
///         let mean = rows.targets.iter().sum::<f64>() / rows.targets.len() as f64;
///         Box::new(move |arguments| vec![mean; arguments.len() / rows.width])
///     }
/// }
///
/// let model = Model::load("partially_linear")?;
/// let mut options = FitOptions::default();
/// options.cross_fit.custom.push(Arc::new(Average));
/// let fit = model.fit(&model.simulate(500, &LawOptions::default())?.data()?, &options)?;
/// assert_eq!(fit.cross_fit.unwrap().nuisances[0].learners[0].0, "average");
/// # Ok::<(), orthoscore::Error>(())
/// ```
pub trait CustomLearner: Debug + Send + Sync {
    /// What the table of nuisances calls it.
    fn name(&self) -> String;

    /// The name of the function that it is for. With none, it is for all that no other names.
    fn function(&self) -> Option<&str> {
        None
    }

    /// Learns the mean of the targets given the arguments. Each call must start afresh.
    fn train(&self, rows: Training) -> Predict;
}

/// A trained function: from arguments, row after row, to one prediction for each row.
pub type Predict = Box<dyn Fn(Vec<f64>) -> Vec<f64> + Send + Sync>;

/// The rows that a [`CustomLearner`] learns from, in the order of the data.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Training {
    /// What is learned, such as `m(x)`.
    pub label: String,
    /// The number of arguments in a row, which is at least one.
    pub width: usize,
    /// Row after row.
    pub arguments: Vec<f64>,
    /// One for each row.
    pub targets: Vec<f64>,
    /// Positive, and absent if they are all equal.
    pub weights: Option<Vec<f64>>,
}

/// The weighted mean of `targets` is wanted. They are not read where the weight is zero.
#[derive(Clone)]
pub struct Mean {
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
}

/// A discrete argument, for each of whose values a function of the others is trained.
#[derive(Clone, PartialEq)]
pub struct Arms {
    pub place: usize,
    pub values: Vec<f64>,
}

pub struct Trained {
    pub name: String,
    arms: Option<Arms>,
    /// By fold, and then by arm.
    functions: Vec<Vec<Predict>>,
}

impl Trained {
    pub fn new(
        learner: &dyn CustomLearner,
        label: &str,
        (columns, folds): (&[Vec<f64>], &Folds),
        arms: Option<Arms>,
        mean_for_fold: impl Fn(usize) -> Mean,
    ) -> Result<Self> {
        let mut trained = Self { name: learner.name(), arms, functions: vec![] };
        for fold in 0..folds.count() {
            let Mean { targets, weights } = mean_for_fold(fold);
            let mut rows = folds.training(fold);
            rows.retain(|&row| weights[row] > 0.0);
            let train = |rows: Vec<usize>| {
                let &first = rows.first().ok_or_else(|| {
                    let fold = fold + 1;
                    Error::refusal(format!(
                        "outside fold {fold}, no rows determine all of `{label}`"
                    ))
                    .help("each treatment needs rows in more than one fold")
                })?;
                let pick = |all: &[f64]| rows.iter().map(|&row| all[row]).collect::<Vec<_>>();
                let differs = |&row: &usize| (weights[row] / weights[first] - 1.0).abs() > 1e-12;
                Ok(learner.train(Training {
                    label: label.into(),
                    width: columns.len() - usize::from(trained.arms.is_some()),
                    arguments: trained.by_rows(columns, &rows),
                    targets: pick(&targets),
                    weights: rows.iter().any(differs).then(|| pick(&weights)),
                }))
            };
            let functions = trained.by_arm(columns, &rows).into_iter().map(train);
            let functions = functions.collect::<Result<_>>()?;
            trained.functions.push(functions);
        }
        Ok(trained)
    }

    /// In each row, the function that has not seen that row. It is NaN outside the arms.
    pub fn predict(&self, arguments: &[Vec<f64>], folds: &Folds) -> Vec<f64> {
        let mut all = vec![f64::NAN; folds.of_row.len()];
        for (functions, rows) in self.functions.iter().zip(&folds.rows) {
            let arms = functions.iter().zip(self.by_arm(arguments, rows));
            for (function, rows) in arms.filter(|arm| !arm.1.is_empty()) {
                let values = function(self.by_rows(arguments, &rows));
                rows.into_iter().zip(values).for_each(|(row, value)| all[row] = value);
            }
        }
        all
    }

    fn by_arm(&self, columns: &[Vec<f64>], rows: &[usize]) -> Vec<Vec<usize>> {
        let Some(Arms { place, values }) = &self.arms else { return vec![rows.to_vec()] };
        let with = |&value| rows.iter().copied().filter(move |&row| columns[*place][row] == value);
        values.iter().map(|value| with(value).collect()).collect()
    }

    fn by_rows(&self, columns: &[Vec<f64>], rows: &[usize]) -> Vec<f64> {
        let mut columns: Vec<&Vec<f64>> = columns.iter().collect();
        self.arms.iter().for_each(|arms| _ = columns.remove(arms.place));
        let mut cells = Vec::with_capacity(rows.len() * columns.len());
        rows.iter().for_each(|&row| cells.extend(columns.iter().map(|column| column[row])));
        cells
    }
}
