//! Runs the examples of the README and the docs.
//!
//! In a `console` block, each `$ orthoscore ...` must print the lines below it, where `...` stands
//! for any lines. A `score` block must be a valid model.

use std::path::{Path, PathBuf};
use std::process::Command;

fn pages(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let own = |path: PathBuf| if path.is_dir() { pages(&path) } else { vec![path] };
    paths
        .flat_map(own)
        .filter(|path| path.extension().is_some_and(|ending| ending == "md"))
        .collect()
}

/// Each fenced block of this language, with its page.
fn blocks(language: &str) -> Vec<(PathBuf, String)> {
    let mut blocks = vec![];
    for page in pages(Path::new("docs")).into_iter().chain(["README.md".into()]) {
        let text = std::fs::read_to_string(&page).unwrap();
        let fenced = text
            .split(&format!("```{language}\n"))
            .skip(1)
            .map(|rest| rest.split("```").next().unwrap().to_string())
            .collect::<Vec<_>>();
        blocks.extend(fenced.into_iter().map(|block| (page.clone(), block)));
    }
    blocks
}

fn matches(wanted: &[&str], found: &[&str]) -> bool {
    match (wanted.split_first(), found.split_first()) {
        (Some((line, rest)), _) if line.trim() == "..." => {
            (0..=found.len()).any(|skip| matches(rest, &found[skip..]))
        }
        (Some((line, rest)), Some((first, others))) => {
            line.trim_end() == first.trim_end() && matches(rest, others)
        }
        (wanted, found) => wanted.is_none() && found.is_none(),
    }
}

/// Splits at spaces, except between single quotes.
fn words(command: &str) -> Vec<&str> {
    let part = |(index, part)| {
        if index % 2 == 1 { vec![part] } else { str::split_whitespace(part).collect() }
    };
    command.split('\'').enumerate().flat_map(part).collect()
}

#[test]
fn commands_print_what_the_docs_show() {
    let mut count = 0;
    for (page, block) in blocks("console") {
        for example in format!("\n{}", block.replace("\\\n", " ")).split("\n$ ").skip(1) {
            let (command, wanted) = example.split_once('\n').unwrap_or((example, ""));
            let arguments = ["orthoscore ", "cargo run --release -- "]
                .iter()
                .find_map(|start| command.strip_prefix(start));
            let output = Command::new(env!("CARGO_BIN_EXE_orthoscore"))
                .args(words(arguments.unwrap()))
                .output()
                .unwrap();
            let found = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
            let (wanted, lines): (Vec<&str>, Vec<&str>) =
                (wanted.trim_end().lines().collect(), found.trim_end().lines().collect());
            assert!(matches(&wanted, &lines), "{}: {command}\n{found}", page.display());
            count += 1;
        }
    }
    assert!(count >= 20, "{count}");
}

#[test]
fn models_in_the_docs_are_valid() {
    let models = blocks("score");
    assert!(!models.is_empty());
    for (page, text) in models {
        if let Err(error) = orthoscore::Model::parse(&text) {
            panic!("{}: {}", page.display(), error.render(false));
        }
    }
}
