//! Words, numbers, signs and brackets, with the rule for line breaks, and what to say when one is
//! missing.

use std::cell::Cell;
use std::sync::Arc;

use nom::branch::alt;
use nom::bytes::complete::{tag, take_till, take_till1, take_while, take_while1};
use nom::character::complete::{char, digit1, one_of, satisfy};
use nom::combinator::{cut, not, opt, recognize};
use nom::error::{ErrorKind, ParseError};
use nom::multi::{many0, many0_count};
use nom::sequence::{delimited, preceded};
use nom::{Err, IResult, Offset, Parser};

use super::tree::{Count, Name};
use crate::diagnostic::{Error, Source, Span};
use crate::limits::NESTING;

/// Characters that get pasted from a paper, and the signs they stand for.
const TYPESET: [(&str, &str); 11] = [
    ("−", "-"),
    ("–", "-"),
    ("×", "*"),
    ("·", "*"),
    ("⋅", "*"),
    ("∗", "*"),
    ("∼", "~"),
    ("÷", "/"),
    ("≤", "<="),
    ("≥", ">="),
    ("≠", "!="),
];

pub(super) type Parsed<'s, T> = IResult<&'s str, T, Fault<'s>>;

pub(super) enum Fault<'s> {
    /// This was wanted at the start of the text.
    Expected(&'s str, &'static str),
    Explained(Box<Error>),
}

impl<'s> ParseError<&'s str> for Fault<'s> {
    fn from_error_kind(text: &'s str, _: ErrorKind) -> Self {
        Self::Expected(text, "something else")
    }

    fn append(_: &'s str, _: ErrorKind, other: Self) -> Self {
        other
    }
}

pub(super) fn expected<'s, T>(text: &'s str, what: &'static str) -> Parsed<'s, T> {
    Err(Err::Error(Fault::Expected(text, what)))
}

pub(super) fn explained<'s, T>(error: Error) -> Parsed<'s, T> {
    Err(Err::Failure(Fault::Explained(Box::new(error))))
}

fn is_line_break(c: char) -> bool {
    c == '\n' || c == '\r'
}

fn continues_name(c: char) -> bool {
    let is_accent = ('\u{300}'..='\u{36f}').contains(&c);
    c.is_alphanumeric() || c == '_' || is_accent
}

/// Skips spaces and comments, and line breaks if asked.
pub(super) fn skip(text: &str, line_breaks: bool) -> &str {
    let space = take_while1(|c: char| c.is_whitespace() && (line_breaks || !is_line_break(c)));
    let comment = recognize((char('#'), take_till(is_line_break)));
    let skipped: Parsed<usize> = many0_count(alt((space, comment))).parse(text);
    skipped.map_or(text, |(rest, _)| rest)
}

pub(super) struct Reader<'s> {
    pub source: &'s Arc<Source>,
    column_names: bool,
    open_brackets: Cell<usize>,
    nesting: Cell<usize>,
    pub statements: Cell<usize>,
}

impl<'s> Reader<'s> {
    pub fn new(source: &'s Arc<Source>) -> Self {
        let (open_brackets, nesting, statements) = Default::default();
        Self { source, column_names: false, open_brackets, nesting, statements }
    }

    pub fn for_columns(source: &'s Arc<Source>) -> Self {
        Self { column_names: true, ..Self::new(source) }
    }

