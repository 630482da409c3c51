//! Users' names and text in, ASCII that pdflatex sets as such out, and back again.

use unicode_normalization::UnicodeNormalization;

#[rustfmt::skip]
const GREEK: [(char, &str); 39] = [
    ('α', "alpha"), ('β', "beta"), ('γ', "gamma"), ('δ', "delta"), ('ϵ', "epsilon"),
    ('ε', "varepsilon"), ('ζ', "zeta"), ('η', "eta"), ('θ', "theta"), ('ϑ', "vartheta"),
    ('ι', "iota"), ('κ', "kappa"), ('λ', "lambda"), ('μ', "mu"), ('µ', "mu"), ('ν', "nu"),
    ('ξ', "xi"), ('π', "pi"), ('ρ', "rho"), ('σ', "sigma"), ('ς', "varsigma"), ('τ', "tau"),
    ('υ', "upsilon"), ('ϕ', "phi"), ('φ', "varphi"), ('χ', "chi"), ('ψ', "psi"), ('ω', "omega"),
    ('Γ', "Gamma"), ('Δ', "Delta"), ('Θ', "Theta"), ('Λ', "Lambda"), ('Ξ', "Xi"), ('Π', "Pi"),
    ('Σ', "Sigma"), ('Υ', "Upsilon"), ('Φ', "Phi"), ('Ψ', "Psi"), ('Ω', "Omega"),
];

/// Combining marks, and the accents that set them.
#[rustfmt::skip]
const ACCENTS: [(char, char); 12] = [
    ('\u{300}', '`'), ('\u{301}', '\''), ('\u{302}', '^'), ('\u{303}', '~'), ('\u{304}', '='),
    ('\u{306}', 'u'), ('\u{307}', '.'), ('\u{308}', '"'), ('\u{30a}', 'r'), ('\u{30b}', 'H'),
    ('\u{30c}', 'v'), ('\u{327}', 'c'),
];

#[rustfmt::skip]
const COMMANDS: [(char, &str); 20] = [
    ('\\', "textbackslash"), ('~', "textasciitilde"), ('^', "textasciicircum"), ('<', "textless"),
    ('>', "textgreater"), ('|', "textbar"), ('ß', "ss"), ('æ', "ae"), ('Æ', "AE"), ('œ', "oe"),
    ('Œ', "OE"), ('ø', "o"), ('Ø', "O"), ('ł', "l"), ('Ł', "L"), ('ı', "i"), ('–', "textendash"),
    ('—', "textemdash"), ('’', "textquoteright"), ('‘', "textquoteleft"),
];

/// The spelled name of a Greek letter.
pub fn greek_name(letter: char) -> Option<&'static str> {
    GREEK.iter().find(|pair| pair.0 == letter).map(|pair| pair.1)
}

/// Plain text for LaTeX's text mode. A character that the standard fonts lack is set as its code,
/// such as `[U+5E74]`.
pub fn latex_text(text: &str) -> String {
    let mut letters: Vec<String> = vec![];
    for c in text.nfd() {
        let accent = ACCENTS.iter().find(|pair| pair.0 == c);
        match (accent, letters.last_mut()) {
            (Some((_, accent)), Some(last)) if matches!(last.as_bytes(), [c] if c.is_ascii_alphabetic()) =>
            {
                *last = format!(r"\{accent}{{{last}}}");
            }
            _ => letters.push(character(c)),
        }
    }
    letters.concat()
}

fn character(c: char) -> String {
    let find = |table: &[(char, &'static str)]| table.iter().find(|p| p.0 == c).map(|p| p.1);
    match (find(&GREEK), find(&COMMANDS)) {
        (Some(name), _) => format!(r"\ensuremath{{\{name}}}"),
        (_, Some(name)) => format!(r"\{name}{{}}"),
        _ if "#$%&_{}".contains(c) => format!(r"\{c}"),
        // A bracket after a line break would be read as its argument.
        _ if "[]".contains(c) => format!("{{{c}}}"),
        _ if c.is_whitespace() => " ".into(),
        _ if c.is_ascii_graphic() => c.into(),
        _ => format!("{{[U+{:04X}]}}", u32::from(c)),
    }
}

/// The text that [`latex_text`] made this LaTeX from.
pub fn plain_text(latex: &str) -> String {
    let (mut text, mut rest) = (String::new(), latex);
    while let Some(first) = rest.chars().next() {
        let (letters, length) = command(rest).unwrap_or_else(|| match first {
            '{' | '}' => (String::new(), 1),
            _ => (first.into(), first.len_utf8()),
        });
        text += &letters;
        rest = &rest[length..];
    }
    text.nfc().collect()
}

/// What the command at the start of `latex` sets, and its length.
fn command(latex: &str) -> Option<(String, usize)> {
    let coded = latex
        .strip_prefix("{[U+")
        .and_then(|rest| char::from_u32(u32::from_str_radix(rest.split_once("]}")?.0, 16).ok()?));
    if coded.is_none() && !latex.starts_with('\\') {
        return None;
    }
    let accented =
        ACCENTS.iter().filter_map(|pair| Some(format!("{}{}", latex.get(3..4)?, pair.0)));
    let named = GREEK.iter().chain(&COMMANDS).map(|pair| pair.0).chain("#$%&_{}".chars());
    let mut candidates = coded.into_iter().chain(named).map(String::from).chain(accented);
    candidates.find_map(|letters| {
        let spelled = latex_text(&letters);
        latex.starts_with(&spelled).then_some((letters, spelled.len()))
    })
}

/// A name for math mode: `theta` is Greek, and `x1`, `x[1]` and `sigma_u` have subscripts.
pub fn latex_name(name: &str) -> String {
    let (name, entry) = match name.strip_suffix(']').and_then(|rest| rest.rsplit_once('[')) {
        Some((name, entry)) => (name, Some(entry)),
        None => (name, None),
    };
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    let (head, tail) = match name.split_once('_') {
        Some((head, tail)) if letter(head).is_some() && !tail.is_empty() => (head, Some(tail)),
        _ if stem.len() < name.len() && letter(stem).is_some() => (stem, Some(&name[stem.len()..])),
        _ => (name, None),
    };
    let below: Vec<String> = tail.into_iter().chain(entry).map(latex_word).collect();
    if below.is_empty() {
        latex_word(head)
    } else {
        format!("{}_{{{}}}", latex_word(head), below.join(","))
    }
}

/// A single Latin or Greek letter, typed or spelled out.
fn letter(name: &str) -> Option<String> {
    let greek = GREEK.iter().find(|(c, spelled)| *spelled == name || name.chars().eq([*c]));
    let is_latin = matches!(name.as_bytes(), [c] if c.is_ascii_alphabetic());
    greek.map(|pair| format!(r"\{}", pair.1)).or(is_latin.then(|| name.into()))
}

/// A letter, a number or else plain text, for math mode.
pub fn latex_word(name: &str) -> String {
    let is_number = name.bytes().all(|c| c.is_ascii_digit());
    letter(name)
        .or(is_number.then(|| name.into()))
        .unwrap_or_else(|| format!(r"\text{{{}}}", latex_text(name)))
}
