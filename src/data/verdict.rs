//! The collected cells of a column in; numbers, categories or the reason for neither out.

use rayon::prelude::*;
use rustc_hash::FxHashMap;
use unicode_normalization::UnicodeNormalization;

use super::bytes::encoding_of;
use super::cell::{self, Kind, Mark};
use super::collect::{CodeNames, Collector, Convention, Labels, Numbers, Scan, Sighting, recode};
use super::table::{Accept, Column, MISSING};
use crate::diagnostic::{Error, Result};

/// Fewer rows are not worth another thread.
const AUDIT_ROWS: usize = 1 << 17;

pub(super) enum Verdict {
    Done(Column<'static>),
    /// The column must be read once more, into this.
    Again(Box<Collector>),
}

pub(super) struct Judge<'a> {
    pub name: &'a str,
    pub scan: &'a Scan,
}

impl Judge<'_> {
    pub fn decide(&self, cells: Collector, accept: Accept) -> Result<Verdict> {
        match cells {
            Collector::Numbers(numbers) => self.numbers(numbers, accept),
            Collector::Labels(labels) => {
                let (codes, levels) = sort_levels(labels);
                if accept != Accept::Labels {
                    self.require_words(&codes, &levels)?;
                    self.require_one_spelling(&codes, &levels)?;
                }
                Ok(Verdict::Done(Column::Text { codes, levels }))
            }
        }
    }

    /// Refuses infinities, and a last row that only adds up the others.
    pub fn audit(&self, values: &[f64]) -> Result<()> {
        // Without an early exit the search is vectorised.
        let has_infinity = |part: &[f64]| part.iter().fold(false, |any, v| any | v.is_infinite());
        let infinite = match values.len() {
            ..=AUDIT_ROWS => has_infinity(values),
            _ => values.par_chunks(AUDIT_ROWS).any(has_infinity),
        };
        if infinite {
            let row = values.iter().take_while(|value| !value.is_infinite()).count();
            let text = values[row].to_string();
            return Err(self.fault(row, &text, "is not a finite number"));
        }
        let Some(row) = self.scan.total_row.filter(|&row| row > 1) else { return Ok(()) };
        let above = || values[..row].iter().filter(|value| !value.is_nan());
        let (sum, size) = (above().sum::<f64>(), above().map(|value| value.abs()).sum::<f64>());
        // The slack allows for cells that were rounded for display.
        if size > 0.0 && (values[row] - sum).abs() <= 1e-2 * size {
            let error = self.fault(row, &values[row].to_string(), "is the total of the rows above");
            return Err(error.help("delete the row of totals, which is not an observation"));
        }
        Ok(())
    }

    /// Gives the levels of a factor the names of their codes, and refuses to guess whether a column
    /// of more than two codes, all with names, is a quantity.
    pub fn name_codes(&self, column: &mut Column, names: &CodeNames, accept: Accept) -> Result<()> {
        let name_of = |code: f64| names.get(&(code as i32)).filter(|_| code.fract() == 0.0);
        match column {
            Column::Text { levels, .. } => {
                for level in levels {
                    if let Some(name) = level.parse().ok().and_then(name_of) {
                        level.clone_from(name);
                    }
                }
            }
            Column::Numbers(values) if accept == Accept::NumbersOrText => {
                let present = || values.iter().copied().filter(|value| !value.is_nan());
                if let Some(first) = present().next()
                    && let Some(second) = present().find(|&code| code != first)
                    && present().all(|code| name_of(code).is_some())
                    && present().any(|code| code != first && code != second)
                {
                    let (name, example) = (self.name, &names[&(first as i32)]);
                    return Err(Error::input(format!(
                        "column `{name}` is ambiguous: it holds labelled codes, such as {first} for `{example}`"
                    ))
                    .help(format!("write `factor({name})` for categories, or `+{name}` for the numbers")));
                }
            }
            Column::Numbers(_) => {}
        }
        Ok(())
    }

    fn numbers(&self, numbers: Numbers, accept: Accept) -> Result<Verdict> {
        let truth = numbers.seen(Kind::Truth);
        if let Some(word) = numbers.seen(Kind::Word) {
            let finite = numbers.values.iter().filter(|value| value.is_finite()).count();
            let numeric = finite - truth.map_or(0, |seen| seen.count);
            return if accept == Accept::NumbersOrText && word.count > numeric {
                Ok(Verdict::Again(Box::new(Collector::labels())))
            } else {
                Err(self.stray_word(word.row, &word.text, accept))
            };
        }
        if let Some(seen) = numbers.seen(Kind::Formatted) {
            let error = self.fault(seen.row, &seen.text, "is not a plain number");
            return Err(error.help("save percentages, money and dates as plain numbers"));
        }
        let is_binary = |value: &f64| *value == 0.0 || *value == 1.0 || value.is_nan();
        if let Some(seen) = truth.filter(|_| !numbers.values.iter().all(is_binary)) {
            return Err(self.stray_word(seen.row, &seen.text, accept));
        }
        Ok(match self.thousands(&numbers)? {
            Some(mark) => Verdict::Again(Box::new(Collector::numbers(Some(mark)))),
            None => Verdict::Done(numbers.values.into()),
        })
    }

    /// The mark that was read as starting decimals and in fact separates thousands, if any.
    fn thousands(&self, numbers: &Numbers) -> Result<Option<Mark>> {
        let decimal = |mark: Mark| {
            numbers.seen(Kind::Decimal(mark)).or(numbers.seen(Kind::Grouped(mark.other())))
        };
        let either = |mark| numbers.seen(Kind::Either(mark));
        if let (Some(point), Some(comma)) = (decimal(Mark::Point), decimal(Mark::Comma)) {
            return Err(self.mixed_marks(point, comma));
        }
        let mut thousands = None;
        for mark in [Mark::Comma, Mark::Point] {
            let Some(seen) = either(mark).filter(|_| decimal(mark).is_none()) else { continue };
            // A lone `1,5` among values like `1.234` may be a slip, so it proves nothing.
            let rival = decimal(mark.other()).or(either(mark.other()));
            match (self.scan.convention, mark, rival) {
                _ if numbers.seen(Kind::Grouped(mark)).is_some() => thousands = Some(mark),
                (Convention::DecimalPoint, Mark::Comma, None) => thousands = Some(mark),
                (Convention::Plain | Convention::DecimalPoint, Mark::Point, None)
                | (Convention::DecimalComma, Mark::Comma, None) => {}
                _ => return Err(self.ambiguous(seen)),
            }
        }
        Ok(thousands)
    }

    /// Refuses measurements: numbers among many copies of a few words such as `<LOD`, and numbers
    /// that all carry the same unit.
    fn require_words(&self, codes: &[u32], levels: &[String]) -> Result<()> {
        let kinds: Vec<Kind> =
            levels.iter().map(|text| cell::interpret(text.as_bytes()).1).collect();
        let numeric = kinds.iter().filter(|&&kind| kind.is_number() || kind == Kind::Formatted);
        let mut units = levels.iter().filter_map(|text| cell::unit(text));
        let with_unit = units.next().map_or(0, |first| 1 + units.filter(|&u| u == first).count());
        let word = codes.iter().position(|&code| kinds.get(code as usize) == Some(&Kind::Word));
        match word {
            Some(row) if 2 * numeric.count() >= levels.len() || 2 * with_unit > levels.len() => {
                let text = cell::excerpt(levels[codes[row] as usize].as_bytes());
                Err(self.stray_word(row, &text, Accept::NumbersOrText))
            }
            _ => Ok(()),
        }
    }

    /// Refuses levels such as `Bern` and `BERN`, which may be one category or two.
    fn require_one_spelling(&self, codes: &[u32], levels: &[String]) -> Result<()> {
        let mut spellings = FxHashMap::<String, usize>::default();
        for (code, level) in levels.iter().enumerate() {
            let key = cell::folded(level.trim_end_matches('.')).collect();
            let Some(other) = spellings.insert(key, code) else { continue };
            let first_row =
                |level| codes.iter().take_while(|&&code| code as usize != level).count();
            let mut pair =
                [code, other].map(|c| (first_row(c), cell::excerpt(levels[c].as_bytes())));
            pair.sort();
            let [early, late] = pair;
            let place = self.scan.places.locate(early.0);
            let complaint = format!("may be another spelling of `{}` on {place}", early.1);
            let help =
                format!("spell them alike, or write `factor({})` to keep them apart", self.name);
            return Err(self.fault(late.0, &late.1, &complaint).help(help));
        }
        Ok(())
    }

    fn fault(&self, row: usize, text: &str, complaint: &str) -> Error {
        let place = self.scan.places.locate(row);
        Error::input(format!("{place}: `{text}` in column `{}` {complaint}", self.name))
    }

    fn stray_word(&self, row: usize, text: &str, accept: Accept) -> Error {
        let error = self.fault(row, text, "is not a number");
        let error = error.help("write a missing value as `NA`, or leave the cell empty");
        if accept == Accept::NumbersOrText {
            error.help(format!("if the values are categories, write `factor({})`", self.name))
        } else {
            error
        }
    }

    fn mixed_marks(&self, point: &Sighting, comma: &Sighting) -> Error {
        let (early, late) = if point.row < comma.row { (point, comma) } else { (comma, point) };
        let place = self.scan.places.locate(early.row);
        let complaint = format!("has another decimal mark than `{}` on {place}", early.text);
        self.fault(late.row, &late.text, &complaint).help("use one decimal mark in a column")
    }

    fn ambiguous(&self, seen: &Sighting) -> Error {
        let (decimal, whole) = (seen.text.replace(',', "."), seen.text.replace([',', '.'], ""));
        self.fault(seen.row, &seen.text, &format!("is ambiguous: it may be {decimal} or {whole}"))
            .help("save the file with commas between columns, decimal points and no thousands separators")
    }
}

