//! An expression in, its normal form out. The two are equal wherever the expression is defined.

use super::Algebra;
use super::atom::Kind;
use super::poly::{Poly, Rational};
use super::ratio::Ratio;
use crate::expr::{Binary, Expr, Op, Unary, deep, nodes};

/// The most terms of a sum that is remembered as it was written.
const LONGEST_REMEMBERED: usize = 8;

impl Algebra {
    pub(super) fn normal(&mut self, expr: &Expr) -> Option<Ratio> {
        if let Some(known) = self.normal_forms.get(expr) {
            return Some(known.clone());
        }
        self.work.spend(4)?;
        let ratio = deep(|| self.convert(expr))?;
        self.normal_forms.insert(expr.clone(), ratio.clone());
        Some(ratio)
    }

    fn convert(&mut self, expr: &Expr) -> Option<Ratio> {
        match (expr.op(), expr.args()) {
            (Op::Const(value), _) => self.constant(value.0),
            (Op::Fill(_), [x]) => self.normal(x),
            (Op::Unary(function), [x]) => {
                let x = self.normal(x)?;
                self.apply(*function, &x)
            }
            (Op::Binary(op), [a, b]) => self.binary(*op, expr, a, b),
            (Op::If, [condition, a, b]) => self.choice(condition, a, b),
            (Op::Sum, [x]) => self.total(x),
            (Op::Dot, [a, b]) => self.total(&(a * b)),
            (Op::Index(index), [vector]) if is_elementwise(vector) => {
                let entries = vector.args().iter().map(|arg| arg.index(*index));
                self.normal(&Expr::make(vector.op().clone(), entries.collect()))
            }
            (Op::LogMass(_) | Op::Mean(_) | Op::Gradient, _) => {
                Some(self.atom(expr.clone(), Kind::Opaque, None))
            }
            _ => self.opaque(expr),
        }
    }

    /// The node as an atom, with its arguments in their short forms.
    fn opaque(&mut self, expr: &Expr) -> Option<Ratio> {
        let args = expr.args().iter().map(|arg| self.shortest(arg).unwrap_or_else(|| arg.clone()));
        let node = expr.with_args(args.collect());
        self.work.spend(1)?;
        if node.op() == expr.op() {
            Some(self.atom(node, Kind::Opaque, None))
        } else {
            self.normal(&node)
        }
    }

    /// A number is the decimal that it prints as. One with too many digits, such as pi, is an atom.
    fn constant(&mut self, value: f64) -> Option<Ratio> {
        if value.fract() == 0.0 && value.abs() < 1e15 {
            return Some(Ratio::number(value as i128));
        }
        let text = format!("{:e}", value.abs());
        let (mantissa, power) = text.split_once('e')?;
        let digits = mantissa.replace('.', "");
        let power = power.parse::<i32>().ok()? + 1 - digits.len() as i32;
        let size = match (digits.len(), power) {
            (..=14, -18..=18) => {
                Ratio::number(Rational::from(10).pow(power) * digits.parse::<i128>().ok()?)
            }
            _ => self.atom(value.abs().into(), Kind::Opaque, None),
        };
        Some(if value < 0.0 { size.negated() } else { size })
    }

    fn binary(&mut self, op: Binary, expr: &Expr, left: &Expr, right: &Expr) -> Option<Ratio> {
        let (a, b) = (self.normal(left)?, self.normal(right)?);
        match op {
            Binary::Add | Binary::Sub => {
                let sum = self.add(&a, &if op == Binary::Add { b } else { b.negated() })?;
                self.remember(&sum, expr);
                Some(sum)
            }
            Binary::Mul => self.multiply(&a, &b),
            Binary::Div => self.logistic_quotient(&a, &b).or_else(|| self.divide(&a, &b)),
            Binary::Pow => match b.as_number() {
                Some(power) => self.power(&a, power).or_else(|| self.opaque(expr)),
                None if self.is_positive(&a) => {
                    let log = self.log(&a)?;
                    let exponent = self.multiply(&b, &log)?;
                    self.exp(&exponent)
                }
                None => self.opaque(expr),
            },
            Binary::Min | Binary::Max => {
                let gap = self.subtract(&b, &a)?;
                match self.range(&gap) {
                    gap if gap.is_non_negative() => Some(if op == Binary::Min { a } else { b }),
                    gap if gap.high <= 0.0 => Some(if op == Binary::Min { b } else { a }),
                    _ => self.opaque(expr),
                }
            }
            _ => self.comparison(op, &a, &b),
        }
    }

    /// Notes how a sum was written, so that results can keep it whole and in the same order.
    fn remember(&mut self, sum: &Ratio, expr: &Expr) {
        let is_short = (2..=LONGEST_REMEMBERED).contains(&sum.term_count());
        if is_short && sum.bottom.is_empty() && !self.written.contains_key(sum) {
            // A part that cancelled would bring its own domain, or its shape, back in.
            let atoms = sum.top.atoms();
            let is_arithmetic = |node: &Expr| {
                use Binary::{Add, Div, Mul, Pow, Sub};
                matches!(node.op(), Op::Binary(Add | Sub | Mul | Div | Pow) | Op::Unary(Unary::Neg))
            };
            let is_kept = |node: &Expr| match node.op() {
                Op::Binary(Binary::Div) => node.args()[1].constant().is_some(),
                Op::Binary(Binary::Pow) => node.args()[1].is(2.0),
                Op::Binary(Binary::Mul) => node.args()[1].constant().is_none(),
                Op::Const(_) => true,
                _ => is_arithmetic(node) || atoms.iter().any(|&a| self.atoms[a].expr == *node),
            };
            if expr.tree_size() < 64
                && nodes(std::slice::from_ref(expr), is_arithmetic).iter().all(is_kept)
            {
                let flat = expr.terms().into_iter().fold(Expr::from(0.0), |sum, term| sum + term);
                self.written.insert(sum.clone(), flat);
                self.sums.push(sum.top.clone());
            }
        }
    }

