//! The parser against `grammar/score.ebnf`: it accepts what the grammar generates, and of damaged
//! sentences it accepts exactly those that the grammar does.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::Peekable;

use rand::rngs::Xoshiro256PlusPlus as Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::diagnostic::Source;

enum Rule {
    Token(String),
    Named(String),
    Sequence(Vec<Rule>),
    Choice(Vec<Rule>),
    Optional(Box<Rule>),
    Repeated(Box<Rule>),
}

struct Grammar {
    rules: BTreeMap<String, Rule>,
    tokens: Vec<String>,
}

fn read_choice<'a>(words: &mut Peekable<impl Iterator<Item = &'a str>>) -> Rule {
    let mut choices = vec![vec![]];
    loop {
        let word = words.next().unwrap();
        let rule = match word {
            "," => continue,
            "|" => {
                choices.push(vec![]);
                continue;
            }
            ";" | ")" | "]" | "}" => {
                return Rule::Choice(choices.into_iter().map(Rule::Sequence).collect());
            }
            "(" => read_choice(words),
            "[" => Rule::Optional(Box::new(read_choice(words))),
            "{" => Rule::Repeated(Box::new(read_choice(words))),
            _ if word.starts_with(char::is_lowercase) => Rule::Named(word.into()),
            _ => Rule::Token(word.trim_matches('"').into()),
        };
        choices.last_mut().unwrap().push(rule);
    }
}

impl Grammar {
    fn read() -> Self {
        let text = include_str!("../../grammar/score.ebnf").split_once("*)").unwrap().1;
        let words = text.split_whitespace().map(|word| word.strip_suffix(',').unwrap_or(word));
        let quoted =
            words.clone().filter(|word| word.starts_with('"')).map(|w| w.trim_matches('"'));
        let tokens = quoted.chain(["NAME", "NUMBER"]).map(String::from).collect();
        let (mut words, mut rules) = (words.peekable(), BTreeMap::new());
        while let Some(name) = words.next() {
            assert_eq!(words.next(), Some("="));
            rules.insert(name.to_string(), read_choice(&mut words));
        }
        Self { rules, tokens }
    }

    fn generate(&self, rule: &Rule, rng: &mut Rng, depth: u32, out: &mut Vec<String>) {
        let chance = if depth < 9 { 0.4 } else { 0.0 };
        match rule {
            Rule::Token(token) => out.push(token.clone()),
            Rule::Named(name) if name == "atom" && depth > 9 => out.push("NAME".into()),
            Rule::Named(name) => self.generate(&self.rules[name], rng, depth + 1, out),
            Rule::Sequence(rules) => rules.iter().for_each(|r| self.generate(r, rng, depth, out)),
            Rule::Choice(rules) => self.generate(rules.choose(rng).unwrap(), rng, depth, out),
            Rule::Optional(rule) | Rule::Repeated(rule) if rng.random_bool(chance) => {
                self.generate(rule, rng, depth, out);
            }
            _ => {}
        }
    }

    /// Every position at which `rule` can end when it starts at one of `starts`.
    fn ends(&self, rule: &Rule, tokens: &[String], starts: BTreeSet<usize>) -> BTreeSet<usize> {
        let is_word =
            |t: &str| t.starts_with(char::is_alphabetic) && t != "NUMBER" && t != "NEWLINE";
        match rule {
            _ if starts.is_empty() => starts,
            Rule::Token(want) => starts
                .into_iter()
                .filter(|&i| {
                    tokens.get(i).is_some_and(|t| t == want || want == "NAME" && is_word(t))
                })
                .map(|i| i + 1)
                .collect(),
            Rule::Named(name) => self.ends(&self.rules[name], tokens, starts),
            Rule::Sequence(rules) => rules.iter().fold(starts, |at, r| self.ends(r, tokens, at)),
            Rule::Choice(rules) => {
                rules.iter().flat_map(|r| self.ends(r, tokens, starts.clone())).collect()
            }
            Rule::Optional(inner) => &starts | &self.ends(inner, tokens, starts.clone()),
            Rule::Repeated(inner) => {
                &starts | &self.ends(rule, tokens, self.ends(inner, tokens, starts.clone()))
            }
        }
    }

    fn accepts(&self, tokens: &[String]) -> bool {
        self.ends(&self.rules["model"], tokens, [0].into()).contains(&tokens.len())
    }
}

fn spell(tokens: &[String], rng: &mut Rng) -> String {
    let spelling = |token: &String| match token.as_str() {
        "NAME" => {
            ["x", "θ", "années", "inflation", "beta", "_a1", "e"].choose(rng).unwrap().to_string()
        }
        "NUMBER" => ["0", "12", "1.5", ".5", "1e-3"].choose(rng).unwrap().to_string(),
        "NEWLINE" => ["\n", "\r\n", "# note\n\n"].choose(rng).unwrap().to_string(),
        other => other.into(),
    };
    tokens.iter().map(spelling).collect::<Vec<_>>().join(" ")
}

fn parses(text: &str) -> bool {
    super::parse_model(&Source::new("test", text)).is_ok()
}

#[test]
fn the_parser_accepts_what_the_grammar_generates() {
    let (grammar, mut rng) = (Grammar::read(), Rng::seed_from_u64(1));
    let mut used = BTreeSet::new();
    for _ in 0..3000 {
        let mut tokens = vec![];
        grammar.generate(&grammar.rules["model"], &mut rng, 0, &mut tokens);
        let text = spell(&tokens, &mut rng);
        assert!(parses(&text), "refused: {text}");
        used.extend(tokens);
    }
    assert!(grammar.tokens.iter().all(|token| used.contains(token)));
}

#[test]
fn the_parser_and_the_grammar_agree_on_damaged_statements() {
    let (grammar, mut rng) = (Grammar::read(), Rng::seed_from_u64(2));
    let mut verdicts = [0, 0];
    for _ in 0..8000 {
        let mut tokens = vec![];
        grammar.generate(&grammar.rules["statement"], &mut rng, 3, &mut tokens);
        // Whether a line break is a token depends on what surrounds it, which damage would change.
        tokens.retain(|token| token != "NEWLINE");
        let (at, other) =
            (rng.random_range(0..tokens.len()), grammar.tokens.choose(&mut rng).unwrap());
        match rng.random_range(0..3) {
            0 => drop(tokens.remove(at)),
            1 => tokens.insert(at, other.clone()),
            _ => tokens[at] = other.clone(),
        }
        let (text, accepted) = (spell(&tokens, &mut rng), grammar.accepts(&tokens));
        assert_eq!(parses(&text), accepted, "{text}");
        verdicts[usize::from(accepted)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 200), "{verdicts:?}");
}

#[test]
fn a_line_continues_only_inside_brackets_or_after_an_operator() {
    for text in [
        "let a = 1 +\n 2",
        "let a = f(1\n, 2)",
        "observe a,\n b",
        "observe a in {0,\n1\n}",
        "let a =\n 1",
    ] {
        assert!(parses(text), "{text}");
    }
    for text in ["let a = 1\n + 2", "observe a\n, b", "truth\n{ }"] {
        assert!(!parses(text), "{text}");
    }
}

#[test]
fn a_number_is_read_whole_at_the_end_of_the_text() {
    for (text, expected) in
        [("0.125", 0.125), ("12", 12.0), ("3.", 3.0), (".5", 0.5), ("2.5e-3", 0.0025)]
    {
        let term = super::parse_column_expression(&Source::new("test", text)).unwrap();
        assert!(matches!(term.kind, super::tree::TermKind::Number(x) if x == expected), "{text}");
    }
}
