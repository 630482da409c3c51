//! The facts that a template reads, and their text as constants of a language.

use super::language::{Syntax, fill};
use super::system::System;

/// A record or list longer than this takes a line for each item.
const LONGEST: usize = 80;

#[derive(Clone)]
pub enum Value {
    Count(usize),
    Number(f64),
    Truth(bool),
    Text(String),
    /// A position in a list, counted as the language does.
    Index(usize),
    MaybeIndex(Option<usize>),
    Function(String),
    MaybeFunction(Option<String>),
    MaybeConstant(Option<String>),
    /// The type of the items, and the items.
    List(&'static str, Vec<Value>),
    Record(&'static str, Vec<(&'static str, Value)>),
}

impl Value {
    pub fn list<T>(
        kind: &'static str,
        items: impl IntoIterator<Item = T>,
        value: impl FnMut(T) -> Self,
    ) -> Self {
        Self::List(kind, items.into_iter().map(value).collect())
    }

    pub fn reference(system: &Option<System>) -> Self {
        Self::MaybeConstant(system.as_ref().map(|system| system.name.to_uppercase()))
    }

    /// The definition of a constant that holds this record.
    pub fn define(&self, name: &str, syntax: &Syntax) -> String {
        let kind = if let Self::Record(kind, _) = self { kind } else { "" };
        fill(syntax.tables.constant, &[name, kind, &self.text(syntax)]) + "\n\n"
    }

    fn text(&self, syntax: &Syntax) -> String {
        let tables = &syntax.tables;
        let lay_out = |pattern: &str, items: Vec<String>, rest: &[&str]| {
            let mut text = items.join(", ");
            if text.len() <= LONGEST && !text.contains('\n') {
                return fill(pattern, &[&[&text[..]], rest].concat());
            }
            let new_line = format!("\n{}", syntax.indent);
            text = format!("{new_line}{}\n", items.join(",\n").replace('\n', &new_line));
            fill(&pattern.replace(" $0 ", "$0"), &[&[&text[..]], rest].concat())
        };
        match self {
            Self::Count(count) => count.to_string(),
            Self::Number(value) => syntax.number(*value),
            Self::Truth(truth) => syntax.truth[usize::from(*truth)].into(),
            Self::Text(text) => quoted(text, syntax),
            Self::Index(index) => (index + syntax.first_index).to_string(),
            Self::MaybeIndex(Some(at)) => fill(tables.some, &[&Self::Index(*at).text(syntax)]),
            Self::MaybeIndex(None) => tables.no_index.into(),
            Self::Function(name) => name.clone(),
            Self::MaybeFunction(Some(name)) => fill(tables.some, &[name]),
            Self::MaybeConstant(Some(name)) => fill(tables.reference, &[name]),
            Self::MaybeFunction(None) | Self::MaybeConstant(None) => tables.nothing.into(),
            Self::List(_, items) if items.is_empty() => tables.empty.into(),
            Self::List(kind, items) => {
                let texts = items.iter().map(|item| item.text(syntax)).collect();
                lay_out(tables.list, texts, &[&items.len().to_string(), kind])
            }
            Self::Record(kind, fields) => {
                let field =
                    |(name, value): &(&str, Self)| fill(tables.field, &[name, &value.text(syntax)]);
                lay_out(tables.record, fields.iter().map(field).collect(), &[kind])
            }
        }
    }
}

/// Only names and calls of the model are quoted, and they hold no double quotes or backslashes.
fn quoted(name: &str, syntax: &Syntax) -> String {
    let character = |c: char| match syntax.tables.character {
        Some(pattern) if !c.is_ascii() => fill(pattern, &[&format!("{:08x}", u32::from(c))]),
        _ => c.to_string(),
    };
    format!("\"{}\"", name.chars().map(character).collect::<String>())
}
