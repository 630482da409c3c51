//! Text in, a tree with spans out. `grammar/score.ebnf` is the authority on what is accepted.

mod expression;
#[cfg(test)]
mod grammar_tests;
mod statement;
mod token;
pub mod tree;

use std::sync::Arc;

use crate::diagnostic::{Error, Result, Source};
use crate::limits::MODEL_BYTES;
use token::{Parsed, Reader};
use tree::{Entry, Statement, Term};

pub fn parse_model(source: &Arc<Source>) -> Result<Vec<Statement>> {
    parse(Reader::new(source), |reader, text| reader.model(text))
}

/// The value of an option such as `--set`: `a=1, b[2]=0.5, g(x)=x^2`.
pub fn parse_assignments(source: &Arc<Source>) -> Result<Vec<Entry>> {
    parse(Reader::for_columns(source), |reader, text| reader.commas(text, |t| reader.entry(t)))
}

/// One expression over columns, whose names may hold dots, or anything between backquotes.
pub fn parse_column_expression(source: &Arc<Source>) -> Result<Term> {
    parse(Reader::for_columns(source), |reader, text| reader.expression(text))
}

fn parse<'s, T>(
    reader: Reader<'s>,
    rule: impl Fn(&Reader<'s>, &'s str) -> Parsed<'s, T>,
) -> Result<T> {
    let Source { name, text } = &**reader.source;
    if text.len() > MODEL_BYTES {
        return Err(Error::input(format!(
            "{name} is longer than the limit of {MODEL_BYTES} bytes"
        )));
    }
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let whole = rule(&reader, text).and_then(|(rest, tree)| Ok((reader.end(rest)?, tree)));
    whole.map(|(_, tree)| tree).map_err(|failure| reader.error(failure))
}

/// A set on its own, such as `0..n`.
pub fn parse_set(source: &Arc<Source>) -> Result<Vec<tree::SetPiece>> {
    parse(Reader::new(source), |reader, text| reader.set(text))
}
