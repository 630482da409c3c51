//! A page of mathematics that can be written as text or as LaTeX, from which the MathML is made.

use std::fmt::{self, Write};

use super::table::table;
use crate::diagnostic::number;
use crate::expr::{Expr, latex_name, latex_text, latex_word};

/// One piece of mathematics in both spellings.
#[derive(Clone, PartialEq)]
pub struct Math {
    pub text: String,
    pub latex: String,
}

impl Math {
    pub fn new(text: impl Into<String>, latex: impl Into<String>) -> Self {
        Self { text: text.into(), latex: latex.into() }
    }

    pub fn words(words: &str) -> Self {
        Self::new(words, format!(r"\text{{{}}}", latex_text(words)))
    }

    /// A name such as `theta` or `b[2]`.
    pub fn name(name: &str) -> Self {
        match name.strip_suffix(']').and_then(|rest| rest.split_once('[')) {
            Some((stem, index)) => {
                Self::new(name, format!("{{{}}}_{{{}}}", latex_name(stem), latex_word(index)))
            }
            None => Self::new(name, latex_name(name)),
        }
    }

    /// Fills each `@` of the two patterns with the next of `parts`.
    pub fn fill(text: &str, latex: &str, parts: &[Self]) -> Self {
        let fill = |pattern: &str, pick: fn(&Self) -> &str| {
            pattern
                .split('@')
                .zip(parts.iter().map(pick).chain([""]))
                .flat_map(<[&str; 2]>::from)
                .collect::<String>()
        };
        Self::new(fill(text, |part| &part.text), fill(latex, |part| &part.latex))
    }

    pub fn list(parts: impl IntoIterator<Item = Self>) -> Self {
        Self::joined(parts, ", ", r",\, ")
    }

    pub fn equal(sides: &[Self]) -> Self {
        Self::joined(sides.to_vec(), " = ", " = ")
    }

    fn joined(parts: impl IntoIterator<Item = Self>, in_text: &str, in_latex: &str) -> Self {
        let (text, latex): (Vec<String>, Vec<String>) =
            parts.into_iter().map(|part| (part.text, part.latex)).unzip();
        Self::new(text.join(in_text), latex.join(in_latex))
    }
}

impl From<&Expr> for Math {
    fn from(expr: &Expr) -> Self {
        Self::new(expr.to_string(), expr.latex())
    }
}

impl From<f64> for Math {
    fn from(value: f64) -> Self {
        let text = number(value);
        let latex = text
            .split_once('e')
            .map_or(text.clone(), |(digits, power)| format!(r"{digits}\times 10^{{{power}}}"));
        Self { text, latex }
    }
}

pub enum Line {
    Sentence(String),
    /// Sides that are all equal.
    Equation(Vec<Math>),
    Statement(Math),
    /// A label, the names of the rows and of the columns, and the cells.
    Matrix(Math, Vec<String>, Vec<String>, Vec<Vec<Math>>),
    /// Lines of a model file.
    Code(Vec<String>),
}

pub struct Document {
    pub title: String,
    pub subtitle: String,
    pub sections: Vec<(&'static str, Vec<Line>)>,
}

const WIDTH: usize = 96;

fn wrapped(f: &mut fmt::Formatter, indent: usize, sentence: &str) -> fmt::Result {
    let mut line = String::new();
    for word in sentence.split(' ') {
        if !line.is_empty() && indent + line.chars().count() + word.chars().count() >= WIDTH {
            writeln!(f, "{:indent$}{}", "", std::mem::take(&mut line).trim_end())?;
        }
        write!(line, "{word} ")?;
    }
    writeln!(f, "{:indent$}{}", "", line.trim_end())
}

impl fmt::Display for Document {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.title)?;
        wrapped(f, 0, &self.subtitle)?;
        for (heading, lines) in self.sections.iter().filter(|section| !section.1.is_empty()) {
            writeln!(f, "\n{heading}")?;
            for line in lines {
                match line {
                    Line::Sentence(sentence) => wrapped(f, 2, sentence)?,
                    Line::Equation(sides) => writeln!(f, "  {}", Math::equal(sides).text)?,
                    Line::Statement(math) => writeln!(f, "  {}", math.text)?,
                    Line::Code(code) => code.iter().try_for_each(|line| writeln!(f, "  {line}"))?,
                    Line::Matrix(label, rows, columns, cells) => {
                        let row = |(name, cells): (&String, &Vec<Math>)| {
                            [name.clone()]
                                .into_iter()
                                .chain(cells.iter().map(|cell| cell.text.clone()))
                                .collect()
                        };
                        let head =
                            [String::new()].into_iter().chain(columns.iter().cloned()).collect();
                        writeln!(f, "  {} =", label.text)?;
                        table(
                            f,
                            4,
                            1,
                            &[head]
                                .into_iter()
                                .chain(rows.iter().zip(cells).map(row))
                                .collect::<Vec<_>>(),
                        )?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Document {
    /// A whole file, which needs only `amsmath`.
    pub fn latex(&self) -> String {
        // Inline mathematics breaks at operators, which a display does not.
        let formula = |latex: String| format!("\\hspace*{{1em}}$\\displaystyle {latex}$");
        let line = |line: &Line| match line {
            Line::Sentence(sentence) => latex_text(sentence),
            Line::Equation(sides) => formula(Math::equal(sides).latex),
            Line::Statement(math) => formula(math.latex.clone()),
            Line::Code(code) => code
                .iter()
                .map(|line| format!(r"\texttt{{{}}}", latex_text(line)))
                .collect::<Vec<_>>()
                .join("\\newline\n"),
            Line::Matrix(label, _, columns, cells) => {
                let row = |cells: &Vec<Math>| {
                    cells
                        .iter()
                        .map(|cell| format!(r"\displaystyle {}", cell.latex))
                        .collect::<Vec<_>>()
                        .join(" & ")
                };
                let body = cells.iter().map(row).collect::<Vec<_>>().join(" \\\\[1ex]\n");
                formula(format!(
                    "{} = \\left(\\begin{{array}}{{{}}}\n{body}\n\\end{{array}}\\right)",
                    label.latex,
                    "c".repeat(columns.len())
                ))
            }
        };
        let mut parts = vec![
            "\\documentclass{article}\n\\usepackage{amsmath}\n\\setlength{\\parindent}{0pt}\n\\setlength{\\parskip}{1.5ex}\n\\begin{document}\n\\raggedright".into(),
            format!("\\section*{{{}}}\n{}", latex_text(&self.title), latex_text(&self.subtitle)),
        ];
        for (heading, lines) in self.sections.iter().filter(|section| !section.1.is_empty()) {
            parts.push(format!(r"\subsection*{{{heading}}}"));
            parts.extend(lines.iter().map(line));
        }
        parts.push("\\end{document}\n".into());
        parts.join("\n\n")
    }
}
