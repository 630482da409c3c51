//! Expressions, from the loosest operator to the tightest.

use nom::combinator::{cut, opt};
use nom::multi::many0;
use nom::{Err, Parser};

use super::token::{Parsed, Reader, expected};
use super::tree::{Count, Operator, Term, TermKind};

pub(super) const ROUND: [&str; 2] = ["(", ")"];
pub(super) const SQUARE: [&str; 2] = ["[", "]"];

const COMPARISONS: &[(&str, Operator)] = &[
    ("<=", Operator::LessOrEqual),
    (">=", Operator::GreaterOrEqual),
    ("==", Operator::Equal),
    ("!=", Operator::NotEqual),
    ("<", Operator::Less),
    (">", Operator::Greater),
];

type Rule<'s> = fn(&Reader<'s>, &'s str) -> Parsed<'s, Term>;

impl<'s> Reader<'s> {
    pub fn expression(&self, text: &'s str) -> Parsed<'s, Term> {
        let (rest, left) = self.sum(text)?;
        let (rest, right) = opt(|t| self.link(t, COMPARISONS, Self::sum)).parse(rest)?;
        Ok((rest, chain(left, right.into_iter().collect())))
    }

    pub fn list(&self, text: &'s str) -> Parsed<'s, Vec<Term>> {
        self.commas(text, |t| self.expression(t))
    }

    pub fn arguments(&self, text: &'s str) -> Parsed<'s, Vec<Term>> {
        let list = |t| if self.sign(")")(t).is_ok() { Ok((t, vec![])) } else { self.list(t) };
        self.bracketed(ROUND, list)(text)
    }

    pub fn position(&self, text: &'s str) -> Parsed<'s, Count> {
        self.bracketed(SQUARE, |t| self.number(t))(text)
    }

    pub fn sum(&self, text: &'s str) -> Parsed<'s, Term> {
        self.repeated(text, &[("+", Operator::Add), ("-", Operator::Subtract)], Self::product)
    }

    fn product(&self, text: &'s str) -> Parsed<'s, Term> {
        self.repeated(text, &[("*", Operator::Multiply), ("/", Operator::Divide)], Self::signed)
    }

    fn repeated(
        &self,
        text: &'s str,
        signs: &[(&'static str, Operator)],
        operand: Rule<'s>,
    ) -> Parsed<'s, Term> {
        let (rest, first) = operand(self, text)?;
        let (rest, links) = many0(|t| self.link(t, signs, operand)).parse(rest)?;
        Ok((rest, chain(first, links)))
    }

    /// An operator and the operand that must follow it.
    fn link(
        &self,
        text: &'s str,
        signs: &[(&'static str, Operator)],
        operand: Rule<'s>,
    ) -> Parsed<'s, (Operator, Term)> {
        for &(sign, operator) in signs {
            if let Ok((rest, ())) = self.operator(sign)(text) {
                return cut(|t| operand(self, t)).map(|term| (operator, term)).parse(rest);
            }
        }
        expected(text, "an operator")
    }

    fn signed(&self, text: &'s str) -> Parsed<'s, Term> {
        let deeper: Rule = |reader, text| reader.nested(text, |t| reader.signed(t));
        let signs = [("-", Operator::Subtract), ("+", Operator::Add)];
        match opt(|t| self.link(t, &signs, deeper)).parse(text)? {
            (rest, Some((Operator::Add, term))) => Ok((rest, term)),
            (rest, Some((_, term))) => self.term(text, rest, TermKind::Negative(Box::new(term))),
            (_, None) => {
                let (rest, base) = self.indexed(text)?;
                let (rest, power) =
                    opt(|t| self.link(t, &[("^", Operator::Power)], deeper)).parse(rest)?;
                Ok((rest, chain(base, power.into_iter().collect())))
            }
        }
    }

    fn indexed(&self, text: &'s str) -> Parsed<'s, Term> {
        let (rest, atom) = self.atom(text)?;
        match opt(|t| self.position(t)).parse(rest)? {
            (rest, Some(position)) => {
                self.term(text, rest, TermKind::Index(Box::new(atom), position))
            }
            (rest, None) => Ok((rest, atom)),
        }
    }

    fn atom(&self, text: &'s str) -> Parsed<'s, Term> {
        if let Ok((rest, name)) = self.name(text) {
            return match opt(|t| self.arguments(t)).parse(rest)? {
                (rest, Some(arguments)) => self.term(text, rest, TermKind::Call(name, arguments)),
                (rest, None) => self.term(text, rest, TermKind::Name(name.text)),
            };
        }
        let number = (|t| self.number(t)).map(|number| TermKind::Number(number.value));
        let group = self.bracketed(ROUND, |t| self.expression(t)).map(|term| term.kind);
        let vector = self.bracketed(SQUARE, |t| self.list(t)).map(TermKind::Vector);
        match number.or(group).or(vector).parse(text) {
            Ok((rest, kind)) => self.term(text, rest, kind),
            Err(Err::Error(_)) => expected(self.ahead(text), "an expression"),
            Err(failure) => Err(failure),
        }
    }

    fn term(&self, start: &'s str, rest: &'s str, kind: TermKind) -> Parsed<'s, Term> {
        Ok((rest, Term { kind, span: self.span(start, rest) }))
    }
}

fn chain(first: Term, links: Vec<(Operator, Term)>) -> Term {
    match links.last() {
        Some((_, last)) => {
            Term { span: first.span.to(&last.span), kind: TermKind::Chain(Box::new(first), links) }
        }
        None => first,
    }
}