    /// The text from the next token on.
    pub fn ahead(&self, text: &'s str) -> &'s str {
        skip(text, self.open_brackets.get() > 0)
    }

    /// The span from the next token of `start` up to `rest`.
    pub fn span(&self, start: &'s str, rest: &'s str) -> Span {
        let offset = |text| self.source.text.as_str().offset(text);
        let end = offset(rest);
        Span { source: self.source.clone(), range: offset(self.ahead(start)).min(end)..end }
    }

    pub fn name(&self, text: &'s str) -> Parsed<'s, Name> {
        let start = self.ahead(text);
        let first = satisfy(|c| c.is_alphabetic() || c == '_');
        let others = take_while(|c| continues_name(c) || self.column_names && c == '.');
        let word: Parsed<&str> = if self.column_names && start.starts_with('`') {
            delimited(char('`'), take_till1(|c| c == '`'), char('`')).parse(start)
        } else {
            recognize((first, others)).parse(start)
        };
        let Ok((rest, word)) = word else { return expected(start, "a name") };
        Ok((rest, Name { text: word.into(), span: self.span(start, rest) }))
    }

    pub fn keyword(&self, word: &'static str) -> impl Fn(&'s str) -> Parsed<'s, ()> {
        move |text| match self.name(text) {
            Ok((rest, name)) if name.text == word => Ok((rest, ())),
            _ => expected(self.ahead(text), word),
        }
    }

    pub fn number(&self, text: &'s str) -> Parsed<'s, Count> {
        let start = self.ahead(text);
        let point = || (char('.'), not(char('.')));
        // nom 8's `digit0` misplaces the rest at the end of the text, which `recognize` relies on.
        let digits =
            alt((recognize((digit1, opt((point(), opt(digit1))))), recognize((point(), digit1))));
        let exponent = (one_of("eE"), opt(one_of("+-")), digit1);
        let literal: Parsed<&str> = recognize((digits, opt(exponent))).parse(start);
        let Ok((rest, literal)) = literal else { return expected(start, "a number") };
        let span = self.span(start, rest);
        match literal.parse::<f64>() {
            Ok(value) if value.is_finite() => Ok((rest, Count { value, span })),
            _ => explained(Error::input("this number is too large").at(&span)),
        }
    }

    /// A sign after which the line may not break.
    pub fn sign(&self, sign: &'static str) -> impl Fn(&'s str) -> Parsed<'s, ()> {
        move |text| {
            let start = self.ahead(text);
            let typeset = TYPESET.iter().filter(|pair| pair.1 == sign).map(|pair| pair.0);
            let is_start_of_longer = sign.len() == 1
                && ["==", "<=", ">=", "**"].iter().any(|longer| start.starts_with(longer));
            for spelling in typeset.chain([sign]).filter(|_| !is_start_of_longer) {
                if let Ok((rest, _)) = tag::<_, _, Fault>(spelling)(start) {
                    return Ok((rest, ()));
                }
            }
            expected(start, sign)
        }
    }

    /// A sign after which the statement goes on, on this line or the next.
    pub fn operator(&self, sign: &'static str) -> impl Fn(&'s str) -> Parsed<'s, ()> {
        move |text| self.sign(sign)(text).map(|(rest, ())| (skip(rest, true), ()))
    }

    /// One or more items with commas between them.
    pub fn commas<T>(
        &self,
        text: &'s str,
        item: impl Fn(&'s str) -> Parsed<'s, T>,
    ) -> Parsed<'s, Vec<T>> {
        let (rest, first) = item(text)?;
        let (rest, mut items) = many0(preceded(self.operator(","), cut(&item))).parse(rest)?;
        items.insert(0, first);
        Ok((rest, items))
    }

    /// Runs `inner` one level deeper.
    pub fn nested<T>(
        &self,
        text: &'s str,
        inner: impl FnOnce(&'s str) -> Parsed<'s, T>,
    ) -> Parsed<'s, T> {
        let level = self.nesting.get();
        if level >= NESTING {
            let error = Error::input(format!("this is nested more than {NESTING} deep"));
            return explained(error.at(&self.next_token(text)).help("name its parts with `let`"));
        }
        self.nesting.set(level + 1);
        let result = stacker::maybe_grow(64 << 10, 1 << 20, || inner(text));
        self.nesting.set(level);
        result
    }

