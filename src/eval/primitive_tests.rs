//! Each primitive, by dual numbers, by symbolic derivatives and on the tape, against mpmath.

use std::collections::BTreeMap;

use super::{Program, Tape, evaluate, gradient_columns, hessian};
use crate::Model;
use crate::diagnostic::Source;
use crate::expr::{Expr, Sizes};
use crate::model::{Instance, lower_column_expression};
use crate::syntax::parse_column_expression;

/// An expression in a parameter `x`, in its stable form, and `x`.
fn parse(text: &str) -> (Expr, Expr) {
    let model = Model::parse("observe y\ntarget x\nE[y - x] = 0").unwrap();
    let x = model.parameters().next().unwrap().expr.clone();
    let term = parse_column_expression(&Source::new("test", text)).unwrap();
    (lower_column_expression(&term, &mut |_| Ok(x.clone())).unwrap().stable(), x)
}

#[test]
fn every_route_agrees_with_mpmath() {
    let cases: BTreeMap<String, Vec<[f64; 4]>> =
        serde_json::from_str(include_str!("../../tests/primitives/values.json")).unwrap();
    let mut faults = vec![];
    for (text, rows) in &cases {
        let (f, x) = parse(text);
        let (input, slope) = (std::slice::from_ref(&x), f.derivative(&x));
        let all = [f.clone(), slope.clone(), slope.derivative(&x)];
        let points: Vec<f64> = rows.iter().map(|row| row[0]).collect();
        let vector = Tape::new(&all, &[], input).unwrap().columns(&[], &[&points], points.len());
        let program = Program::new(&[f], input, &[]).unwrap();
        for (row, &[at, value, first, second]) in rows.iter().enumerate() {
            let symbolic = evaluate(&all, &[(x.clone(), at)]).unwrap();
            let dual =
                [gradient_columns(&program, &[at], &[], 1)[0][0], hessian(&program, &[at], &[])[0]];
            let routes = [
                ("symbolic", symbolic.clone()),
                ("dual", vec![symbolic[0], dual[0], dual[1]]),
                ("vector", vector.iter().map(|column| column[row]).collect()),
            ];
            // A second derivative may be a difference of terms as large as the first one squared.
            let cancelled = 1e-15 * first.abs().min(100.0).powi(2);
            let allowed =
                [2e-13 * value.abs(), 2e-13 * first.abs(), 1e-11 * second.abs() + 10.0 * cancelled];
            for (route, found) in routes {
                for (order, wanted) in [value, first, second].into_iter().enumerate() {
                    let is_close = (found[order] - wanted).abs() <= allowed[order] + 1e-300;
                    if !is_close {
                        faults.push(format!(
                            "{text} at {at}, {route}, order {order}: {:e}, not {wanted:e}",
                            found[order]
                        ));
                    }
                }
            }
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    for (name, _) in crate::expr::Unary::NAMED {
        assert!(cases.contains_key(&format!("{name}(x)")), "`{name}` has no outside values");
    }
}

#[test]
fn zero_times_log_zero_is_zero_in_a_mass_function() {
    let model =
        Model::parse("observe y, exposure\ntarget rate in (0, inf)\ny ~ poisson(rate*exposure)")
            .unwrap();
    let instance = Instance::new(&model, &[], Sizes::new()).unwrap();
    let rate = instance.parameters[0].expr.clone();
    let observed: Vec<Expr> = model.variables[..2].iter().map(|own| own.expr.clone()).collect();
    let mass = instance.scalar(&model.log_likelihood().unwrap());
    let all = [mass.clone(), mass.derivative(&rate), mass.derivative(&rate).derivative(&rate)];
    let tape = Tape::new(&all, &[rate], &observed).unwrap();
    assert_eq!(tape.columns(&[2.0], &[&[0.0], &[0.0]], 1), [[0.0]; 3]);
}
