//! Orthogonal scores, run on the predictions that `fit` saves and on a density's callback.

use serde_json::json;

use super::cases::{Case, sizes};
use crate::{
    CodegenOptions, Data, ErrorKind, FitOptions, Language, LawOptions, Learner, Model,
    builtin_models,
};

fn sample(model: &Model) -> String {
    model.simulate(600, &LawOptions::default()).unwrap().to_string()
}

/// Puts what `fit` saves beside the data, and expects its answer.
fn on_saved(mut case: Case, equation: Option<&str>, given: &str) -> Case {
    let folder = tempfile::tempdir().unwrap();
    let (data, saved) = (folder.path().join("data.csv"), folder.path().join("saved.csv"));
    std::fs::write(&data, &case.csv).unwrap();
    case.title += &format!(" {} {given}", equation.unwrap_or_default());
    case.options.equation = equation.map(String::from);
    case.arguments
        .extend(["--given", given].map(String::from).into_iter().filter(|_| !given.is_empty()));
    let (equation, given) = (case.options.equation.clone(), given.into());
    let mut options = FitOptions { equation, given, ..FitOptions::default() };
    options.cross_fit.learner = Learner::Lasso;
    let is_plain = case.model.equations.iter().any(|own| {
        Some(&own.name) == options.equation.as_ref() && !case.model.asks_for_nuisance(own)
    });
    options.save = (!is_plain).then(|| saved.clone());
    let fit = case.model.fit(&Data::open(&data).unwrap(), &options);
    let fit = fit.unwrap_or_else(|error| panic!("{}: {error}", case.title));
    if let Ok(saved) = std::fs::read_to_string(saved) {
        case.csv = case.csv.lines().zip(saved.lines()).map(|(a, b)| format!("{a},{b}\n")).collect();
    }
    case.expected = Ok(json!({"n": fit.n, "dropped": fit.dropped, "parameters": fit.parameters}));
    case
}

/// The score and each equation that does not jump.
fn variants(mut case: Case) -> Vec<Case> {
    let has_density = case
        .model
        .variables
        .iter()
        .any(|own| matches!(own.kind, crate::model::Kind::Density { .. }));
    let mut cases = vec![];
    if has_density {
        let given = case.clone().like_fit(None, "f=logistic(0,1)");
        assert!(given.expected.is_ok());
        cases.push(Case { has_density, arguments: vec![], ..given });
        case.options.set = sizes(&case.model);
    }
    let smooth =
        case.model.equations.iter().filter(|own| !crate::derive::has_moving_jumps(&own.expr));
    let names = [None].into_iter().chain(smooth.map(|own| Some(&own.name[..])));
    cases.extend(names.map(|name| on_saved(case.clone(), name, "")));
    cases
}

pub fn all() -> Vec<Case> {
    let mut cases = vec![];
    for builtin in builtin_models() {
        let model = Model::load(builtin.name).unwrap();
        if !model.is_finite() && !crate::derive::plan::proportional::has_unknown_hazard(&model) {
            let mut case = Case::new(builtin.name, &model, &sample(&model));
            if model.codegen(&case.options).is_err_and(|error| error.kind() == ErrorKind::Input) {
                case.options.set = sizes(&model);
            }
            cases.extend(variants(case));
        }
    }
    assert!(cases.len() > 20);
    for text in include_str!("variations.score").split("\n---\n") {
        let (title, model) = (text.lines().next().unwrap(), Model::parse(text).unwrap());
        let mut case = Case::new(title, &model, &sample(&model));
        case.options.set = title.split_once("--set ").map_or("", |parts| parts.1).into();
        if model.has_name("eta") {
            // The solver reads the column of the given nuisance's score, but must not use it.
            let cell = |k: usize| if k == 0 { "wbar(x)".into() } else { k.to_string() };
            let lines = case.csv.lines().enumerate().map(|(k, own)| format!("{own},{}\n", cell(k)));
            cases.push(on_saved(Case { csv: lines.collect(), ..case.clone() }, None, "eta=0.45"));
        }
        cases.extend(variants(case));
    }
    let weighted = cases.iter().filter(|case| case.csv.lines().next().unwrap().contains("\"v("));
    assert!(weighted.count() >= 3);
    [cases, by_hand()].concat()
}