    /// `inner` between two brackets. Once the first is seen, the rest must follow.
    pub fn bracketed<T>(
        &self,
        [open, close]: [&'static str; 2],
        inner: impl Fn(&'s str) -> Parsed<'s, T>,
    ) -> impl Fn(&'s str) -> Parsed<'s, T> {
        move |text| {
            let (inside, ()) = self.sign(open)(text)?;
            let opening = self.span(text, inside);
            self.open_brackets.update(|count| count + 1);
            let result =
                self.nested(inside, |t| cut(&inner).parse(t)).and_then(|(rest, value)| match self
                    .sign(close)(
                    rest
                ) {
                    Ok((rest, ())) => Ok((rest, value)),
                    Err(failure) => explained(
                        self.error(failure).label(&opening, format!("this `{open}` is still open")),
                    ),
                });
            self.open_brackets.update(|count| count - 1);
            result
        }
    }

    /// Line breaks, with any blank lines after them.
    pub fn line_break(&self, text: &'s str) -> Parsed<'s, ()> {
        let start = skip(text, false);
        if start.starts_with(is_line_break) {
            Ok((skip(start, true), ()))
        } else {
            expected(start, "the end of the line")
        }
    }

    pub fn end(&self, text: &'s str) -> Parsed<'s, ()> {
        let rest = skip(text, true);
        if rest.is_empty() { Ok((rest, ())) } else { expected(rest, "the end of the line") }
    }

    pub fn next_token(&self, text: &'s str) -> Span {
        let start = self.ahead(text);
        let word = self.name(start).map(|(rest, _)| rest);
        let number = self.number(start).map(|(rest, _)| rest);
        let double = ["**", "==", "<=", ">=", "!=", "&&", "||", ".."]
            .iter()
            .find_map(|sign| start.strip_prefix(sign));
        let length = start.chars().next().filter(|&c| !is_line_break(c)).map_or(0, char::len_utf8);
        self.span(start, word.or(number).ok().or(double).unwrap_or(&start[length..]))
    }

    pub fn error(&self, failure: Err<Fault<'s>>) -> Error {
        let (text, wanted) = match failure {
            Err::Error(fault) | Err::Failure(fault) => match fault {
                Fault::Expected(text, wanted) => (text, wanted),
                Fault::Explained(error) => return *error,
            },
            Err::Incomplete(_) => return Error::input("the text ends too early"),
        };
        let mut token = self.next_token(text);
        let found = match token.text() {
            "" if skip(text, true).is_empty() => {
                let end = self.source.text.trim_end().len();
                token.range = end..end;
                "the end of the text".into()
            }
            "" => "the end of the line".into(),
            token => format!("`{}`", token.escape_debug()),
        };
        let wanted = if wanted.contains(' ') { wanted.into() } else { format!("`{wanted}`") };
        let error = Error::input(format!("expected {wanted}, found {found}")).at(&token);
        match repair(token.text(), &wanted) {
            Some(repair) => error.help(repair),
            None => error,
        }
    }
}

/// The likely repair when `found` stands where `wanted` should.
fn repair(found: &str, wanted: &str) -> Option<&'static str> {
    let after_expression = matches!(wanted, "the end of the line" | "`)`" | "`]`");
    let starts_operand = found.starts_with(|c| continues_name(c) || c == '(');
    Some(match found {
        "**" => "write a power with `^`",
        "=" if after_expression => "compare with `==`",
        "==" | "~" if wanted == "`=`" => "write a single `=`",
        "<" | ">" | "<=" | ">=" if after_expression => {
            "comparisons do not chain: write `(a < b) * (b < c)`"
        }
        "&" | "&&" | "and" => "multiply conditions to require both: `(a < b) * (c < d)`",
        "||" => "use `max(a < b, c < d)` to require either condition",
        "\u{fffd}" => "save the file as UTF-8",
        ";" => "put each statement on a line of its own",
        "%" | "/" if wanted == "a statement" => "comments start with `#`",
        "+" | "-" | "*" if wanted == "a statement" => {
            "to continue a statement, end the line before with the operator"
        }
        "in" | "when" => "an item takes a size, a value, a set and a condition, in that order",
        _ if after_expression && starts_operand => {
            "an operator such as `*`, or a `,`, may be missing before this"
        }
        _ => return None,
    })
}
