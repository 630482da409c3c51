use super::read;
use crate::algebra::Algebra;
use crate::expr::Expr;

fn assert_simplifies(cases: &[(&str, &str)]) {
    let outcome = |text| Algebra::default().simplify(&read(text)).to_string();
    let wrong =
        cases.iter().map(|case| (case, outcome(case.0))).filter(|(case, got)| case.1 != got);
    let wrong: Vec<String> = wrong.map(|(case, got)| format!("{case:?} gave {got}")).collect();
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn arithmetic_is_exact_and_cancels() {
    assert_simplifies(&[
        ("0.1*x + 0.2*x - 0.3*x", "0"),
        ("x/3 + x/6", "x/2"),
        ("(x^2 - y^2)/(x - y)", "x + y"),
        ("(x^3 - 1)/(x^2 + x + 1)", "x - 1"),
        ("((x - theta - rho*(y - mu)) + rho*(y - mu - rho*(x - theta)))/(1 - rho^2)", "x - theta"),
        ("(y - mu)^2/(2*s*s) - 1/(2*s) + s - s*1*s/s", "((y - mu)^2 - s)/(2*s^2)"),
        ("1/(1 - rho)/2 + 1/(1 + rho)/2", "1/(1 - rho^2)"),
        ("x*y - 1.345*x*1 + x*x - x^2", "x*(y - 1.345)"),
    ]);
}

#[test]
fn functions_follow_their_rules() {
    assert_simplifies(&[
        ("log(t*s) - log(s)", "log(t)"),
        ("exp(x + y)/exp(y)", "exp(x)"),
        ("sqrt(s)*sqrt(s^3)", "s^2"),
        ("sqrt(s)/s", "1/sqrt(s)"),
        ("(t/s)^(k - 1)*t/s", "(t/s)^k"),
        ("d*d*y + d*(1 - d)", "d*y"),
        ("expit(x) + expit(-x)", "1"),
        ("y - exp(x)/(1 + exp(x))", "y - expit(x)"),
        ("digamma(s + 1) - digamma(s)", "1/s"),
        ("trigamma(s) - trigamma(s + 1)", "1/s^2"),
        ("abs(s*x)^2/s^2", "x^2"),
        ("sign(x)^3", "sign(x)"),
        ("if(d == 1, y, 0)", "d*y"),
        ("m(d, x + y - y) - m(d, x)", "0"),
    ]);
}

#[test]
fn domain_conditions_stay() {
    assert_simplifies(&[
        ("sqrt(x^2)", "abs(x)"),
        ("log(x^2)", "log(x^2)"),
        ("log(x*y*t) - log(t)", "log(x*y)"),
        ("sign(x)^2", "sign(x)^2"),
        ("if(x > 0, log(x), 0)", "if(x>0, log(x), 0)"),
        ("(x^2)^theta", "(x^2)^theta"),
    ]);
}

#[test]
fn vectors_stay_in_vector_notation() {
    assert_simplifies(&[
        ("v*y*(1 - expit(dot(b, v))) - (1 - y)*expit(dot(v, b))*v", "v*(y - expit(dot(b, v)))"),
        ("dot(b, s*v + w) - sum(w*b)", "s*dot(b, v)"),
        ("sum(v + mu) - sum(v)", "mu*p"),
    ]);
}

#[test]
fn zero_is_proved_only_where_it_holds() {
    let is_zero = |text| Algebra::default().is_zero(&read(text));
    for text in [
        "m(d, x) - d*m(1, x) - (1 - d)*m(0, x)",
        "d*(y - m(d, x))/e(x) - d*(y - m(1, x))/e(x)",
        "tanh(x/2) - 2*expit(x) + 1",
        "log(expit(x)) - x + softplus(x)",
        "abs(x) - x*sign(x)",
        "max(x, y) + min(x, y) - x - y",
        "y*[v, x] - [y*v, x*y]",
    ] {
        assert!(is_zero(text), "{text}");
    }
    for text in
        ["m(x, x) - x*m(1, x) - (1 - x)*m(0, x)", "sign(x)^2 - 1", "sqrt(x^2) - x", "1e-30*x"]
    {
        assert!(!is_zero(text), "{text}");
    }
}

#[test]
fn collecting_separates_what_varies() {
    let expr = read("theta*(y - mu)^2 + s*d/(1 - e(x)) + k");
    let terms = Algebra::default().collect(&expr, &Expr::is_random).unwrap();
    assert!(terms.iter().all(|(coefficient, _)| !coefficient.is_random()));
    let coefficient =
        |of: &str| terms.iter().find(|t| t.1.to_string() == of).unwrap().0.to_string();
    assert_eq!((terms.len(), coefficient("y^2")), (4, "theta".into()));
    assert!(Algebra::default().is_zero(&(terms.iter().map(|(c, m)| c * m).sum::<Expr>() - expr)));
}

#[test]
fn a_hard_expression_comes_back_unchanged() {
    let hard =
        (0..60).fold(read("x + y + theta"), |e, i| (&e + f64::from(i)) * &e / (&e * &e + 1.0));
    let mut algebra = Algebra::default();
    assert!(algebra.simplify(&hard) == hard);
    assert_eq!(algebra.simplify(&read("x/2 + x/2")).to_string(), "x");
}