    fn comparison(&mut self, op: Binary, a: &Ratio, b: &Ratio) -> Option<Ratio> {
        let gap = self.subtract(b, a)?;
        if let Some(decided) = self.decided(op, &gap) {
            return Some(decided);
        }
        let (holds, sides) = (matches!(op, Binary::Less | Binary::Equal), [a, b]);
        let (kind, known, [a, b]) = match op {
            Binary::Less => (Kind::Above(gap), None, sides),
            Binary::LessOrEqual => (Kind::Above(gap.negated()), None, [b, a]),
            _ => (Kind::Tie(gap.clone()), self.find(&Kind::Tie(gap.negated())), sides),
        };
        let op = if matches!(kind, Kind::Above(_)) { Binary::Less } else { Binary::Equal };
        let test = match known.or_else(|| self.find(&kind)) {
            Some(test) => test,
            None => {
                let expr = self.present(a)?.binary(op, self.present(b)?);
                self.atom(expr, kind, None)
            }
        };
        if holds { Some(test) } else { self.complement(&test) }
    }

    /// The value of `0 op gap`, where signs settle it or `gap` depends on one indicator alone.
    fn decided(&mut self, op: Binary, gap: &Ratio) -> Option<Ratio> {
        let test = |gap: f64| Ratio::number(op.value(0.0, gap) as i128);
        let range = self.range(gap);
        let is_order = matches!(op, Binary::Less | Binary::LessOrEqual);
        if !range.may_be_zero()
            || gap.is_zero()
            || is_order && op.value(0.0, range.low) == op.value(0.0, range.high)
        {
            return Some(test(range.low));
        }
        let [atom] = gap.top.atoms()[..] else { return None };
        (gap.bottom.is_empty() && self.atoms[atom].expr.range().is_indicator()).then_some(())?;
        let [off, on] = [0, 1].map(|value| {
            let gap = gap.top.substitute(atom, &Poly::number(value), &mut self.work)?;
            Some(test(super::poly::approximate(&gap.as_number()?)))
        });
        self.mix(&Poly::atom(atom).into(), &on?, &off?)
    }

    fn mix(&mut self, switch: &Ratio, on: &Ratio, off: &Ratio) -> Option<Ratio> {
        let step = self.subtract(on, off)?;
        self.add_product(off, switch, &step)
    }

    /// An `if` becomes arithmetic only when neither branch needs its protection.
    fn choice(&mut self, condition: &Expr, a: &Expr, b: &Expr) -> Option<Ratio> {
        let test = self.normal(condition)?;
        if let Some(value) = test.as_number() {
            return self.normal(if value == 0.into() { b } else { a });
        }
        match (self.normal(a), self.normal(b)) {
            (Some(on), Some(off)) if on == off => Some(on),
            (Some(on), Some(off)) if self.is_proving || is_total(a) && is_total(b) => {
                let is_indicator = condition.range().is_indicator();
                let zero = Ratio::default();
                let test = if is_indicator {
                    test
                } else {
                    self.comparison(Binary::NotEqual, &test, &zero)?
                };
                self.mix(&test, &on, &off)
            }
            _ => self.opaque(&condition.select(a, b)),
        }
    }

    /// The sum of the entries, with scalar factors taken outside.
    fn total(&mut self, vector: &Expr) -> Option<Ratio> {
        if let Some(parts) = super::zero::blocks(vector) {
            return self.normal(&parts.iter().map(Expr::total).sum());
        }
        let ratio = self.normal(vector)?;
        let mut sum = Ratio::default();
        for (scalar, entries) in self.separate(&ratio, &|atom| atom.shape().is_some())? {
            let entries = self.present(&entries)?.broadcast(vector.shape());
            let total = match entries.as_binary(Binary::Mul) {
                Some((a, b)) if b.has_parameters() && !a.has_parameters() => b.dot(a),
                _ => entries.total(),
            };
            let total = match total.op() {
                Op::Sum | Op::Dot => self.atom(total, Kind::Opaque, None),
                _ => self.normal(&total)?,
            };
            sum = self.add_product(&sum, &scalar, &total)?;
        }
        Some(sum)
    }
}

pub fn is_elementwise(expr: &Expr) -> bool {
    matches!(expr.op(), Op::Unary(_) | Op::Binary(_) | Op::If)
}

/// Whether the expression is finite for all values of its variables.
fn is_total(expr: &Expr) -> bool {
    use Unary::*;
    nodes(std::slice::from_ref(expr), |_| true).iter().all(|node| match (node.op(), node.args()) {
        (Op::Unary(f), _) => matches!(f, Neg | Abs | Sign | Sin | Cos | Atan | Tanh | Expit),
        (Op::Binary(Binary::Div), [_, b]) => !b.range().may_be_zero(),
        (Op::Binary(Binary::Pow), [_, power]) => power.is(2.0),
        _ => node.as_integral().is_none(),
    })
}