/// Answers in closed form, and predictions that will not do.
fn by_hand() -> Vec<Case> {
    let case = |name: &str, csv: &str, expected| Case {
        expected,
        ..Case::new(&format!("{name} on {csv:?}"), &Model::load(name).unwrap(), csv)
    };
    let line = |estimate: f64, error: f64| {
        Ok(json!({"parameters": [{"estimate": estimate, "std_error": error}]}))
    };
    let arms = "y,d,\"mu(1, x)\",\"mu(0, x)\",e(x)\n3,1,2,1,0.5\n0,0,2,1,0.75\n";
    // The effect's terms are 3, 5 and 1.
    let mut cases = vec![
        case(
            "average_treatment_effect",
            &format!("{arms}2,1,2,1,0.1\n"),
            line(3.0, 8f64.sqrt() / 3.0),
        ),
        case(
            "average_treatment_effect",
            &format!("{arms}2,1,2,1,1\n"),
            Err((2, "`e(x)` is outside its set in row 3")),
        ),
        // The residuals are 1, -1 and 0, and `(d - m)*d` sums to 7.
        case(
            "partially_linear",
            "y,d,g(x),m(x)\n4,1,1,0\n5,2,2,1\n4,2,0,0\n",
            line(2.0, 2f64.sqrt() / 7.0),
        ),
        case("partially_linear", "y,d,g(x)\n4,1,1\n5,2,2\n", Err((2, "no column `m(x)`"))),
        case(
            "partially_linear",
            "y,d,g(x),m(x),at:theta\n4,1,1,0,1\n",
            Err((2, "no column `d g(x)/d theta`")),
        ),
        case("stein", "y\n1\n2\n4\n", Err((2, "set_density"))),
    ];
    // The hazard of the normal law at 40, by its asymptotic series.
    let hazard =
        40.0 + 1.0 / 40.0 - 2.0 / 40f64.powi(3) + 10.0 / 40f64.powi(5) - 74.0 / 40f64.powi(7);
    let probit =
        "observe y, d, x\ntarget theta\nnuisance g(x)\ny ~ bernoulli(normal_cdf(theta*d + g(x)))";
    let rows = "y,d,g(x),dbar(x)\n1,1,-41,0\n0,-1,41,0\n";
    cases.push(Case {
        arguments: vec!["--at".into(), "theta=1".into()],
        expected: Ok(json!({"mean": [-hazard], "derivative": [[hazard * (hazard - 40.0)]]})),
        ..Case::new("probit rows with index -40 and 40", &Model::parse(probit).unwrap(), rows)
    });
    // The conditional score has a second root, with a slope of the other sign.
    let model = Model::load("errors_in_variables").unwrap();
    let far = Case::new("a start at the spurious root", &model, &sample(&model)).like_fit(None, "");
    cases.push(Case { arguments: vec!["--start".into(), "alpha=1,beta=-2".into()], ..far });
    cases
}

/// A program that starts by handing over the standard logistic density.
pub fn with_density(source: &str, language: Language) -> String {
    let (place, code) = match language {
        Language::Rust => (
            "    use std::io::Write;\n",
            "set_density(|u, order| { let t = (u / 2.0).tanh(); [(1.0 - t * t).ln(), -t, (t * t - 1.0) / 2.0][order] });\n",
        ),
        Language::C => ("    int status = run_job(program", "set_density(logistic, NULL);\n"),
        Language::Python => (
            "if __name__ ==",
            "set_density(lambda u, k: [np.log(1 - (t := np.tanh(u / 2)) ** 2), -t, (t * t - 1) / 2][k])\n",
        ),
        Language::R => (
            "if (sys.nframe() == 0)",
            "set_density(function(u, k) switch(k + 1, dlogis(u, log = TRUE), -tanh(u / 2), -2 * dlogis(u)))\n",
        ),
    };
    let in_c = "static double logistic(double u, int k, void *context) {\n(void)context;\n\
        double t = tanh(u / 2);\nreturn k == 0 ? log(1 - t * t) : k == 1 ? -t : (t * t - 1) / 2;\n}\nint main(";
    source.replace(place, &format!("{code}{place}")).replace("int main(", in_c)
}

fn header(name: &str) -> String {
    let source = Model::load(name).unwrap().codegen(&CodegenOptions::default()).unwrap();
    source.split("\n\n").next().unwrap().into()
}

#[test]
fn the_header_says_what_each_column_predicts() {
    for (name, line) in [
        ("partially_linear", "g(x) = E[y - theta*d | x]"),
        ("partially_linear", "m(x) = E[d | x]"),
        ("partially_linear_iv", "dbar(z, x) = E[d | z, x]"),
        ("missing_outcome", "mu(x) = E[y | x] among the rows where seen is 1"),
        ("linear_regression", "v(x) = E[(y - dot(theta, x))^2 | x]"),
        ("effect_on_treated", "    \"mu(0, x)\", \"propensity(x)\"\n"),
    ] {
        assert!(header(name).contains(line), "{}", header(name));
    }
}

#[test]
fn what_has_no_formula_or_needs_a_size_is_refused() {
    let two = "observe y, w, x\ntarget a\nE[y - a*x | x] = 0\nE[w - a | x] = 0";
    let error = super::generate(two).unwrap_err();
    assert!(error.kind() == ErrorKind::Refusal && error.to_string().contains("no rule"), "{error}");
    // Each of these has a formula at any one size, which would be wrong at another.
    for text in [
        "observe y, d[k], x\ntarget b[k]\nnuisance g(x)\nE[y - dot(b, d) - g(x) | d, x] = 0",
        "observe y[k]\nlatent z\ntarget s in (0, inf)\ny ~ normal(z, s)",
    ] {
        assert!(super::generate(text).unwrap_err().render(false).contains("--set k="));
    }
}
