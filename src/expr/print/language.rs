//! A graph in, the model language out.

use std::f64::consts::PI;
use std::fmt;

use super::infix::{Binding, Form, Phrase, Spelling, commas};
use super::{MOST_NODES, digits, function_name, public, reads_backwards};
use crate::diagnostic::Source;
use crate::expr::{Binary, Expr, Integral, Op, Role, Symbol, Unary, deep};

const LANGUAGE: Spelling = Spelling {
    binary: |op| match op {
        Binary::Add => Form::Infix(" + "),
        Binary::Sub => Form::Infix(" - "),
        Binary::Mul => Form::Infix("*"),
        Binary::Div => Form::Infix("/"),
        Binary::Pow => Form::Infix("^"),
        Binary::Min => Form::Call("min"),
        Binary::Max => Form::Call("max"),
        Binary::Less => Form::Infix("<"),
        Binary::LessOrEqual => Form::Infix("<="),
        Binary::Equal => Form::Infix("=="),
        Binary::NotEqual => Form::Infix("!="),
    },
    brackets: ["(", ")"],
    regroups: true,
};

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(&Printer::print(self).0)
    }
}

impl Expr {
    /// Whether the printed text is an expression of the language with the same value.
    pub fn is_sayable(&self) -> bool {
        let (text, is_sayable) = Printer::print(self);
        // The parser has the last word on length and nesting.
        is_sayable && crate::syntax::parse_column_expression(&Source::new("formula", text)).is_ok()
    }
}

struct Printer {
    nodes_left: usize,
    is_sayable: bool,
    /// Whether a variable has taken the name of the constant.
    hides_pi: bool,
}

impl Printer {
    fn print(expr: &Expr) -> (String, bool) {
        let names_pi =
            |node: &Expr| node.symbol().or(node.callee()).is_some_and(|s| s.name == "pi");
        let hides_pi =
            crate::expr::nodes(std::slice::from_ref(expr), |_| true).iter().any(names_pi);
        let mut printer = Self { nodes_left: MOST_NODES, is_sayable: true, hides_pi };
        let text = printer.phrase(&public(expr)).text;
        (text, printer.is_sayable)
    }

    fn phrase(&mut self, expr: &Expr) -> Phrase {
        if self.nodes_left == 0 {
            return self.unsayable("...".into());
        }
        self.nodes_left -= 1;
        deep(|| self.node(expr))
    }

    fn all(&mut self, exprs: &[Expr]) -> Vec<Phrase> {
        exprs.iter().map(|expr| self.phrase(expr)).collect()
    }

    fn call(&mut self, name: &str, args: &[Expr]) -> Phrase {
        LANGUAGE.call(name, self.all(args))
    }

    fn unsayable(&mut self, text: String) -> Phrase {
        self.is_sayable = false;
        Phrase::atom(text)
    }

    fn node(&mut self, expr: &Expr) -> Phrase {
        if let Some(integral) = expr.as_integral() {
            return self.integral(integral);
        }
        let args = expr.args();
        match expr.op() {
            Op::Const(value) => self.number(value.0),
            Op::Var(symbol) => Phrase::atom(&symbol.name),
            Op::Unary(Unary::Neg) => LANGUAGE.negative(self.phrase(&args[0])),
            Op::Unary(Unary::Polygamma(order @ 2..)) => {
                let x = self.phrase(&args[0]).text;
                self.unsayable(format!("polygamma({order}, {x})"))
            }
            Op::Unary(function) => self.call(function_name(*function).unwrap_or_default(), args),
            Op::Binary(op) if reads_backwards(*op, &args[0], &args[1]) => {
                let [a, b] = [0, 1].map(|i| LANGUAGE.operand(self.phrase(&args[i]), Binding::Sum));
                let sign = if *op == Binary::Less { ">" } else { ">=" };
                Phrase::new(b + sign + &a, Binding::Comparison)
            }
            Op::Binary(op) => LANGUAGE.binary(*op, self.phrase(&args[0]), self.phrase(&args[1])),
            Op::If => self.call("if", args),
            Op::Index(index) => {
                let vector = LANGUAGE.operand(self.phrase(&args[0]), Binding::Atom);
                Phrase::atom(format!("{vector}[{}]", index + 1))
            }
            Op::Concat => Phrase::atom(format!("[{}]", commas(self.all(args)))),
            Op::Fill(_) => {
                let entry = self.phrase(&args[0]).text;
                self.unsayable(format!("[{entry}, ..., {entry}]"))
            }
            Op::Positions(size) => self.unsayable(format!("[1, ..., {size}]")),
            Op::Sum => self.call("sum", args),
            Op::Dot => self.call("dot", args),
            Op::Gradient => self.call("diff", args),
            Op::Call(function, orders) => self.unknown_function(function, orders, args),
            Op::Largest | Op::LogMass(_) | Op::Mean(_) => {
                self.is_sayable = false;
                self.call("max", args)
            }
        }
    }

    fn number(&self, value: f64) -> Phrase {
        match digits(value) {
            _ if value.is_nan() => Phrase::new("0/0", Binding::Product),
            _ if value.abs() == PI && !self.hides_pi => {
                Phrase::atom(if value < 0.0 { "-pi" } else { "pi" })
            }
            (mantissa, Some(power)) => Phrase::atom(format!("{mantissa}e{power}")),
            (text, None) => Phrase::atom(text),
        }
    }

    fn unknown_function(&mut self, function: &Symbol, orders: &[u8], args: &[Expr]) -> Phrase {
        // `diff` moves a name wherever it occurs, so it must be one argument and in no other.
        let is_own_name = |arg: &Expr| {
            matches!(arg.op(), Op::Var(symbol) if symbol.role != Role::Local)
                && arg.shape().is_none()
                && args.iter().filter(|other| other.contains(arg)).count() == 1
        };
        let mut moved = orders.iter().zip(args).filter(|(order, _)| **order > 0);
        if moved.clone().all(|(_, arg)| is_own_name(arg)) {
            let mut phrase = self.call(&function.name, args);
            for (&order, arg) in &mut moved {
                for _ in 0..order {
                    phrase = LANGUAGE.call("diff", [phrase, self.phrase(arg)]);
                }
            }
            return phrase;
        }
        self.is_sayable = false;
        let marks = match orders {
            [order] => "'".repeat((*order).into()),
            _ => format!("^({})", commas(orders.iter().map(|o| Phrase::atom(o.to_string())))),
        };
        self.call(&format!("{}{marks}", function.name), args)
    }

    fn integral(&mut self, integral: Integral) -> Phrase {
        use crate::expr::PieceKind::{Integers, Interval, Point};
        let mut pieces = vec![];
        for piece in integral.set().0 {
            let (low, high) = (self.phrase(&piece.low).text, self.phrase(&piece.high).text);
            pieces.push(match piece.kind {
                Point => format!("{{{low}}}"),
                Integers => format!("{low}..{high}"),
                Interval => format!("({low}, {high})"),
            });
        }
        let set = pieces.join(" or ").replace("} or {", ", ");
        let (variable, weight) = (integral.variable.name(), self.phrase(integral.log_weight).text);
        let text = match integral.body.map(|body| self.phrase(body).text) {
            Some(body) => format!("E[{body}; {variable} in {set} with logdensity {weight}]"),
            None => format!("log(integral(exp({weight}), {variable} in {set}))"),
        };
        self.unsayable(text)
    }
}
