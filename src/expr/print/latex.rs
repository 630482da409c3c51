//! A graph in, a formula for LaTeX's math mode out. It needs only amsmath.

use std::f64::consts::PI;

use super::infix::{Binding, Form, Phrase, Spelling, commas};
use super::names::latex_name;
use super::{MOST_TYPESET, digits, function_name, public, reads_backwards};
use crate::expr::{Binary, Expr, Integral, Op, PieceKind, Symbol, Unary, deep};

/// TeX allows 255 nested groups, and a level here can open several.
const MOST_LEVELS: usize = 40;

const LATEX: Spelling = Spelling {
    binary: |op| match op {
        Binary::Add => Form::Infix(" + "),
        Binary::Sub => Form::Infix(" - "),
        Binary::Mul => Form::Infix(r" \, "),
        Binary::Div => Form::Infix(" / "),
        Binary::Pow => Form::Infix("^"),
        Binary::Min => Form::Call(r"\min"),
        Binary::Max => Form::Call(r"\max"),
        Binary::Less => Form::Infix(" < "),
        Binary::LessOrEqual => Form::Infix(r" \le "),
        Binary::Equal => Form::Infix(" = "),
        Binary::NotEqual => Form::Infix(r" \ne "),
    },
    brackets: [r"\left(", r"\right)"],
    regroups: true,
};

impl Expr {
    /// The formula in LaTeX, without dollar signs. Vectors are bold.
    pub fn latex(&self) -> String {
        Printer { nodes_left: MOST_TYPESET, level: 0 }.phrase(&public(self)).text
    }
}

struct Printer {
    nodes_left: usize,
    level: usize,
}

impl Printer {
    fn phrase(&mut self, expr: &Expr) -> Phrase {
        if self.nodes_left == 0 || self.level > MOST_LEVELS {
            return Phrase::atom(r"\cdots");
        }
        let nests = usize::from(!matches!(expr.op(), Op::Binary(Binary::Add | Binary::Sub)));
        self.nodes_left -= 1;
        self.level += nests;
        let phrase = deep(|| self.node(expr));
        self.level -= nests;
        phrase
    }

    fn text(&mut self, expr: &Expr) -> String {
        self.phrase(expr).text
    }

    fn operand(&mut self, expr: &Expr, needed: Binding) -> String {
        LATEX.operand(self.phrase(expr), needed)
    }

    fn all(&mut self, exprs: &[Expr]) -> Vec<Phrase> {
        exprs.iter().map(|expr| self.phrase(expr)).collect()
    }

    fn node(&mut self, expr: &Expr) -> Phrase {
        if let Some(integral) = expr.as_integral() {
            return self.integral(integral);
        }
        let args = expr.args();
        let list = |entries: String| Phrase::atom(format!(r"\left[{entries}\right]"));
        match expr.op() {
            Op::Const(value) => number(value.0),
            Op::Var(symbol) if symbol.shape.is_some() => {
                Phrase::atom(format!(r"\boldsymbol{{{}}}", latex_name(&symbol.name)))
            }
            Op::Var(symbol) => Phrase::atom(latex_name(&symbol.name)),
            Op::Unary(function) => self.unary(*function, &args[0]),
            Op::Binary(op) => self.binary(*op, &args[0], &args[1]),
            Op::If => {
                let test = match args[0].op() {
                    Op::Binary(op) if op.is_comparison() => self.relation(*op, args[0].args()),
                    _ => self.text(&args[0]) + r" \ne 0",
                };
                let (then, otherwise) = (self.text(&args[1]), self.text(&args[2]));
                let rows =
                    format!(r"{then} & \text{{if }} {test} \\ {otherwise} & \text{{otherwise}}");
                Phrase::new(format!(r"\begin{{cases}} {rows} \end{{cases}}"), Binding::Comparison)
            }
            Op::Index(_) if matches!(args[0].op(), Op::Var(_)) => {
                Phrase::atom(latex_name(&expr.name()))
            }
            Op::Index(index) => Phrase::atom(format!(
                "{{{}}}_{{{}}}",
                self.operand(&args[0], Binding::Atom),
                index + 1
            )),
            Op::Concat => list(commas(self.all(args))),
            Op::Fill(_) => list(format!(r"{0}, \dots, {0}", self.text(&args[0]))),
            Op::Positions(_) => list(r"1, 2, \dots".into()),
            Op::Sum | Op::Dot => {
                let mut sides: Vec<String> =
                    args.iter().map(|arg| self.operand(arg, Binding::Atom)).collect();
                if sides.len() == 1 {
                    sides.insert(0, r"\boldsymbol{1}".into());
                }
                Phrase::new(format!(r"{}^{{\top}} {}", base(&sides[0]), sides[1]), Binding::Product)
            }
            Op::Gradient => {
                let (x, variable) = (self.operand(&args[0], Binding::Atom), self.text(&args[1]));
                Phrase::new(format!(r"\nabla_{{{variable}}} {x}"), Binding::Product)
            }
            Op::Call(function, orders) => LATEX.call(&derivative(function, orders), self.all(args)),
            Op::Largest | Op::LogMass(_) | Op::Mean(_) => LATEX.call(r"\max", self.all(args)),
        }
    }

