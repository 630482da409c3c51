//! Errors as data: what went wrong, where in the user's text, and how to repair it.

use std::ops::Range;
use std::sync::Arc;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

/// The result of anything that can be refused.
pub type Result<T> = std::result::Result<T, Error>;

/// A named piece of the user's text: a model file, or the value of an option.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Arc<Self> {
        Arc::new(Self { name: name.into(), text: text.into() })
    }
}

/// A range of bytes in a [`Source`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Span {
    pub source: Arc<Source>,
    pub range: Range<usize>,
}

impl Span {
    pub fn text(&self) -> &str {
        &self.source.text[self.range.clone()]
    }

    /// From the start of this span to the end of `last`.
    pub fn to(&self, last: &Self) -> Self {
        Self { source: self.source.clone(), range: self.range.start..last.range.end }
    }
}

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The options, the model or the data is wrong.
    Input,
    /// The mathematics refuses: not identified, not regular, not integrable, no root.
    Refusal,
}

/// Why there is no result. `Display` gives the cause alone, and [`Error::render`] adds the source
/// lines and the repair.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    message: String,
    labels: Vec<(Span, String)>,
    help: Vec<String>,
    /// The parameters that run off to infinity, if that is the cause.
    pub(crate) runaways: Box<[String]>,
}

impl Error {
    pub(crate) fn input(message: impl Into<String>) -> Self {
        let (labels, help, runaways) = Default::default();
        Self { kind: ErrorKind::Input, message: message.into(), labels, help, runaways }
    }

    pub(crate) fn refusal(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Refusal, ..Self::input(message) }
    }

    /// Points at the user's text. The first place is the main one.
    pub(crate) fn at(self, span: &Span) -> Self {
        self.label(span, "")
    }

    pub(crate) fn label(mut self, span: &Span, text: impl Into<String>) -> Self {
        self.labels.push((span.clone(), text.into()));
        self
    }

    pub(crate) fn help(mut self, text: impl Into<String>) -> Self {
        self.help.push(text.into());
        self
    }

    /// Adds "did you mean ...?" if one of `candidates` is close to `name`.
    pub(crate) fn suggest<'a>(
        self,
        name: &str,
        candidates: impl IntoIterator<Item = &'a str>,
    ) -> Self {
        let lower = name.to_lowercase();
        let length = lower.chars().count();
        let allowed = length.div_ceil(3).min(length.saturating_sub(1)).min(3);
        let nearest = candidates
            .into_iter()
            .filter(|candidate| candidate.chars().count().abs_diff(length) <= allowed)
            .take_while(|_| length <= 200)
            .map(|candidate| (strsim::osa_distance(&lower, &candidate.to_lowercase()), candidate))
            .min();
        match nearest {
            Some((distance, candidate)) if distance <= allowed => {
                self.help(format!("did you mean `{candidate}`?"))
            }
            _ => self,
        }
    }

    /// Whether the input is wrong or the mathematics refuses.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The whole diagnostic, with source lines, carets and repairs.
    pub fn render(&self, colour: bool) -> String {
        let mut group = Group::with_title(Level::ERROR.primary_title(&self.message));
        let mut kind = AnnotationKind::Primary;
        for labels in self.labels.chunk_by(|a, b| Arc::ptr_eq(&a.0.source, &b.0.source)) {
            let source = &labels[0].0.source;
            let mut snippet = Snippet::source(&source.text).path(&source.name);
            for (span, text) in labels {
                let text = Some(text.as_str()).filter(|text| !text.is_empty());
                snippet = snippet.annotation(kind.span(span.range.clone()).label(text));
                kind = AnnotationKind::Context;
            }
            group = group.element(snippet);
        }
        group = group.elements(self.help.iter().map(|text| Level::HELP.message(text)));
        let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
        renderer.render(&[group])
    }
}

/// "`a`", "`a` and `b`", "`a`, `b` and `c`", cut short when the list is long.
pub(crate) fn name_list<T: AsRef<str>>(names: impl IntoIterator<Item = T>) -> String {
    const SHOWN: usize = 12;
    let mut items: Vec<String> = names.into_iter().map(|n| format!("`{}`", n.as_ref())).collect();
    if items.len() > SHOWN + 1 {
        let rest = items.len() - SHOWN;
        items.truncate(SHOWN);
        items.push(format!("{rest} more"));
    }
    match items.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => items.concat(),
    }
}

/// A number for a reader: six significant digits, without trailing zeros.
pub(crate) fn number(value: f64) -> String {
    significant(value, 6)
}

pub(crate) fn significant(value: f64, digits: usize) -> String {
    let rounded: f64 = format!("{value:.*e}", digits.max(1) - 1).parse().unwrap_or(value);
    if rounded == 0.0 {
        "0".into()
    } else if (1e-4..1e9).contains(&rounded.abs()) {
        rounded.to_string()
    } else {
        format!("{rounded:e}")
    }
}
