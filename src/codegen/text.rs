//! Users' names and text in, identifiers and comments that are safe in a language out.

use rustc_hash::FxHashSet;
use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::language::Syntax;
use crate::expr::{Unary, greek_name};

/// What every generated function may mention, in any language.
const FRAME_WORDS: &str = "fixed columns out row rows pick minimum maximum pow fabs polygamma \
    log_normal_cdf mills integrate add_up log_density";

/// Hands out distinct identifiers.
pub struct Identifiers {
    taken: FxHashSet<String>,
    lower_case: bool,
    temporaries: usize,
}

impl Identifiers {
    pub fn new(syntax: &Syntax) -> Self {
        let words = syntax.reserved.split_whitespace().chain(FRAME_WORDS.split_whitespace());
        let functions = Unary::NAMED.iter().map(|pair| syntax.function(pair.1));
        let taken = words.chain(functions).map(String::from).collect();
        Self { taken, lower_case: syntax.lower_case, temporaries: 0 }
    }

    /// `wish` in ASCII, with a suffix if it is reserved or taken.
    pub fn claim(&mut self, wish: &str) -> String {
        let mut stem = ascii(wish);
        if self.lower_case {
            stem.make_ascii_lowercase();
        }
        // C's headers may define any longer name that starts with a capital, and the integrands
        // are numbered.
        let is_risky = stem.len() > 1 && stem.starts_with(|c: char| c.is_ascii_uppercase())
            || stem.starts_with("integrand_");
        let candidate = |attempt: usize| match attempt {
            0 => stem.clone(),
            1 => format!("{stem}_"),
            _ => format!("{stem}_v{attempt}"),
        };
        (usize::from(is_risky)..)
            .map(candidate)
            .find(|name| self.taken.insert(name.clone()))
            .unwrap_or_default()
    }

    pub fn temporary(&mut self, stem: &str) -> String {
        loop {
            self.temporaries += 1;
            let name = format!("{stem}{}", self.temporaries);
            if !self.taken.contains(&name) {
                return name;
            }
        }
    }

    /// Numbers the temporaries of another function from the start.
    pub fn restart(&mut self) {
        self.temporaries = 0;
    }
}

/// Letters, digits and single underscores, starting with a letter.
fn ascii(name: &str) -> String {
    let letter = |c: char| match greek_name(c) {
        Some(spelled) => spelled.trim_start_matches("var").to_owned(),
        None if c.is_ascii_alphanumeric() => c.to_string(),
        None if c.is_ascii() => "_".into(),
        None => format!("u{:04x}", u32::from(c)),
    };
    let text: String = name.nfkd().filter(|&c| !is_combining_mark(c)).map(letter).collect();
    let text = text.split('_').filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if text.starts_with(|c: char| c.is_ascii_alphabetic()) { text } else { format!("v{text}") }
}

/// One line of comment that cannot end early, run on into the next line, or reorder its text.
pub fn comment(syntax: &Syntax, line: &str) -> String {
    let mut text = format!("{} ", syntax.comment);
    for c in line.trim_end().chars() {
        match c {
            // `??/` is a backslash in C.
            '?' if text.ends_with('?') => text.push_str(" ?"),
            '\t' => text.push(' '),
            ' '..='~' => text.push(c),
            _ if c.is_alphanumeric() => text.push(c),
            _ => text.extend(c.escape_debug()),
        }
    }
    if text.ends_with('\\') {
        text.push_str(" .");
    }
    text.trim_end().to_owned() + "\n"
}
