//! What a fit is asked to do, and which of the requests contradict each other.

use std::path::PathBuf;

use super::{CrossFitOptions, Ties};
use crate::diagnostic::{Error, Result};

const MOST_DRAWS: usize = 1_000_000;

/// What [`Model::fit`](crate::Model::fit) is asked to do. Each field is the command's option of the
/// same name.
#[derive(Clone, Debug)]
pub struct FitOptions {
    /// Observed names, each with its expressions over the columns, as in `("x", "1,age,age^2")`.
    /// A name that is not listed takes the column of that name.
    pub bind: Vec<(String, String)>,
    /// Known values, sizes and starting values, as in `rho=0.9,b=[1,2]`.
    pub set: String,
    /// Nuisance values to plug in instead of estimating them, as in `eta=0.3`.
    pub given: String,
    /// The `equation` to solve instead of the efficient score.
    pub equation: Option<String>,
    /// How the covariance is estimated.
    pub vcov: Vcov,
    /// How a partial likelihood treats tied events.
    pub ties: Ties,
    /// The coverage of the intervals.
    pub level: f64,
    /// The seed of the extra starting values, the folds and the bootstrap.
    pub seed: u64,
    /// How the rows were sampled, and which intervals and tests are wanted.
    pub inference: InferenceOptions,
    /// How unknown functions are learned.
    pub cross_fit: CrossFitOptions,
    /// A CSV file to write [`Fit::by_row`](crate::Fit::by_row) to.
    pub save: Option<PathBuf>,
    /// Whether to keep [`Fit::by_row`](crate::Fit::by_row) in memory.
    pub by_row: bool,
}

impl Default for FitOptions {
    fn default() -> Self {
        let (bind, set, given, equation, vcov, ties) = Default::default();
        let (inference, cross_fit, save, by_row) = Default::default();
        let (level, seed) = (0.95, crate::DEFAULT_SEED);
        Self {
            bind,
            set,
            given,
            equation,
            vcov,
            ties,
            level,
            seed,
            inference,
            cross_fit,
            save,
            by_row,
        }
    }
}

/// An estimator of the covariance.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Vcov {
    /// Robust, with the observed derivative and no small-sample factor
    #[default]
    #[value(alias = "hc0")]
    Sandwich,
    /// The inverse information of a likelihood, or the classical formula for least squares
    Model,
    /// The sandwich times n/(n - p)
    Hc1,
    /// The sandwich with each row's influence raised for its leverage
    Hc3,
    /// Robust to correlation between rows that are near in time
    #[value(alias = "hac")]
    NeweyWest,
}

/// The test that an interval inverts.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    serde::Serialize,
    serde::Deserialize,
    clap::ValueEnum,
)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Interval {
    /// The estimate, plus or minus a multiple of its standard error
    #[default]
    Wald,
    /// The orthogonal score test, which stays valid with weak instruments
    Score,
    /// The likelihood ratio test
    Profile,
}

/// How the rows were sampled, and which intervals and tests are wanted. Each field is the command's
/// option of the same name.
#[derive(Clone, Debug, Default, clap::Args, serde::Serialize, serde::Deserialize)]
#[command(next_help_heading = "Inference")]
pub struct InferenceOptions {
    /// Allow any correlation between rows that share a value of this column, or of either of two
    #[arg(long, value_name = "COLUMN[,COLUMN]", value_delimiter = ',')]
    pub cluster: Vec<String>,
    /// Sampling weights: the inverse of each row's chance of being drawn, on any scale
    #[arg(long, value_name = "COLUMN")]
    pub weights: Option<String>,
    /// How many observations each row stands for
    #[arg(long, value_name = "COLUMN")]
    pub frequency_weights: Option<String>,
    /// The lags of `--vcov newey-west` [default: 4 (periods/100)^(2/9), rounded down]
    #[arg(long)]
    pub lags: Option<usize>,
    /// The order in time for `--vcov newey-west` [default: that of the rows]
    #[arg(long, value_name = "COLUMN")]
    pub time: Option<String>,
    /// The test that the targets' intervals and p-values come from
    #[arg(long, value_enum, default_value = "wald")]
    pub interval: Interval,
    /// Add joint bands from so many draws of a multiplier bootstrap
    #[arg(long, value_name = "DRAWS")]
    pub bootstrap: Option<usize>,
    /// Test these equalities together, as in `b[age]=0,b[north]=b[south]`
    #[arg(long, value_name = "LEFT=RIGHT,...", allow_hyphen_values = true)]
    pub null: Vec<String>,
}

impl InferenceOptions {
    pub(super) fn weight_column(&self) -> Option<&String> {
        self.weights.as_ref().or(self.frequency_weights.as_ref())
    }
}

impl FitOptions {
    pub(super) fn wants_rows(&self) -> bool {
        self.by_row || self.save.is_some()
    }

    pub(crate) fn validate(&self) -> Result<()> {
        let (own, is_serial) = (&self.inference, self.vcov == Vcov::NeweyWest);
        let is_designed = !own.cluster.is_empty() || own.weights.is_some();
        let draws = format!("`--bootstrap` takes from 100 to {MOST_DRAWS} draws");
        let level = format!("the level {} is not between 0 and 1", self.level);
        let faults = [
            (
                !(self.level > 0.0 && self.level < 1.0),
                &level[..],
                "write `--level 0.95` for 95% intervals",
            ),
            (
                own.bootstrap.is_some_and(|count| !(100..=MOST_DRAWS).contains(&count)),
                &draws,
                "10000 is usual",
            ),
            (
                own.cluster.len() > 2,
                "`--cluster` takes one or two columns",
                "of nested clusters, name only the largest",
            ),
            (
                own.weights.is_some() && own.frequency_weights.is_some(),
                "`--weights` and `--frequency-weights` cannot be combined",
                "choose the one that says what the weights mean",
            ),
            (
                !is_serial && (own.lags.is_some() || own.time.is_some()),
                "`--lags` and `--time` belong to Newey and West's variance",
                "add `--vcov newey-west`",
            ),
            (
                is_serial && !own.cluster.is_empty(),
                "`--vcov newey-west` cannot be combined with `--cluster`",
                "clusters allow any correlation over time within them; for a panel with common shocks, use `--time` alone",
            ),
            (
                is_serial && own.frequency_weights.is_some() && own.time.is_none(),
                "`--vcov newey-west` cannot tell when the copies of a row with a frequency were observed",
                "name the period with `--time`",
            ),
            (
                self.vcov == Vcov::Model && is_designed,
                "`--vcov model` takes the rows as independent draws with equal chances",
                "with `--cluster` or `--weights`, use the sandwich",
            ),
            (
                own.interval == Interval::Profile && (is_designed || is_serial),
                "the profile likelihood takes the rows as independent draws with equal chances",
                "`--interval score` allows for clusters, sampling weights and time",
            ),
        ];
        match faults.into_iter().find(|fault| fault.0) {
            Some((_, message, help)) => Err(Error::input(message).help(help)),
            None => Ok(()),
        }
    }
}
