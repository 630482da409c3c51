//! The text of one cell in; its value, and the way in which it was written, out.

use unicode_normalization::UnicodeNormalization;

/// A character that some write before decimals and others between thousands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mark {
    Point,
    Comma,
}

impl Mark {
    fn of(byte: u8) -> Option<Self> {
        match byte {
            b'.' => Some(Self::Point),
            b',' => Some(Self::Comma),
            _ => None,
        }
    }

    pub fn other(self) -> Self {
        if self == Self::Point { Self::Comma } else { Self::Point }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Missing,
    /// A number with neither mark.
    Unmarked,
    /// `1.5` or `0,125`: the mark can only start the decimals.
    Decimal(Mark),
    /// `1,234.5` or `1.234.567`: the mark can only separate thousands.
    Grouped(Mark),
    /// `1.234` or `1,234`, valued here as a decimal.
    Either(Mark),
    /// `TRUE`, `no` and the like.
    Truth,
    /// A percentage, a sum of money or a date: a quantity, but not plainly one number.
    Formatted,
    Word,
}

impl Kind {
    pub fn is_number(self) -> bool {
        matches!(self, Self::Unmarked | Self::Decimal(_) | Self::Grouped(_) | Self::Either(_))
    }
}

pub(super) fn trim(cell: &[u8]) -> &[u8] {
    let cell = cell.trim_ascii();
    if cell.is_ascii() { cell } else { str::from_utf8(cell).map_or(cell, |s| s.trim().as_bytes()) }
}

/// Whether a trimmed cell stands for a missing value.
pub(super) fn is_missing(cell: &[u8]) -> bool {
    matches!(
        cell,
        b"" | b"."
            | b"NA"
            | b"N/A"
            | b"n/a"
            | b"#N/A"
            | b"<NA>"
            | b"NaN"
            | b"nan"
            | b"NAN"
            | b"NULL"
            | b"null"
    )
}

/// The value is NaN for a missing cell or a word.
pub(super) fn interpret(cell: &[u8]) -> (f64, Kind) {
    let cell = trim(cell);
    let is = |words: [&str; 2]| words.iter().any(|word| cell.eq_ignore_ascii_case(word.as_bytes()));
    if is_missing(cell) {
        (f64::NAN, Kind::Missing)
    } else if is(["true", "yes"]) {
        (1.0, Kind::Truth)
    } else if is(["false", "no"]) {
        (0.0, Kind::Truth)
    } else if cell[0].is_ascii_alphabetic() && !b"iI".contains(&cell[0]) {
        // Of the numbers, only an infinity starts with a letter.
        (f64::NAN, Kind::Word)
    } else if let Some(number) = number(cell) {
        number
    } else if str::from_utf8(cell).is_ok_and(|text| has_unit(text) || is_date(text)) {
        (0.0, Kind::Formatted)
    } else {
        (f64::NAN, Kind::Word)
    }
}

/// The kind of a number that has no thousands separator.
#[inline]
pub(super) fn plain_kind(cell: &[u8]) -> Kind {
    let digits = if let [b'-' | b'+', rest @ ..] = cell { rest } else { cell };
    let Some((at, mark)) = digits.iter().enumerate().find_map(|(i, &b)| Some((i, Mark::of(b)?)))
    else {
        return Kind::Unmarked;
    };
    if is_grouped(digits, digits[at]) { Kind::Either(mark) } else { Kind::Decimal(mark) }
}

/// Whether these are digits in threes, or in the Indian manner of `12,34,567`.
fn is_grouped(digits: &[u8], separator: u8) -> bool {
    let mut groups = digits.split(|&byte| byte == separator);
    let (Some(first), Some(last)) = (groups.next(), groups.next_back()) else { return false };
    last.len() == 3
        && matches!(first, [b'1'..=b'9', rest @ ..] if rest.len() < 3)
        && digits.iter().all(|&byte| byte == separator || byte.is_ascii_digit())
        && groups.all(|group| group.len() == 3 || (group.len() == 2 && separator == b','))
}

fn number(cell: &[u8]) -> Option<(f64, Kind)> {
    if let Ok(value) = fast_float2::parse::<f64, _>(cell) {
        return Some((value, if value.is_nan() { Kind::Missing } else { plain_kind(cell) }));
    }
    if !cell.is_ascii() {
        let text = str::from_utf8(cell).ok()?.replace('−', "-");
        let text = text.replace(['\u{a0}', '\u{202f}', '\u{2009}', '’'], " ");
        return if text.is_ascii() { number(text.as_bytes()) } else { None };
    }
    if !cell.last()?.is_ascii_digit() {
        return None;
    }
    if let Some(value) = respell(cell, None) {
        return Some((value, plain_kind(cell)));
    }
    let digits = if let [b'-' | b'+', rest @ ..] = cell { rest } else { cell };
    let separator = *digits.iter().find(|byte| !byte.is_ascii_digit())?;
    let whole = digits.split(|&byte| byte != separator && Mark::of(byte).is_some()).next()?;
    if !b".,' ".contains(&separator)
        || !is_grouped(whole, separator)
        || digits[whole.len()..].contains(&separator)
    {
        return None;
    }
    let kind = match (Mark::of(separator), digits.get(whole.len()).and_then(|&b| Mark::of(b))) {
        (Some(mark), _) => Kind::Grouped(mark),
        (None, decimal) => decimal.map_or(Kind::Unmarked, Kind::Decimal),
    };
    Some((respell(cell, Some(separator))?, kind))
}

/// Parses a number without its thousands separator, and with a point for any other comma.
pub(super) fn respell(cell: &[u8], separator: Option<u8>) -> Option<f64> {
    let mut plain = [0; 128];
    let mut length = 0;
    for &byte in cell.iter().filter(|&&byte| Some(byte) != separator) {
        *plain.get_mut(length)? = if byte == b',' { b'.' } else { byte };
        length += 1;
    }
    fast_float2::parse(&plain[..length]).ok()
}

fn has_unit(text: &str) -> bool {
    let bare = text.trim_matches(|c: char| "%$€£¥₹()-−".contains(c) || c.is_whitespace());
    bare.len() < text.len() && number(bare.as_bytes()).is_some()
}

fn is_date(text: &str) -> bool {
    let day = text.split([' ', 'T']).next().unwrap_or(text);
    ['-', '/', '.'].into_iter().any(|separator| {
        let is_part = |part: &str| matches!(part.len(), 1 | 2 | 4) && part.parse::<u16>().is_ok();
        day.split(separator).all(is_part) && day.split(separator).count() == 3
    })
}

/// The unit in a cell such as `3.5 kg` or `12h`.
pub(super) fn unit(text: &str) -> Option<&str> {
    let (amount, unit) = text.split_at(text.find(|c: char| c.is_alphabetic() || c == '°')?);
    number(trim(amount.as_bytes())).map(|_| unit)
}

/// A name without its case, its spacing or the choice among Unicode's forms of a letter.
pub(super) fn folded(name: &str) -> impl Iterator<Item = char> {
    name.nfkc().filter(|&c| !c.is_whitespace() && c != '_').flat_map(char::to_lowercase)
}

/// A cell as a message shows it: short, and on one line.
pub(super) fn excerpt(cell: &[u8]) -> String {
    const SHOWN: usize = 60;
    let text = String::from_utf8_lossy(trim(cell));
    let shown = text.chars().take(SHOWN).map(|c| if c.is_control() { ' ' } else { c });
    shown.chain(text.chars().nth(SHOWN).map(|_| '…')).collect()
}
