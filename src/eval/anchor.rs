//! Substitutes `anchor + offset` for a variable in the graph, so that `x - m` is computed as
//! `(anchor - m) + offset` and `log(1 - x)` from the log of the offset.

use crate::expr::{Binary, Expr, Map, Op, PieceKind, Range, Real, Set, Unary, Uses, deep};

/// A variable and the three columns of [`Points`](crate::integrate::Points) that stand for it.
#[derive(Clone, Debug)]
pub struct Anchored {
    pub variable: Expr,
    /// The anchor, the offset and the log of the offset's size.
    pub columns: [Expr; 3],
    /// The finite, constant ends of its intervals.
    ends: Vec<f64>,
    has_offsets: bool,
}

impl Anchored {
    pub fn new(variable: &Expr, set: &Set) -> Self {
        let intervals = set.0.iter().filter(|piece| piece.kind == PieceKind::Interval);
        let ends = intervals.flat_map(|piece| [piece.low.value(), piece.high.value()]).flatten();
        Self {
            variable: variable.clone(),
            columns: ["anchor", "offset", "log_offset"]
                .map(|part| Expr::local(part, variable.digest(), Range::REAL)),
            ends: ends.filter(|end| end.is_finite()).collect(),
            has_offsets: set.0.iter().any(|piece| piece.kind != PieceKind::Point),
        }
    }
}

/// `exprs` in terms of the columns of `variables`.
pub fn anchor(exprs: &[Expr], variables: &[Anchored]) -> Vec<Expr> {
    let mut anchorer = Anchorer {
        variables,
        uses: Uses::any_of(variables.iter().map(|v| &v.variable)),
        done: Map::default(),
    };
    exprs.iter().map(|expr| anchorer.split(expr).value()).collect()
}

/// `base + small`, where `small` holds the offset of the latest variable. An earlier one's offset
/// need not be small beside it, so it joins the base.
#[derive(Clone)]
struct Pair {
    base: Expr,
    small: Expr,
    /// The position of that variable.
    owner: Option<usize>,
}

impl Pair {
    fn whole(base: Expr) -> Self {
        Self { base, small: 0.0.into(), owner: None }
    }

    fn value(&self) -> Expr {
        &self.base + &self.small
    }
}

struct Anchorer<'a> {
    variables: &'a [Anchored],
    uses: Uses,
    done: Map<Pair>,
}

impl Anchorer<'_> {
    fn split(&mut self, expr: &Expr) -> Pair {
        if !self.uses.test(expr) {
            return Pair::whole(expr.clone());
        } else if let Some(done) = self.done.get(expr) {
            return done.clone();
        }
        let pair = deep(|| self.affine(expr).unwrap_or_else(|| Pair::whole(self.other(expr))));
        self.done.insert(expr.clone(), pair.clone());
        pair
    }

    fn affine(&mut self, expr: &Expr) -> Option<Pair> {
        if let Some(position) = self.variables.iter().position(|own| own.variable == *expr) {
            let own = &self.variables[position];
            let [base, small, _] = own.columns.clone();
            return Some(if own.has_offsets {
                Pair { base, small, owner: Some(position) }
            } else {
                Pair::whole(base)
            });
        }
        let each = |pair: Pair, f: &dyn Fn(&Expr) -> Expr| Pair {
            base: f(&pair.base),
            small: f(&pair.small),
            ..pair
        };
        Some(match (expr.op(), expr.args()) {
            (Op::Unary(Unary::Neg), [a]) => each(self.split(a), &|x| -x),
            // `1 - x^2` vanishes at an end too.
            (Op::Binary(Binary::Sub), [one, square])
                if one.is(1.0) && square.as_binary(Binary::Pow).is_some_and(|p| p.1.is(2.0)) =>
            {
                let root = &square.args()[0];
                Pair::whole(self.split(&(one - root)).value() * self.split(&(one + root)).value())
            }
            (Op::Binary(op @ (Binary::Add | Binary::Sub)), [a, b]) => {
                let (a, b) = (self.split(a), self.split(b));
                let owner = a.owner.max(b.owner);
                let [a, b] = [a, b]
                    .map(|pair| if pair.owner == owner { pair } else { Pair::whole(pair.value()) });
                Pair {
                    base: a.base.binary(*op, b.base),
                    small: a.small.binary(*op, b.small),
                    owner,
                }
            }
            (Op::Binary(op @ (Binary::Mul | Binary::Div)), [a, b]) if !self.uses.test(b) => {
                each(self.split(a), &|x| x.binary(*op, b))
            }
            (Op::Binary(Binary::Mul), [a, b]) if !self.uses.test(a) => {
                each(self.split(b), &|x| a * x)
            }
            _ => return None,
        })
    }

    fn other(&mut self, expr: &Expr) -> Expr {
        let plain = expr.with_args(expr.args().iter().map(|arg| self.split(arg).value()).collect());
        match (expr.op(), expr.args()) {
            (Op::Unary(Unary::Log), [x]) => self.near_end(x, plain, |log| log),
            (Op::Unary(Unary::Log1p), [x]) if x.range().low < 0.0 => {
                let sum = Expr::from(1.0) + x;
                let plain = self.split(&sum).value().log();
                self.near_end(&sum, plain, |log| log)
            }
            (Op::Binary(Binary::Pow), [x, power]) if !power.range().whole => {
                let power = self.split(power).value();
                self.near_end(x, plain, |log| (&power * log).exp())
            }
            // A node a hair's breadth from a jump must still fall on its own side.
            (Op::Binary(op), [a, b])
                if op.is_comparison() && !(a.range().whole && b.range().whole) =>
            {
                let gap = self.split(&(b - a));
                if gap.small.is(0.0) { plain } else { Expr::from(0.0).binary(*op, gap.value()) }
            }
            _ => plain,
        }
    }

    /// `from_log(log(x))` where `x` is a multiple of the distance to an end, and `plain` elsewhere.
    fn near_end(&mut self, x: &Expr, plain: Expr, from_log: impl Fn(Expr) -> Expr) -> Expr {
        for own in self.variables {
            let vanishes = |end: &&f64| x.replace(&own.variable, **end).is(0.0);
            if let Some(&end) =
                own.ends.iter().find(vanishes).filter(|_| x.degree(&own.variable) == Some(1))
            {
                let slope = self.split(&x.derivative(&own.variable)).value();
                let log = slope.apply(Unary::Abs).log() + &own.columns[2];
                // Where `x` is negative the plain form says so, with a NaN.
                let is_near = own.columns[0].equals(end)
                    * Expr::from(0.0).binary(Binary::LessOrEqual, self.split(x).value());
                return is_near.select(from_log(log), plain);
            }
        }
        plain
    }
}
