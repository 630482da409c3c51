//! The named distributions, defined in the language itself. A new one is one more row.

use super::scope::Scope;
use crate::diagnostic::{Error, Result, Source};
use crate::expr::{Binary, Expr, Op, Range, Set};
use crate::syntax::{self, tree::Name};

#[derive(Debug)]
pub(crate) struct Distribution {
    pub name: &'static str,
    /// Each parameter with the values that it may take.
    pub parameters: &'static [(&'static str, Domain)],
    support: &'static str,
    /// At the point `y`.
    log_density: &'static str,
    /// For a count, the log of the mean of `exp(y*count)`, whose derivatives give its moments.
    /// Those of the other laws follow from the form of their densities.
    cumulant: Option<&'static str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Domain {
    Real,
    Positive,
    NonNegative,
    Probability,
    /// A vector of probabilities, whose entries the density sees with their `positions`.
    Probabilities,
}

use Domain::{NonNegative, Positive, Probabilities, Probability, Real};

const LINE: &str = "(-inf, inf)";
const HALF_LINE: &str = "(0, inf)";
const LOCATION_SCALE: &[(&str, Domain)] = &[("loc", Real), ("scale", Positive)];

const fn row(
    name: &'static str,
    parameters: &'static [(&'static str, Domain)],
    support: &'static str,
    log_density: &'static str,
) -> Distribution {
    Distribution { name, parameters, support, log_density, cumulant: None }
}

