use super::{latex_name, latex_text};
use crate::Model;
use crate::expr::Expr;

fn read(text: &str) -> Expr {
    let head = "observe x, y, z, v[p]\ntarget theta\nnuisance b[p], g(x), f: density";
    let model = format!("{head}\nE[y - theta - dot(b, v) - g(x) + f(z)] = 0\nequation e = {text}");
    let model = Model::parse(&model).unwrap_or_else(|error| panic!("{}", error.render(false)));
    model.equations[0].expr.clone()
}

#[test]
fn text_with_minimal_brackets_prints_as_it_was_written() {
    for text in [
        "x - (y - theta)",
        "x/(y*theta)",
        "x*y/theta",
        "-x^2 + (-x)^theta",
        "(-2)^x*theta^(-1)",
        "(x^y)^theta - x^(y^theta)",
        "-(x + theta)*y",
        "(y>theta) - 0.5",
        "if(x<=y, 1e-9, pi)*theta",
        "p*theta - dot(b, v) + v[1]",
        "diff(g(x), x) - theta",
    ] {
        assert_eq!(read(text).to_string(), text);
        assert!(read(text).is_sayable(), "{text}");
    }
    assert_eq!(read("x + (-2*y + (theta))").to_string(), "x - 2*y + theta");
}

#[test]
fn a_slope_at_a_compound_argument_has_a_prime() {
    let slope = read("diff(f(y - theta), y)");
    assert_eq!((slope.to_string().as_str(), slope.is_sayable()), ("f'(y - theta)", false));
}

#[test]
fn a_shared_graph_prints_within_bounds() {
    let graph = (0..200).fold(read("x - theta"), |e, _| e.exp() * &e);
    assert!(graph.to_string().len() < 200_000 && graph.latex().len() < 1_000_000);
    assert!(!graph.is_sayable());
}

#[test]
fn latex_has_fractions_greek_and_subscripts() {
    assert_eq!(read("(x - theta)^2/2").latex(), r"\frac{\left(x - \theta\right)^{2}}{2}");
    assert_eq!(read("theta*dot(b, v)").latex(), r"\theta \, \boldsymbol{b}^{\top} \boldsymbol{v}");
    assert_eq!(latex_name("sigma_u"), r"\sigma_{u}");
    assert_eq!(latex_name("β1[2]"), r"\beta_{1,2}");
    assert_eq!(latex_name("années_x"), r"\text{ann\'{e}es\_x}");
    assert_eq!(latex_text(r"\input{a} 5% 年"), r"\textbackslash{}input\{a\} 5\% {[U+5E74]}");
}
