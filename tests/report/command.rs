//! The option and the completions, through the command line.

use std::process::{Command, Output};

use tempfile::{TempDir, tempdir};

use super::Page;

fn run(folder: &TempDir, words: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_orthoscore")).current_dir(folder).args(words).output().unwrap()
}

fn page(folder: &TempDir, words: &[&str]) -> Page {
    let output = run(folder, &[words, &["--report", "page.html"]].concat());
    assert!(output.status.code() < Some(2), "{}", String::from_utf8_lossy(&output.stderr));
    Page::new(std::fs::read_to_string(folder.path().join("page.html")).unwrap())
}

#[test]
fn a_report_changes_neither_the_json_nor_the_status() {
    let folder = tempdir().unwrap();
    run(&folder, &["simulate", "partially_linear", "-o", "rows.csv"]);
    for command in [
        "derive bivariate_normal",
        "check bivariate_normal",
        "fit partially_linear rows.csv --learner linear",
        "study bivariate_normal -n 20 --replicates 20",
    ] {
        let outcome = |option: &str| {
            let words = format!("{command} --format json {option}");
            let output = run(&folder, &words.split_whitespace().collect::<Vec<_>>());
            let mut json: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
            json["timing"].take();
            (output.status, json)
        };
        assert_eq!(outcome(""), outcome("--report page.html"));
        let page = Page::new(std::fs::read_to_string(folder.path().join("page.html")).unwrap());
        assert!(page.texts("footer")[0].contains(command) && !page.panels().is_empty());
    }
}

#[test]
fn a_command_that_fails_writes_nothing() {
    let folder = tempdir().unwrap();
    std::fs::write(folder.path().join("old.html"), "old").unwrap();
    for (command, complaint) in [
        ("derive cox --truth nothing --report old.html", "nothing"),
        ("fit logit absent.csv --report new.html", "absent.csv"),
        ("check stein --format latex --report new.html", "only `derive`"),
        ("derive stein --report stein.score", "ends in .html"),
        ("derive stein --report absent/new.html", "folder does not exist"),
        ("simulate stein --report new.html", "--report"),
    ] {
        let output = run(&folder, &command.split(' ').collect::<Vec<_>>());
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{command}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(complaint), "{command}");
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    assert_eq!(std::fs::read_to_string(folder.path().join("old.html")).unwrap(), "old");
}

#[cfg(unix)]
#[test]
fn names_labels_and_comments_stay_text() {
    let (folder, name, label) = (tempdir().unwrap(), "<b>&'\".score", r#"<u a="1">&lt;'"#);
    let source = "# </pre><script>alert(1)</script> & \"more\"
observe y, x[p]\ntarget b[p]\nnuisance 年_é = 1\ny ~ normal(年_é + dot(b, x), 1)
truth {\n  b = [1]\n  x[1] ~ normal(1, 1)\n}";
    std::fs::write(folder.path().join(name), source).unwrap();
    let row = |k: i32| format!("{0},{1},{2}\n", k % 7 + k / 10, f64::from(k) / 9.0, k * k % 11);
    let rows: String = (0..200).map(row).collect();
    let header = format!("y,\"{}\",d", label.replace('"', "\"\""));
    std::fs::write(folder.path().join("a&b.csv"), format!("{header}\n{rows}")).unwrap();
    let bind = format!("x=`{label}`");

    let fit = page(&folder, &["fit", name, "a&b.csv", "--bind", &bind]);
    for tag in ["td", "text"] {
        assert!(fit.texts(tag).iter().any(|own| own.contains(label)), "{tag}");
    }
    let learned = page(
        &folder,
        &["fit", "partially_linear", "a&b.csv", "--bind", &bind, "--learner", "linear"],
    );
    assert!(learned.texts("text").iter().any(|own| own.contains(label)));
    let derivation = page(&folder, &["derive", name]);
    assert!(derivation.texts("mtext").contains(&"年_é".into()));
    let study = page(&folder, &["study", name, "-n", "20", "--replicates", "5"]);
    for page in [fit, derivation, study, page(&folder, &["check", name])] {
        assert!(page.texts("h1")[0].ends_with("<b>&'\""));
        assert_eq!(page.texts("pre")[0], source);
        assert!(page.texts("b").is_empty() && page.texts("u").is_empty());
    }
}

#[test]
fn every_shell_can_complete_the_commands_and_their_options() {
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let output = run(&tempdir().unwrap(), &["completions", shell]);
        let script = String::from_utf8(output.stdout).unwrap();
        assert!(["derive", "nuisance-error", "report"].iter().all(|word| script.contains(word)));
    }
}