#[rustfmt::skip]
pub(super) const DISTRIBUTIONS: &[Distribution] = &[
    row("normal", &[("mean", Real), ("sd", Positive)], LINE,
        "-((y - mean)/sd)^2/2 - log(sd) - log(2*pi)/2"),
    row("lognormal", &[("meanlog", Real), ("sdlog", Positive)], HALF_LINE,
        "-((log(y) - meanlog)/sdlog)^2/2 - log(y) - log(sdlog) - log(2*pi)/2"),
    row("student_t", &[("df", Positive), ("loc", Real), ("scale", Positive)], LINE,
        "lgamma((df + 1)/2) - lgamma(df/2) - log(df*pi)/2 - log(scale)
            - (df + 1)/2*log(1 + ((y - loc)/scale)^2/df)"),
    row("cauchy", LOCATION_SCALE, LINE, "-log(pi*scale) - log(1 + ((y - loc)/scale)^2)"),
    row("logistic", LOCATION_SCALE, LINE,
        "-log(scale) - softplus((y - loc)/scale) - softplus(-((y - loc)/scale))"),
    row("laplace", LOCATION_SCALE, LINE, "-log(2*scale) - abs(y - loc)/scale"),
    row("gumbel", LOCATION_SCALE, LINE, "-log(scale) - (y - loc)/scale - exp(-((y - loc)/scale))"),
    row("uniform", &[("low", Real), ("high", Real)], "(low, high)", "-log(high - low)"),
    row("exponential", &[("rate", Positive)], HALF_LINE, "log(rate) - rate*y"),
    row("gamma", &[("shape", Positive), ("rate", Positive)], HALF_LINE,
        "shape*log(rate) - lgamma(shape) + (shape - 1)*log(y) - rate*y"),
    row("weibull", &[("shape", Positive), ("scale", Positive)], HALF_LINE,
        "log(shape/scale) + (shape - 1)*log(y/scale) - (y/scale)^shape"),
    row("beta", &[("a", Positive), ("b", Positive)], "(0, 1)",
        "lgamma(a + b) - lgamma(a) - lgamma(b) + (a - 1)*log(y) + (b - 1)*log(1 - y)"),
    row("bernoulli", &[("p", Probability)], "{0, 1}", "y*log(p) + (1 - y)*log(1 - p)"),
    row("binomial", &[("n", NonNegative), ("p", Probability)], "0..n",
        "lgamma(n + 1) - lgamma(y + 1) - lgamma(n - y + 1) + y*log(p) + (n - y)*log(1 - p)")
        .with_cumulant("n*log(1 - p + p*exp(y))"),
    row("poisson", &[("mean", NonNegative)], "0..inf", "y*log(mean) - mean - lgamma(y + 1)")
        .with_cumulant("mean*(exp(y) - 1)"),
    row("negative_binomial", &[("mean", NonNegative), ("size", Positive)], "0..inf",
        "lgamma(y + size) - lgamma(size) - lgamma(y + 1) + y*log(mean/size)
            - (y + size)*log(1 + mean/size)")
        .with_cumulant("-size*log(1 - mean*(exp(y) - 1)/size)"),
    row("categorical", &[("probabilities", Probabilities)], "1..sum(positions > 0)",
        "sum(if(y == positions, log(probabilities), 0))"),
];

impl Distribution {
    const fn with_cumulant(self, cumulant: &'static str) -> Self {
        Self { cumulant: Some(cumulant), ..self }
    }

    pub(super) fn find(name: &str) -> Option<&'static Self> {
        DISTRIBUTIONS.iter().find(|distribution| distribution.name == name)
    }

    pub(super) fn named(name: &Name) -> Result<&'static Self> {
        Self::find(&name.text).ok_or_else(|| {
            let names = DISTRIBUTIONS.iter().map(|distribution| distribution.name);
            Error::input(format!("unknown distribution `{}`", name.text))
                .at(&name.span)
                .suggest(&name.text, names.clone())
                .help(format!("the distributions are {}", names.collect::<Vec<_>>().join(", ")))
                .help("any other can be written out with `logdensity(...) = ...`")
        })
    }

    pub(super) fn signature(&self) -> String {
        let names: Vec<&str> = self.parameters.iter().map(|parameter| parameter.0).collect();
        format!("{}({})", self.name, names.join(", "))
    }

    fn scope(&self, arguments: &[Expr], point: &Expr) -> Scope {
        let names = self.parameters.iter().map(|parameter| parameter.0);
        let positions = Op::Positions(crate::expr::Size::of(arguments[0].shape()));
        let own = [("y", point.clone()), ("positions", Expr::make(positions, vec![]))];
        Scope::of_locals(names.zip(arguments.iter().cloned()).chain(own))
    }

    pub fn log_density(&self, arguments: &[Expr], point: &Expr) -> Result<Expr> {
        self.formula(self.log_density, arguments, point)
    }

    /// The cumulant generating function at `point`, if the table has it.
    pub fn cumulant(&self, arguments: &[Expr], point: &Expr) -> Option<Expr> {
        self.formula(self.cumulant?, arguments, point).ok()
    }

    fn formula(&self, text: &str, arguments: &[Expr], point: &Expr) -> Result<Expr> {
        let source = Source::new(self.name, format!("({text})"));
        self.scope(arguments, point).lower(&syntax::parse_column_expression(&source)?)
    }

    pub fn support(&self, arguments: &[Expr]) -> Result<Set> {
        let pieces = syntax::parse_set(&Source::new(self.name, self.support))?;
        self.scope(arguments, &0.0.into()).lower_set(&pieces)
    }

    /// Bounds on the support that hold for any arguments.
    pub(super) fn range(&self) -> Result<Range> {
        let any = Expr::local("argument", 0, Range::REAL);
        Ok(self.support(&vec![any; self.parameters.len()])?.range())
    }
}

impl Domain {
    pub fn range(self) -> Range {
        match self {
            Real => Range::REAL,
            Positive => Range::POSITIVE,
            NonNegative => Range::closed(0.0, f64::INFINITY),
            Probability | Probabilities => Range::closed(0.0, 1.0),
        }
    }

    pub fn wording(self) -> &'static str {
        match self {
            Real => "a number",
            Positive => "positive",
            NonNegative => "zero or more",
            Probability | Probabilities => "between 0 and 1",
        }
    }

    /// An expression that is not zero where `argument` leaves the domain; 0 if it never can.
    pub fn violation(self, argument: &Expr) -> Expr {
        let (allowed, actual) = (self.range(), argument.range());
        let mut count = Expr::from(0.0);
        if actual.low < allowed.low {
            let test = if self == Positive { Binary::LessOrEqual } else { Binary::Less };
            count = count + argument.binary(test, 0.0);
        }
        if actual.high > allowed.high {
            count = count + Expr::from(allowed.high).less(argument);
        }
        count.total()
    }
}