    fn unary(&mut self, function: Unary, x: &Expr) -> Phrase {
        let name = match function {
            Unary::Neg => return LATEX.negative(self.phrase(x)),
            Unary::Sqrt => return Phrase::atom(format!(r"\sqrt{{{}}}", self.text(x))),
            Unary::Abs => return Phrase::atom(format!(r"\left|{}\right|", self.text(x))),
            Unary::Log1p => return self.unary(Unary::Log, &(Expr::from(1.0) + x)),
            Unary::Expm1 => return self.phrase(&(x.exp() - 1.0)),
            Unary::Lgamma => r"\log\Gamma".into(),
            Unary::Polygamma(0) => r"\psi".into(),
            Unary::Polygamma(order) => format!(r"\psi^{{({order})}}"),
            Unary::NormalPdf => r"\varphi".into(),
            Unary::NormalCdf => r"\Phi".into(),
            Unary::NormalQuantile => r"\Phi^{-1}".into(),
            Unary::Atan => r"\arctan".into(),
            _ => format!(r"\operatorname{{{}}}", function_name(function).unwrap_or_default()),
        };
        LATEX.call(&name, [self.phrase(x)])
    }

    fn relation(&mut self, op: Binary, sides: &[Expr]) -> String {
        let (a, b) = (self.phrase(&sides[0]), self.phrase(&sides[1]));
        if !reads_backwards(op, &sides[0], &sides[1]) {
            return LATEX.binary(op, a, b).text;
        }
        let sign = if op == Binary::Less { " > " } else { r" \ge " };
        LATEX.operand(b, Binding::Sum) + sign + &LATEX.operand(a, Binding::Sum)
    }

    fn binary(&mut self, op: Binary, a: &Expr, b: &Expr) -> Phrase {
        if op.is_comparison() {
            let relation = self.relation(op, &[a.clone(), b.clone()]);
            return Phrase::atom(format!(r"\mathbf{{1}}\left\{{{relation}\right\}}"));
        }
        let (left, right) = (self.phrase(a), self.phrase(b));
        match op {
            Binary::Div if left.is_negative() && left.binding >= Binding::Product => Phrase::new(
                format!(r"-\frac{{{}}}{{{}}}", &left.text[1..], right.text),
                Binding::Product,
            ),
            Binary::Div => {
                Phrase::new(format!(r"\frac{{{}}}{{{}}}", left.text, right.text), Binding::Power)
            }
            Binary::Pow => {
                let left = base(&LATEX.operand(left, Binding::Atom));
                Phrase::new(format!("{left}^{{{}}}", right.text), Binding::Power)
            }
            Binary::Mul => {
                // Side by side, two vectors or two numbers would read as something else.
                let is_numeral = right.text.starts_with(|c: char| c.is_ascii_digit())
                    || a.constant().is_some() && right.text.starts_with(r"\frac");
                let sign = match (a.shape(), b.shape()) {
                    (Some(_), Some(_)) => r" \odot ",
                    _ if is_numeral => r" \cdot ",
                    _ => return LATEX.binary(op, left, right),
                };
                let needed = if right.is_negative() { Binding::Atom } else { Binding::Product };
                let text = LATEX.operand(left, Binding::Product) + sign;
                Phrase::new(text + &LATEX.operand(right, needed), Binding::Product)
            }
            _ => LATEX.binary(op, left, right),
        }
    }

    fn integral(&mut self, integral: Integral) -> Phrase {
        let variable = self.text(integral.variable);
        let weight = self.text(&integral.log_weight.exp());
        if let Some(body) = integral.body {
            let body = self.text(body);
            return Phrase::atom(format!(
                r"\operatorname{{E}}_{{{variable} \propto {weight}}}\left[{body}\right]"
            ));
        }
        let mut terms = vec![];
        for piece in integral.set().0 {
            let (low, high) = (self.text(&piece.low), self.text(&piece.high));
            terms.push(match piece.kind {
                PieceKind::Point => format!(r"\left.{weight}\right|_{{{variable} = {low}}}"),
                PieceKind::Integers => format!(r"\sum_{{{variable} = {low}}}^{{{high}}} {weight}"),
                PieceKind::Interval => {
                    format!(r"\int_{{{low}}}^{{{high}}} {weight} \, d{variable}")
                }
            });
        }
        LATEX.call(r"\log", [Phrase::atom(terms.join(" + "))])
    }
}

/// What can take a superscript. Only a name that has one of its own needs a group.
fn base(text: &str) -> String {
    if text.contains('^') && text.ends_with('}') { format!("{{{text}}}") } else { text.into() }
}

fn derivative(function: &Symbol, orders: &[u8]) -> String {
    let name = latex_name(&function.name);
    match orders {
        _ if orders.iter().all(|&order| order == 0) => name,
        [order @ ..=3] => name + &"'".repeat((*order).into()),
        _ => format!("{name}^{{({})}}", commas(orders.iter().map(|o| Phrase::atom(o.to_string())))),
    }
}

fn number(value: f64) -> Phrase {
    let sign = if value < 0.0 { "-" } else { "" };
    match digits(value) {
        _ if value.is_nan() => Phrase::atom(r"\mathrm{NaN}"),
        _ if value.is_infinite() => Phrase::atom(format!(r"{sign}\infty")),
        _ if value.abs() == PI => Phrase::atom(format!(r"{sign}\pi")),
        (mantissa, Some(power)) => {
            Phrase::new(format!(r"{mantissa} \times 10^{{{power}}}"), Binding::Product)
        }
        (text, None) => Phrase::atom(text),
    }
}
