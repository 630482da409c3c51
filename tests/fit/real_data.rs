//! The command on the shipped data. The expected values are from statsmodels 0.15, from NIST's
//! certified table for Longley's problem, and from the formulas iterated in NumPy for GMM.

use serde_json::Value;

use super::{assert_close, json};

#[test]
fn estimates_and_standard_errors_match_outside_values() {
    for case in serde_json::from_str::<Vec<Value>>(include_str!("real_data.json")).unwrap() {
        let list = |key: &str| case[key].as_array().unwrap().iter();
        let data = format!("data/{}", case["data"].as_str().unwrap());
        let mut arguments = vec!["fit", case["model"].as_str().unwrap(), &data];
        arguments.extend(list("options").filter_map(Value::as_str));
        let (fit, tolerance) = (json(&arguments), case["tolerance"].as_f64().unwrap());
        for (own, theirs) in [("estimate", "estimates"), ("std_error", "std_errors")] {
            let lines = fit["parameters"].as_array().unwrap().iter();
            let found: Vec<f64> = lines.filter_map(|line| line[own].as_f64()).collect();
            assert_close(
                &found,
                &list(theirs).filter_map(Value::as_f64).collect::<Vec<_>>(),
                tolerance,
            );
        }
        for (own, theirs) in
            [(&fit["log_likelihood"], "log_likelihood"), (&fit["overidentification"]["j"], "j")]
        {
            if let Some(wanted) = case[theirs].as_f64() {
                assert_close(&[own.as_f64().unwrap()], &[wanted], tolerance);
            }
        }
    }
}
