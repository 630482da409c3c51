//! The words that `grammar/score.tmLanguage.json` colours, against those that the language has.

use std::collections::BTreeSet;

use super::distribution::DISTRIBUTIONS;
use super::lower::OTHER_FUNCTIONS;
use crate::expr::Unary;

/// The words that stand alone or between bars in the groups of some rules' patterns.
fn coloured(rules: &[&str]) -> BTreeSet<String> {
    let grammar: serde_json::Value =
        serde_json::from_str(include_str!("../../grammar/score.tmLanguage.json")).unwrap();
    let text: String = rules.iter().map(|rule| grammar["repository"][rule].to_string()).collect();
    let groups = text.split('(').filter_map(|rest| Some(rest.split_once(')')?.0));
    let is_word = |word: &&str| {
        word.starts_with(char::is_alphabetic)
            && word.chars().all(|c| c.is_alphanumeric() || c == '_')
    };
    groups.flat_map(|group| group.split('|')).filter(is_word).map(String::from).collect()
}

fn set<'a>(words: impl Iterator<Item = &'a str>) -> BTreeSet<String> {
    words.map(String::from).collect()
}

#[test]
fn the_editor_grammar_has_the_words_of_the_language() {
    let rules = include_str!("../../grammar/score.ebnf").split_once("*)").unwrap().1;
    let quoted = rules.split('"').skip(1).step_by(2);
    assert_eq!(
        coloured(&["declaration", "density", "clause", "definition", "truth", "assumption"]),
        set(quoted.filter(|word| word.starts_with(char::is_alphabetic)))
    );
    let functions = Unary::NAMED.iter().map(|pair| pair.0).chain(OTHER_FUNCTIONS);
    assert_eq!(coloured(&["function"]), set(functions));
    assert_eq!(coloured(&["law"]), set(DISTRIBUTIONS.iter().map(|own| own.name)));
}
