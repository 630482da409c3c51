//! Delimited text in; fields and the ends of records out.
//!
//! A quote has meaning only at the start of a field, so `5'11"` is ordinary text. Lines end in
//! LF, CRLF or CR. The cursor exposes its position, so that a number is parsed where it lies
//! without a separate search for its end.

use std::borrow::Cow;

use memchr::{memchr, memchr2, memrchr2};

use super::decimal;

/// As a delimiter: any run of spaces and tabs.
pub(super) const SPACES: u8 = b' ';
/// As a delimiter: the file has one column.
pub(super) const NONE: u8 = b'\n';

/// A quote that is never closed, or that runs over lines and closes in the middle of a field.
pub(super) struct StrayQuote;

pub(super) struct Cursor<'t> {
    pub rest: &'t [u8],
    /// Line ends passed so far.
    pub line: usize,
    delimiter: u8,
}

impl<'t> Cursor<'t> {
    pub fn new(text: &'t [u8], delimiter: u8) -> Self {
        Self { rest: text, line: 0, delimiter }
    }

    #[inline]
    fn ends_field(&self, byte: u8) -> bool {
        byte == self.delimiter
            || byte == b'\n'
            || byte == b'\r'
            || (byte == b'\t' && self.delimiter == SPACES)
    }

    #[inline]
    pub fn skip_padding(&mut self) {
        while let [byte @ (b' ' | b'\t'), rest @ ..] = self.rest
            && (*byte == b' ' || self.delimiter != b'\t')
        {
            self.rest = rest;
        }
    }

    /// Takes the next field if it is a number and nothing else.
    #[inline]
    pub fn number(&mut self) -> Option<(f64, &'t [u8])> {
        let fills_field = |&(_, length): &(f64, usize)| {
            self.rest.get(length).is_none_or(|&byte| self.ends_field(byte))
        };
        let (value, length) = decimal::parse(self.rest).filter(fills_field).or_else(|| {
            let general = fast_float2::parse_partial::<f64, _>(self.rest).ok();
            general.filter(|number| !number.0.is_nan() && fills_field(number))
        })?;
        let (cell, rest) = self.rest.split_at(length);
        self.rest = rest;
        Some((value, cell))
    }

    /// Takes the next field, without its quotes.
    #[inline]
    pub fn field(&mut self) -> Result<Cow<'t, [u8]>, StrayQuote> {
        self.skip_padding();
        if self.rest.first() == Some(&b'"') { self.quoted() } else { Ok(self.bare().into()) }
    }

    #[inline]
    fn bare(&mut self) -> &'t [u8] {
        // Every byte that can end a field is looked for eight bytes at a time.
        const ONES: u64 = u64::MAX / 255;
        let mut length = 0;
        while let Some(&word) = self.rest[length..].first_chunk() {
            let word = u64::from_le_bytes(word);
            let other = word ^ (ONES * u64::from(self.delimiter));
            let controls = word.wrapping_sub(ONES * u64::from(b'\r' + 1)) & !word;
            let hits = (controls | other.wrapping_sub(ONES) & !other) & (ONES << 7);
            length += hits.trailing_zeros() as usize / 8;
            if hits != 0 {
                break;
            }
        }
        length += self.rest[length..].iter().take_while(|&&byte| !self.ends_field(byte)).count();
        let (cell, rest) = self.rest.split_at(length);
        self.rest = rest;
        cell
    }

    fn quoted(&mut self) -> Result<Cow<'t, [u8]>, StrayQuote> {
        let whole = self.rest;
        let close = closing_quote(whole, 0).ok_or(StrayQuote)?;
        let inside = &whole[1..close];
        let breaks = line_ends(inside);
        self.rest = &whole[close + 1..];
        if !self.bare().trim_ascii().is_empty() {
            // Such as `"Big" Jim`, which was never meant as quoting.
            let cell = &whole[..whole.len() - self.rest.len()];
            return if breaks == 0 { Ok(cell.into()) } else { Err(StrayQuote) };
        }
        self.line += breaks;
        if !inside.contains(&b'"') {
            return Ok(inside.into());
        }
        let pieces = inside.split_inclusive(|&byte| byte == b'"');
        Ok(pieces.step_by(2).flatten().copied().collect())
    }

    /// Steps past the end of a field, and says whether the record has another.
    #[inline]
    pub fn advance(&mut self) -> bool {
        if self.delimiter == SPACES {
            self.skip_padding();
        }
        match self.rest {
            [] => false,
            [b'\r', b'\n', rest @ ..] | [b'\n' | b'\r', rest @ ..] => {
                self.rest = rest;
                self.line += 1;
                false
            }
            [_, rest @ ..] => {
                if self.delimiter != SPACES {
                    self.rest = rest;
                }
                true
            }
        }
    }

    /// Skips the next record if all its fields are empty.
    #[inline]
    pub fn skip_empty_record(&mut self) -> bool {
        let mut rest = self.rest;
        loop {
            rest = match rest {
                [] | [b'\n' | b'\r', ..] => break,
                // Two quotes alone on a line are how a lone missing value is written.
                [b'"', b'"', tail @ ..] if self.delimiter != NONE => tail,
                // The last is the end-of-file mark of DOS.
                [b' ' | b'\t' | 0x1a, tail @ ..] => tail,
                [byte, tail @ ..] if *byte == self.delimiter => tail,
                _ => return false,
            };
        }
        self.rest = rest;
        self.advance();
        true
    }

    pub fn record(&mut self) -> Result<Vec<Cow<'t, [u8]>>, StrayQuote> {
        let mut fields = vec![self.field()?];
        while self.advance() {
            let field = self.field()?;
            // One past the limit is enough to refuse the file.
            if fields.len() as u64 <= crate::limits::COLUMNS {
                fields.push(field);
            }
        }
        Ok(fields)
    }
}

fn line_ends(text: &[u8]) -> usize {
    let is_end = |&at: &usize| text[at] == b'\n' || text.get(at + 1) != Some(&b'\n');
    match memchr2(b'\n', b'\r', text) {
        Some(_) => memchr::memchr2_iter(b'\n', b'\r', text).filter(is_end).count(),
        None => 0,
    }
}

fn closing_quote(text: &[u8], open: usize) -> Option<usize> {
    let mut at = open + 1;
    loop {
        at += memchr(b'"', &text[at..])?;
        if text.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

/// The length of the whole records in `text`, which starts at a record and is cut anywhere.
pub(super) fn whole_records(text: &[u8], delimiter: u8) -> usize {
    // A final CR may be half of a CRLF.
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    let Some(last) = memrchr2(b'\n', b'\r', text) else { return 0 };
    let text = &text[..=last];
    let cursor = Cursor::new(text, delimiter);
    let (mut end, mut unquoted, mut at) = (0, 0, 0);
    while let Some(found) = memchr(b'"', &text[at..]) {
        let quote = at + found;
        at = quote + 1;
        let mut before = text[..quote].iter().rev();
        let previous = before.find(|&&byte| cursor.ends_field(byte) || !b" \t".contains(&byte));
        if previous.is_none_or(|&byte| cursor.ends_field(byte)) {
            end = memrchr2(b'\n', b'\r', &text[unquoted..quote]).map_or(end, |i| unquoted + i + 1);
            let Some(close) = closing_quote(text, quote) else { return end };
            (unquoted, at) = (close + 1, close + 1);
        }
    }
    text.len()
}
