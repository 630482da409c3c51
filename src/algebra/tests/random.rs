//! Simplifying and printing keep the values of random expressions.

use rand::rngs::Xoshiro256PlusPlus as Generator;
use rand::{RngExt, SeedableRng};

use super::{read, value_at};
use crate::algebra::Algebra;
use crate::expr::{Expr, Op, nodes};

const LEAVES: [&str; 14] =
    ["x", "y", "x", "t", "s", "d", "rho", "theta", "1", "2", "3", "(-2)", "0.5", "(1/3)"];

#[rustfmt::skip]
const FORMS: [&str; 40] = [
    "(@ + @)", "(@ - @)", "(@*@)", "(@/@)", "(@ + @)", "(@ - @)", "(@*@)", "(@/@)", "(-@)", "(-@)",
    "(@^2)", "(@^3)", "(@^-1)", "(@^@)", "(@^(1/2))", "(@^(3/2))", "exp(@)", "log(@)", "sqrt(@)",
    "abs(@)", "sign(@)", "expit(@)", "softplus(@)", "log1p(@)", "normal_cdf(@)", "cos(@)", "tanh(@)",
    "digamma(s + @)", "lgamma(s + @)", "trigamma(@)", "min(@, @)", "max(@, @)", "(@ < @)",
    "(@ >= @)", "(d == @)", "if(@ > 0, @, @)", "if(d, @, @)", "(@/(1 + exp(@)))", "(# - @*#)",
    "(#*@/#)",
];

/// `@` is a fresh operand, and `#` one that repeats.
fn random_text(generator: &mut Generator, depth: u32) -> String {
    if depth == 0 || generator.random_range(0..8) == 0 {
        return LEAVES[generator.random_range(0..LEAVES.len())].into();
    }
    let form = FORMS[generator.random_range(0..FORMS.len())];
    let repeated = random_text(generator, depth - 1);
    let fill = |c| match c {
        '@' => random_text(generator, depth - 1),
        '#' => repeated.clone(),
        _ => c.into(),
    };
    form.chars().map(fill).collect()
}

fn random_point(generator: &mut Generator) -> Vec<(&'static str, f64)> {
    let ranges = [("x", -2.0, 2.0), ("y", -2.0, 2.0), ("theta", -2.0, 2.0), ("rho", -0.9, 0.9)];
    let ranges = ranges.into_iter().chain([("t", 0.2, 2.0), ("s", 0.2, 2.0)]);
    let mut point: Vec<_> =
        ranges.map(|(name, low, high)| (name, generator.random_range(low..high))).collect();
    point.push(("d", generator.random_range(0..2).into()));
    point
}

/// Whether every step that counts is defined, and far enough from overflow and from cancellation
/// for floating point to be a reference.
fn is_tame(expr: &Expr, point: &[(&str, f64)]) -> bool {
    let steps = nodes(std::slice::from_ref(expr), |node| *node.op() != Op::If);
    steps.iter().all(|node| match (node.op(), node.args(), value_at(node, point).abs()) {
        (Op::If, [test, a, b], _) => {
            is_tame(test, point) && is_tame(if value_at(test, point) == 0.0 { b } else { a }, point)
        }
        (Op::Binary(op), [a, b], _) if op.is_comparison() && a != b => {
            let gap = (value_at(a, point) - value_at(b, point)).abs();
            gap > 1e-9 || gap == 0.0 && value_at(a, point).fract() == 0.0
        }
        (.., size) => size == 0.0 || (1e-4..30.0).contains(&size),
    })
}

fn assert_keeps_values(seed: u64, change: impl Fn(&Expr) -> Expr) {
    let (mut generator, mut compared) = (Generator::seed_from_u64(seed), 0);
    let rounds = 1000;
    for round in 0..rounds {
        let text = random_text(&mut generator, 2 + round % 3);
        let (expr, changed) = (read(&text), change(&read(&text)));
        for point in (0..4).map(|_| random_point(&mut generator)).filter(|p| is_tame(&expr, p)) {
            let (before, after) = (value_at(&expr, &point), value_at(&changed, &point));
            let is_close = (before - after).abs() <= 1e-7 * (1.0 + before.abs());
            assert!(is_close, "{text} is {before}, but {changed} is {after} at {point:?}");
            compared += 1;
        }
    }
    assert!(compared > rounds, "only {compared} points were compared");
}

#[test]
fn printing_and_parsing_keep_values() {
    assert_keeps_values(1, |expr| read(&expr.to_string()));
}

#[test]
fn the_normal_form_keeps_values() {
    assert_keeps_values(2, |expr| {
        Algebra::default().shortest(expr).unwrap_or_else(|| expr.clone())
    });
}

#[test]
fn simplified_text_keeps_values() {
    assert_keeps_values(3, |expr| read(&Algebra::default().simplify(expr).to_string()));
}
