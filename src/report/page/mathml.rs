//! A formula in the LaTeX that this crate writes in; MathML that can break across lines out.

use math_core::{LatexToMathML, MathDisplay};

use super::super::document::Math;
use super::super::escape::escaped;
use crate::expr::plain_text;

/// A longer formula is shown as text, which wraps anywhere.
const LONGEST: usize = 12_000;
/// Brackets round more LaTeX than this do not stretch, so that a line may break inside them.
const LONGEST_BRACKETED: usize = 170;
/// Words are kept from the converter, and marks from here on hold their places.
const FIRST_MARK: u32 = 0xf0000;

/// The formula as a run of `math` elements, since a browser breaks no line inside one.
pub fn mathml(math: &Math) -> String {
    let converter = LatexToMathML::default();
    let convert = |latex: &str| {
        let (marked, words) = without_words(latex);
        let marked = format!(r"\displaystyle {marked}");
        let markup = converter.convert_with_local_state(&marked, MathDisplay::Inline).ok()?.mathml;
        let restored = |c: char| {
            let word = u32::from(c).checked_sub(FIRST_MARK).and_then(|k| words.get(k as usize));
            word.map_or(c.into(), |word| escaped(word).replace(' ', "\u{a0}"))
        };
        Some(markup.chars().map(restored).collect::<String>())
    };
    let pieces = (math.latex.len() <= LONGEST).then(|| pieces(&with_fixed_brackets(&math.latex)));
    let pieces =
        pieces.and_then(|all| all.iter().map(|own| convert(own)).collect::<Option<Vec<_>>>());
    pieces.map_or_else(|| format!("<code>{}</code>", escaped(&math.text)), |all| all.join("<wbr/>"))
}

/// The next command or character.
fn token(latex: &str) -> &str {
    let width = |text: &str| text.chars().next().map_or(0, char::len_utf8);
    let Some(rest) = latex.strip_prefix('\\') else { return &latex[..width(latex)] };
    let letters = rest.bytes().take_while(u8::is_ascii_alphabetic).count();
    &latex[..1 + if letters > 0 { letters } else { width(rest) }]
}

/// The next token with all that it opens, up to and including what closes that.
fn unit(latex: &str) -> &str {
    let (mut depth, mut end) = (0, 0);
    loop {
        let next = token(&latex[end..]);
        end += next.len();
        match next {
            "{" | r"\left" | r"\begin" => depth += 1,
            "}" | r"\right" | r"\end" => depth -= 1,
            _ => {}
        }
        if depth <= 0 || next.is_empty() {
            return &latex[..end];
        }
    }
}

/// The formula with brackets that stretch only where they must: the others are set more tightly,
/// and a line may break inside them if they are long.
fn with_fixed_brackets(latex: &str) -> String {
    let (mut fixed, mut rest) = (String::new(), latex);
    // What stands for `\middle` and `\right` in each open pair, and after its bracket.
    let mut open: Vec<[&str; 3]> = vec![];
    while !rest.is_empty() {
        let (next, group) = (token(rest), if rest.starts_with(r"\left") { unit(rest) } else { "" });
        let has_power = rest[group.len()..].trim_start_matches([')', ']']).starts_with('^');
        rest = &rest[next.len()..];
        match next {
            r"\left" => {
                let is_long = group.len() > LONGEST_BRACKETED && !has_power;
                let is_tall = [r"\frac", r"\int", r"\sum"].iter().any(|own| group.contains(own));
                let (is_usual, has_cases) =
                    (rest.starts_with(['(', '[']), group.contains(r"\begin"));
                let has_terms = group.matches(r"\begin").count() > 1;
                let [left, middle, right, end] = match (is_usual && !has_cases, is_tall, is_long) {
                    (false, _, true) if is_usual && has_terms => {
                        [r"\Biggl", r"\Bigg", r"\Biggr", ""]
                    }
                    (true, false, false) => ["{", "", "", "}"],
                    (true, false, true) => [r"\bigl", r"\big", r"\bigr", ""],
                    (true, true, true) => [r"\biggl", r"\bigg", r"\biggr", ""],
                    _ => [r"\left", r"\middle", r"\right", ""],
                };
                fixed += left;
                open.push([middle, right, end]);
            }
            r"\middle" => fixed += open.last().map_or(next, |pair| pair[0]),
            r"\right" => {
                let ([_, right, end], bracket) =
                    (open.pop().unwrap_or(["", next, ""]), token(rest));
                fixed.extend([right, bracket, end]);
                rest = &rest[bracket.len()..];
            }
            r"\!" => {}
            _ => fixed += next,
        }
    }
    fixed
}

/// Cuts before each sign and run of words that is outside every group, and after each comma.
fn pieces(latex: &str) -> Vec<String> {
    let (mut pieces, mut piece, mut rest) = (vec![], String::new(), latex);
    while !rest.is_empty() {
        let is_sign =
            piece.ends_with(' ') && ["+ ", "- ", "= "].iter().any(|own| rest.starts_with(own));
        if is_sign || rest.starts_with(r"\text{ ") || piece.ends_with(r",\, ") {
            // A sign keeps its spacing only if something stands before it.
            pieces.push(std::mem::replace(&mut piece, if is_sign { "{}" } else { "" }.into()));
        }
        let next = unit(rest);
        piece += next;
        rest = &rest[next.len()..];
    }
    pieces.push(piece);
    pieces
}

/// The formula with a mark in each `\text`, and the words that the marks stand for.
fn without_words(latex: &str) -> (String, Vec<String>) {
    let (mut marked, mut words, mut rest) = (String::new(), vec![], latex);
    while let Some(start) = rest.find(r"\text{").map(|start| start + r"\text".len()) {
        let group = unit(&rest[start..]);
        let mark = char::from_u32(FIRST_MARK + words.len() as u32).unwrap_or_default();
        marked += &format!("{}{{{mark}}}", &rest[..start]);
        words.push(plain_text(group));
        rest = &rest[start + group.len()..];
    }
    (marked + rest, words)
}

#[cfg(test)]
mod tests {
    use super::{Math, mathml};

    fn read(math: &Math) -> String {
        let markup = format!("<p>{}</p>", mathml(math));
        assert!(markup.starts_with("<p><math"), "{markup}");
        let tree = roxmltree::Document::parse(&markup).unwrap();
        let texts = tree.descendants().filter(|node| node.is_text()).filter_map(|node| node.text());
        texts.collect::<String>().replace('\u{a0}', " ")
    }

    #[test]
    fn words_come_back_as_they_were_written() {
        for words in
            [r#"a<b>&"c" 'd'"#, r"\input{x} } { 5% $_^~#", "années 年 βß", "[U+5E74] - a + b"]
        {
            assert_eq!(read(&Math::words(words)), words);
        }
        assert!(read(&Math::name("b[<i>&x y]")).ends_with("<i>&x y"));
    }

    #[test]
    fn a_long_sum_can_break_even_inside_brackets() {
        let terms = vec![r"\frac{a + b}{c}"; 30].join(" + ");
        let math = Math::new("", format!(r"2 \, \left({terms}\right) - \left(a + b\right)^{{2}}"));
        assert_eq!(mathml(&math).matches("<math").count(), 31);
        assert_eq!(read(&math).matches('+').count(), 60);
    }
}
