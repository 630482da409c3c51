//! A result and its model in; one HTML page that needs no other file and no script out.
//!
//! The page is also well-formed XML. Every method here takes plain text, and escapes it.

mod bias;
mod check;
mod derivation;
mod estimates;
mod fit;
mod learned;
mod mathml;
mod study;

use std::fmt::{self, Write};
use std::path::Path;

use super::escape::escaped;
use crate::{Model, Result};

/// A self-contained HTML page about a result, with its formulas and pictures. It prints as the
/// page's source.
///
/// ```
/// use orthoscore::{CheckOptions, Model};
///
/// let model = Model::load("bivariate_normal")?;
/// let check = model.check(&CheckOptions { pictures: true, ..CheckOptions::default() })?;
/// assert!(check.report(&model).to_string().contains("<svg"));
/// # Ok::<(), orthoscore::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Report {
    title: String,
    body: String,
    command: Option<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let command = self.command.as_ref().map(|text| format!(": <code>{}</code>", escaped(text)));
        write!(
            f,
            r#"<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8"/>
<meta name="viewport" content="width=device-width, initial-scale=1"/>
<title>{}</title>
<style>
{}</style>
</head>
<body>
{}<footer>Made by orthoscore {}{}</footer>
</body>
</html>
"#,
            escaped(&self.title),
            include_str!("style.css"),
            self.body,
            env!("CARGO_PKG_VERSION"),
            command.unwrap_or_default()
        )
    }
}

/// A sentence, in which backticks mark code as they do in messages.
fn prose(text: &str) -> String {
    if text.matches('`').count() % 2 == 1 {
        return escaped(text);
    }
    let part = |(index, part): (usize, &str)| match index % 2 {
        0 => escaped(part),
        _ => format!("<code>{}</code>", escaped(part)),
    };
    text.split('`').enumerate().map(part).collect()
}

impl Report {
    /// Names, at the foot of the page, the command or call that gave the result.
    pub fn made_by(self, command: &str) -> Self {
        Self { command: Some(command.into()), ..self }
    }

    /// Writes the page. The file appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        crate::data::write_atomically(path.as_ref(), &self.to_string())
    }

    fn new(title: &str, subtitle: &str) -> Self {
        let body =
            format!("<header><h1>{}</h1><p>{}</p></header>\n", escaped(title), escaped(subtitle));
        Self { title: title.into(), body, command: None }
    }

    fn heading(&mut self, text: &str) {
        _ = writeln!(self.body, "<h2>{}</h2>", escaped(text));
    }

    /// A lesser heading, with a verdict and whether that is a good one.
    fn subheading(&mut self, text: &str, verdict: Option<(&str, bool)>) {
        let badge = verdict.map(|(words, is_good)| {
            let class = if is_good { "good" } else { "bad" };
            format!(r#" <span class="badge {class}">{}</span>"#, escaped(words))
        });
        _ = writeln!(self.body, "<h3>{}{}</h3>", escaped(text), badge.unwrap_or_default());
    }

    fn paragraph(&mut self, text: &str) {
        _ = writeln!(self.body, "<p>{}</p>", prose(text));
    }

    fn notes(&mut self, notes: &[String]) {
        for note in notes {
            _ = writeln!(self.body, r#"<p class="note">Note: {}.</p>"#, prose(note));
        }
    }

    /// Lines of a model file.
    fn code(&mut self, text: &str) {
        let line = |line: &str| match line.find('#').map(|start| line.split_at(start)) {
            Some((code, comment)) => format!("{}<i>{}</i>", escaped(code), escaped(comment)),
            None => escaped(line),
        };
        let lines: Vec<String> =
            text.trim_end().lines().flat_map(|own| own.split('\r')).map(line).collect();
        _ = writeln!(self.body, "<pre>{}</pre>", lines.join("\n"));
    }

    fn model(&mut self, model: &Model) {
        self.heading("Model");
        self.code(&model.source.text);
    }

    /// Labels, each with its text.
    fn facts<'a>(&mut self, rows: impl IntoIterator<Item = (&'a str, &'a str)>) {
        let row = |(label, text)| {
            format!("<tr><th>{}</th><td>{}</td></tr>\n", escaped(label), prose(text))
        };
        let rows: String = rows.into_iter().map(row).collect();
        _ = writeln!(self.body, "<table class=\"facts\">\n{rows}</table>");
    }

    /// The rows of a text table: a header, and then lines, of which one with a single cell is a
    /// lesser header. The first `left` columns are words, and the others numbers.
    fn table(&mut self, left: usize, rows: &[Vec<String>]) {
        let row = |cells: &Vec<String>, is_header: bool| {
            let tag = if is_header || cells.len() == 1 { "th" } else { "td" };
            let cell = |(column, text): (usize, &String)| match column < left {
                true => format!(r#"<{tag} class="left">{}</{tag}>"#, escaped(text)),
                false if is_header => format!("<th>{}</th>", escaped(text)),
                false => format!("<td>{}</td>", escaped(text).replace('-', "−")),
            };
            let blank = String::new();
            let blanks = std::iter::repeat_n(&blank, rows[0].len().saturating_sub(cells.len()));
            format!(
                "<tr>{}</tr>\n",
                cells.iter().chain(blanks).enumerate().map(cell).collect::<String>()
            )
        };
        let Some((header, lines)) = rows.split_first() else { return };
        let dense = if header.len() > 7 { " dense" } else { "" };
        let lines: String =
            lines.iter().filter(|own| !own.is_empty()).map(|own| row(own, false)).collect();
        _ = writeln!(
            self.body,
            "<div class=\"scroll\"><table class=\"grid{dense}\">\n<thead>{}</thead>\n<tbody>\n{lines}</tbody></table></div>",
            row(header, true)
        );
    }

    /// `panels` are finished charts. Without any, there is no figure.
    fn figure(&mut self, panels: &[String], caption: &str) {
        if !panels.is_empty() {
            _ = writeln!(
                self.body,
                "<figure><div class=\"panels\">\n{}</div><figcaption>{}</figcaption></figure>",
                panels.concat(),
                prose(caption)
            );
        }
    }
}

fn points(xs: &[f64], ys: &[f64]) -> Vec<(f64, f64)> {
    xs.iter().copied().zip(ys.iter().copied()).collect()
}
