//! The command line on the models in `cases/`, whose answers were computed without this crate.

use std::process::Command;

use serde_json::Value;

fn numbers(value: &Value) -> Option<Vec<f64>> {
    match value {
        Value::Array(items) => {
            Some(items.iter().map(numbers).collect::<Option<Vec<_>>>()?.concat())
        }
        _ => Some(vec![value.as_f64()?]),
    }
}

/// Whether `found` has all that `wanted` has, with numbers relative to the largest of their array.
fn includes(found: &Value, wanted: &Value, tolerance: f64) -> bool {
    match (wanted, numbers(wanted), numbers(found)) {
        (Value::Object(keys), ..) => {
            keys.iter().all(|(key, item)| includes(&found[key], item, tolerance))
        }
        (_, Some(wanted), Some(found)) => {
            let size = Some(wanted.iter().fold(0.0, |size, x| x.abs().max(size)))
                .filter(|&size| size > 0.0);
            let is_close = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance * size.unwrap_or(1.0);
            wanted.len() == found.len() && wanted.iter().zip(&found).all(is_close)
        }
        (Value::Array(items), None, _) => {
            items.iter().enumerate().all(|(k, item)| includes(&found[k], item, tolerance))
        }
        _ => found == wanted,
    }
}

#[test]
fn every_case_has_its_known_answer() {
    let cases: Vec<Value> = serde_json::from_str(include_str!("cases/cases.json")).unwrap();
    for case in &cases {
        let strings =
            |key: &str| case[key].as_array().into_iter().flatten().filter_map(Value::as_str);
        let output = Command::new(env!("CARGO_BIN_EXE_orthoscore"))
            .args(strings("args").chain(["--format", "json"]))
            .current_dir("tests/derive/cases")
            .output()
            .unwrap();
        let (arguments, message) = (&case["args"], String::from_utf8_lossy(&output.stderr));
        assert_eq!(
            output.status.code().map(i64::from),
            case["exit"].as_i64(),
            "{arguments}: {message}"
        );
        if case["output"].is_null() {
            let message = message.replace(strings("args").nth(1).unwrap(), "");
            assert!(
                output.stdout.is_empty() && strings("words").all(|word| message.contains(word)),
                "{message}"
            );
            continue;
        }
        let found: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert!(
            includes(&found, &case["output"], case["tolerance"].as_f64().unwrap()),
            "{arguments}: {found}"
        );
        if let Some(longest) = case["longest"].as_u64() {
            assert!(found["formula"][0].as_str().unwrap().len() as u64 <= longest, "{found}");
        }
    }
}