/// Decodes and sorts the levels, and renumbers the codes to match.
fn sort_levels(labels: Labels) -> (Vec<u32>, Vec<String>) {
    let Labels { mut codes, levels, .. } = labels;
    let mut levels: Vec<(Box<[u8]>, u32)> = levels.into_iter().collect();
    levels.sort_unstable();
    // A file's first accented letter may come long after the lines that showed its encoding.
    let accented: Vec<&[u8]> = levels.iter().map(|l| &*l.0).filter(|l| !l.is_ascii()).collect();
    let encoding = encoding_of(&[b"\n", &accented.join(&b'\n')[..], b"\n"].concat());
    let values: Option<Vec<f64>> = (levels.iter().map(|(text, _)| cell::interpret(text)))
        .map(|(value, kind)| kind.is_number().then_some(value))
        .collect();
    let mut keyed: Vec<(f64, String, u32)> = Vec::with_capacity(levels.len());
    for (index, (text, code)) in levels.into_iter().enumerate() {
        let text = encoding.decode_without_bom_handling(&text).0;
        keyed.push(match &values {
            // Tools that hold codes as floats write 1 as `1.0`.
            Some(values) => (values[index], text.strip_suffix(".0").unwrap_or(&text).into(), code),
            None => (0.0, text.nfc().collect(), code),
        });
    }
    keyed.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.cmp(&b.1)));
    let mut renamed = vec![MISSING; keyed.len()];
    let mut sorted: Vec<String> = Vec::with_capacity(keyed.len());
    for (_, text, code) in keyed {
        if sorted.last() != Some(&text) {
            sorted.push(text);
        }
        renamed[code as usize] = sorted.len() as u32 - 1;
    }
    recode(&mut codes, &renamed);
    (codes, sorted)
}
