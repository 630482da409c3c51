//! Statements, declarations and `truth` blocks.

use nom::Parser;
use nom::branch::alt;
use nom::combinator::{cut, opt};
use nom::multi::many0;
use nom::sequence::{preceded, separated_pair};

use super::expression::{ROUND, SQUARE};
use super::token::{Parsed, Reader, expected, explained, skip};
use super::tree::{
    Assignment, Entry, Form, Item, Keyword, Law, Name, SetPiece, Statement, StatementKind, Term,
};
use crate::diagnostic::Error;
use crate::limits::STATEMENTS;

const DECLARATIONS: [(&str, Keyword); 5] = [
    ("observe", Keyword::Observe),
    ("latent", Keyword::Latent),
    ("target", Keyword::Target),
    ("nuisance", Keyword::Nuisance),
    ("known", Keyword::Known),
];

const OTHER_KEYWORDS: [&str; 8] =
    ["let", "logdensity", "hazard", "E", "minimize", "equation", "report", "truth"];

impl<'s> Reader<'s> {
    pub fn model(&self, text: &'s str) -> Parsed<'s, Vec<Statement>> {
        self.lines(text, str::is_empty, |t| self.statement(t))
    }

    /// Items on lines of their own, up to where `is_end` holds.
    fn lines<T>(
        &self,
        text: &'s str,
        is_end: fn(&str) -> bool,
        item: impl Fn(&'s str) -> Parsed<'s, T>,
    ) -> Parsed<'s, Vec<T>> {
        let (mut text, mut items) = (skip(text, true), vec![]);
        while !is_end(text) {
            if self.statements.replace(self.statements.get() + 1) >= STATEMENTS {
                let error =
                    Error::input(format!("the model has more than {STATEMENTS} statements"));
                return explained(error.at(&self.next_token(text)));
            }
            let (rest, next) = item(text)?;
            items.push(next);
            let rest = skip(rest, false);
            text = if is_end(rest) { rest } else { self.line_break(rest)?.0 };
        }
        Ok((text, items))
    }

    fn statement(&self, text: &'s str) -> Parsed<'s, Statement> {
        let (rest, kind) = match opt(|t| self.law(t)).parse(text)? {
            (rest, Some(law)) => (rest, StatementKind::Law(law)),
            _ => match self.name(text) {
                Ok((rest, word)) => self.after_keyword(rest, &word)?,
                Err(_) => return expected(text, "a statement"),
            },
        };
        Ok((rest, Statement { kind, span: self.span(text, rest) }))
    }

    fn after_keyword(&self, text: &'s str, word: &Name) -> Parsed<'s, StatementKind> {
        let name = |t| self.name(t);
        let value = |t| self.value(t);
        if let Some(&(_, keyword)) = DECLARATIONS.iter().find(|pair| pair.0 == word.text) {
            let (rest, items) = self.commas(text, |t| self.item(t))?;
            return Ok((rest, StatementKind::Declare(keyword, items)));
        }
        match word.text.as_str() {
            "let" => (name, opt(|t| self.parameters(t)), value)
                .map(|(name, parameters, body)| StatementKind::Let {
                    name,
                    parameters: parameters.unwrap_or_default(),
                    body,
                })
                .parse(text),
            "logdensity" => {
                let head = |t| (|t| self.commas(t, name), |t| self.given(t)).parse(t);
                (self.bracketed(ROUND, head), value)
                    .map(|((variables, given), body)| StatementKind::LogDensity {
                        variables,
                        given,
                        body,
                    })
                    .parse(text)
            }
            "hazard" => {
                let head = |t| (name, self.operator(","), name, |t| self.given(t)).parse(t);
                (self.bracketed(ROUND, head), opt(preceded(self.keyword("from"), cut(name))), value)
                    .map(|((time, (), event, given), entry, body)| StatementKind::Hazard {
                        time,
                        event,
                        given,
                        entry,
                        body,
                    })
                    .parse(text)
            }
            "E" => {
                let inside = |t| (|t| self.expression(t), |t| self.given(t)).parse(t);
                (self.bracketed(SQUARE, inside), value)
                    .map(|((body, given), equals)| StatementKind::Moment { body, given, equals })
                    .parse(text)
            }
            "minimize" => {
                preceded(self.keyword("E"), self.bracketed(SQUARE, |t| self.expression(t)))
                    .map(StatementKind::Minimize)
                    .parse(text)
            }
            "equation" => (name, value).map(|(n, v)| StatementKind::Equation(n, v)).parse(text),
            "report" => (name, value).map(|(n, v)| StatementKind::Report(n, v)).parse(text),
            "truth" => self.truth(text),
            _ => explained(self.unknown_statement(text, word)),
        }
    }

    fn unknown_statement(&self, rest: &'s str, word: &Name) -> Error {
        let error =
            Error::input(format!("`{}` does not start a statement", word.text)).at(&word.span);
        if self.sign("=")(rest).is_ok() {
            return error.help(format!("to name an expression, write `let {} = ...`", word.text));
        }
        let keywords = DECLARATIONS.iter().map(|pair| pair.0).chain(OTHER_KEYWORDS);
        let all = keywords.clone().collect::<Vec<_>>().join(", ");
        error
            .suggest(&word.text, keywords)
            .help(format!("a statement is `name ~ ...`, or starts with one of: {all}"))
    }

    fn value(&self, text: &'s str) -> Parsed<'s, Term> {
        preceded(self.operator("="), cut(|t| self.expression(t))).parse(text)
    }

    fn parameters(&self, text: &'s str) -> Parsed<'s, Vec<Name>> {
        self.bracketed(ROUND, |t| self.commas(t, |t| self.name(t)))(text)
    }

    fn given(&self, text: &'s str) -> Parsed<'s, Vec<Name>> {
        let names = cut(|t| self.commas(t, |t| self.name(t)));
        opt(preceded(self.operator("|"), names)).map(Option::unwrap_or_default).parse(text)
    }

    fn law(&self, text: &'s str) -> Parsed<'s, Law> {
        // `E[...]` starts like an entry of a vector, so nothing is certain until the `~`.
        let index = opt((self.sign("["), |t| self.number(t), self.sign("]")));
        let (rest, (name, index, ())) =
            (|t| self.name(t), index, self.operator("~")).parse(text)?;
        let (rest, (distribution, arguments)) =
            cut((|t| self.name(t), |t| self.arguments(t))).parse(rest)?;
        let index = index.map(|((), index, ())| index);
        Ok((rest, Law { name, index, distribution, arguments, span: self.span(text, rest) }))
    }

    fn item(&self, text: &'s str) -> Parsed<'s, Item> {
        let (rest, name) = self.name(text)?;
        let density = cut((opt(self.keyword("symmetric")), self.keyword("density")));
        if let (rest, Some((symmetric, ()))) = opt(preceded(self.sign(":"), density)).parse(rest)? {
            let form = Form::Density { symmetric: symmetric.is_some() };
            return Ok((rest, Item { name, form, value: None, set: None, when: None }));
        }
        let size = |t| match self.name(t) {
            Ok((rest, name)) => Ok((rest, Form::NamedSize(name))),
            Err(_) => (|t| self.number(t)).map(Form::FixedSize).parse(t),
        };
        let form =
            alt((self.bracketed(SQUARE, size), (|t| self.parameters(t)).map(Form::Function)));
        let set = |t| self.set(t).map(|(rest, pieces)| (rest, (pieces, self.span(t, rest))));
        let (rest, (form, value, set, when)) = (
            opt(form),
            opt(|t| self.value(t)),
            opt(preceded(self.keyword("in"), cut(set))),
            opt(preceded(self.keyword("when"), cut(|t| self.expression(t)))),
        )
            .parse(rest)?;
        Ok((rest, Item { name, form: form.unwrap_or(Form::Scalar), value, set, when }))
    }

    pub fn set(&self, text: &'s str) -> Parsed<'s, Vec<SetPiece>> {
        let (rest, first) = self.piece(text)?;
        let next = preceded(self.keyword("or"), cut(|t| self.piece(skip(t, true))));
        let (rest, mut pieces) = many0(next).parse(rest)?;
        pieces.insert(0, first);
        Ok((rest, pieces))
    }

    fn piece(&self, text: &'s str) -> Parsed<'s, SetPiece> {
        if let (rest, Some(points)) =
            opt(self.bracketed(["{", "}"], |t| self.list(t))).parse(text)?
        {
            return Ok((rest, SetPiece::Points(points)));
        }
        let end = |t| self.expression(t);
        let ends = |t| (end, opt(preceded(self.operator(","), cut(end)))).parse(t);
        if let (rest, Some((low, Some(high)))) = opt(self.bracketed(ROUND, ends)).parse(text)? {
            return Ok((rest, SetPiece::Interval(low, high)));
        }
        match separated_pair(|t| self.sum(t), self.operator(".."), cut(|t| self.sum(t))).parse(text)
        {
            Ok((rest, (low, high))) => Ok((rest, SetPiece::Integers(low, high))),
            Err(nom::Err::Error(_)) => {
                explained(Error::input("expected a set").at(&self.next_token(text)).help(
                    "a set is an interval `(0, 1)`, points `{0, 1}`, integers `0..inf`, or a union \
                     such as `{0} or (0, inf)`",
                ))
            }
            Err(failure) => Err(failure),
        }
    }

    fn truth(&self, text: &'s str) -> Parsed<'s, StatementKind> {
        let (rest, (name, ())) = (opt(|t| self.name(t)), self.sign("{")).parse(text)?;
        let is_end = |text: &str| text.is_empty() || text.starts_with('}');
        let (rest, entries) = self.lines(rest, is_end, |t| self.entry(t))?;
        Ok((self.sign("}")(rest)?.0, StatementKind::Truth(name, entries)))
    }

    pub fn entry(&self, text: &'s str) -> Parsed<'s, Entry> {
        if let (rest, Some(law)) = opt(|t| self.law(t)).parse(text)? {
            return Ok((rest, Entry::Law(law)));
        }
        let (rest, (name, index)) = (|t| self.name(t), opt(|t| self.position(t))).parse(text)?;
        let (rest, parameters) = match index {
            None => opt(|t| self.parameters(t)).map(Option::unwrap_or_default).parse(rest)?,
            Some(_) => (rest, vec![]),
        };
        let (rest, value) = self.value(rest)?;
        Ok((rest, Entry::Value(Assignment { name, index, parameters, value })))
    }
}
