//! Partial likelihoods, with the answers of R's `coxph` and of `fit`.

use serde_json::{Value, json};

use super::cases::Case;
use crate::{Model, Ties};

const FOLLOW_UP: &str = include_str!("../../../data/follow_up.csv");
const PLAIN: &str = "nuisance h(time); hazard(time, event | x) = exp(dot(b, x) + h(time))";
const STRATA: &str =
    "nuisance h(centre, time); hazard(time, event | x, centre) = h(centre, time)/exp(-dot(b, x))";
const LATE: &str =
    "nuisance h(time); hazard(time, event | x) from entry = 2*h(time)*exp(dot(b, x))";

fn model(rest: &str) -> Model {
    let text = format!("observe time, event, entry, centre, dose, x[p]; target b[p]; {rest}");
    Model::parse(&text.replace("; ", "\n")).unwrap()
}

/// The data with the entries of `x` added. A row is `treated, age, dose, centre, entry, time, event`.
fn with_covariates(covariates: impl Fn(&[f64]) -> Vec<f64>) -> String {
    let (header, lines) = FOLLOW_UP.split_once('\n').unwrap();
    let of =
        |line: &str| covariates(&line.split(',').map(|x| x.parse().unwrap()).collect::<Vec<_>>());
    let names = (1..=of(lines.lines().next().unwrap()).len()).map(|k| format!(",x{k}"));
    let line = |line: &str| {
        format!("{line}{}\n", of(line).iter().map(|x| format!(",{x}")).collect::<String>())
    };
    format!(
        "{header}{}\n{}",
        names.collect::<String>(),
        lines.lines().map(line).collect::<String>()
    )
}

pub fn all() -> Vec<Case> {
    [like_r(), like_fit(), failures()].concat()
}

fn like_r() -> Vec<Case> {
    let answers: Value =
        serde_json::from_str(include_str!("../../../tests/fit/survival.json")).unwrap();
    let both =
        "nuisance h(time, centre); hazard(time, event | x, centre) from entry = h(time, centre)";
    let models = [
        ("plain", 3, PLAIN.into()),
        ("strata", 3, STRATA.into()),
        ("entry", 3, LATE.into()),
        ("both", 3, format!("{both}*exp(dot(b, x))")),
        ("varying", 2, format!("target c; {both}*exp(dot(b, x) + c*x[1]*log(time))")),
        (
            "offset",
            2,
            "nuisance h(time); hazard(time, event | x, dose) = (1 + dose)*h(time)*exp(dot(b, x))"
                .into(),
        ),
    ];
    let mut cases = vec![];
    for (name, count, rest) in models {
        for (rule, ties) in [("efron", Ties::Efron), ("breslow", Ties::Breslow)] {
            let title = format!("{name} {rule}");
            let mut case =
                Case::new(&title, &model(&rest), &with_covariates(|row| row[..count].to_vec()));
            let [estimates, errors] =
                ["estimates", "sandwich"].map(|key| answers[&title][key].as_array().unwrap());
            let lines = estimates
                .iter()
                .zip(errors)
                .map(|(x, error)| json!({"estimate": x, "std_error": error}));
            case.expected = Ok(json!({"n": 300, "parameters": lines.collect::<Vec<_>>()}));
            case.options.ties = ties;
            cases.push(case);
        }
    }
    cases
}

fn like_fit() -> Vec<Case> {
    let two = with_covariates(|row| vec![row[0] + 1.0, row[1]]);
    let curved = "target excess in (-1/3, inf); report ratio = exp(b[1]); nuisance h(time); \
        hazard(time, event | x, dose) = h(time)*exp(dot(b, x))*(1 + excess*dose)";
    let crossed = "let high = dose > 1; nuisance h(time, centre, high); \
        hazard(time, event | x, centre, dose) = h(time, centre, high)*exp(dot(b, x))";
    let (header, lines) = two.split_once('\n').unwrap();
    let long = format!("{header}\n{}1,60,1,1,0,5,1,NA,60\n", lines.repeat(70));
    // Those who enter late have risks that dwarf the others', which a running difference would lose.
    let dwarfed = "nuisance h(time); hazard(time, event | x) from entry = h(time)*exp(dot(b, x) + 45*(entry > 4))";
    let table = [
        ("a curved risk", curved, two.clone()),
        ("crossed strata", crossed, two.clone()),
        ("many rows in strata", STRATA, long.clone()),
        ("many rows that enter late", LATE, long),
        (
            "covariates far from zero",
            PLAIN,
            with_covariates(|row| vec![row[0] + 1e6, row[1] + 1e5]),
        ),
        ("risks of unlike sizes", dwarfed, two),
    ];
    let cases =
        table.map(|(title, rest, csv)| Case::new(title, &model(rest), &csv).like_fit(None, ""));
    cases.iter().for_each(|case| assert!(case.expected.is_ok(), "{}", case.title));
    cases.into()
}

fn failures() -> Vec<Case> {
    let table = [
        ("an intercept", PLAIN, with_covariates(|row| vec![0.7, row[1]]), 3, "singular"),
        (
            "a dummy too many",
            PLAIN,
            with_covariates(|row| vec![row[0], 1.0 - row[0]]),
            3,
            "singular",
        ),
        (
            "a function of the stratum",
            STRATA,
            with_covariates(|row| vec![row[1], row[3].sqrt()]),
            3,
            "singular",
        ),
        (
            "a group with no events",
            PLAIN,
            with_covariates(|row| vec![row[1], row[0] * (1.0 - row[6])]),
            3,
            "",
        ),
        ("a perfect order", PLAIN, "time,event,x1\n1,1,4\n2,1,3\n3,1,2\n4,1,1\n".into(), 3, ""),
        ("no events", PLAIN, "time,event,x1\n1,0,4\n2,0,3\n3,0,5\n".into(), 3, "no events"),
        (
            "an event of 2",
            PLAIN,
            "time,event,x1\n1,1,4\n2,2,3\n3,0,5\n".into(),
            2,
            "`event` is outside its set in row 2",
        ),
        (
            "an early exit",
            LATE,
            "time,event,entry,x1\n1,1,0,4\n2,1,2,3\n3,0,0,5\n".into(),
            2,
            "`time` is outside its set in row 2",
        ),
    ];
    let case = |(title, rest, csv, status, message): (&str, &str, String, i32, &'static str)| {
        Case { expected: Err((status, message)), ..Case::new(title, &model(rest), &csv) }
    };
    table.map(case).into()
}

#[test]
fn a_hazard_with_no_partial_likelihood_is_refused() {
    let another = model(
        "nuisance h(time), g(dose); hazard(time, event | x, dose) = h(time)*exp(dot(b, x) + g(dose))",
    );
    for model in [Model::load("additive_hazards").unwrap(), another] {
        let error = model.codegen(&Default::default()).unwrap_err();
        assert!(
            error.kind() == crate::ErrorKind::Refusal
                && error.to_string().contains("partial likelihood")
        );
    }
}
