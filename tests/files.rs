//! The command line with files as users have them: what it reads, writes and shows meanwhile.

#![cfg(unix)]

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

/// Runs a shell script in `folder`, with `os` for the binary and `$FIXTURES` for the sample files.
fn shell(folder: &Path, script: &str) -> Output {
    let script = format!("os() {{ \"$BINARY\" \"$@\"; }}; {script}");
    let mut command = Command::new("sh");
    command.env("BINARY", env!("CARGO_BIN_EXE_orthoscore")).env("TERM", "xterm");
    command.env("FIXTURES", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures"));
    command.current_dir(folder).args(["-c", &script]).output().unwrap()
}

#[track_caller]
fn printed(folder: &Path, script: &str) -> String {
    let output = shell(folder, script);
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && complaint.is_empty(), "{script}: {complaint}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_refused(folder: &Path, script: &str, words: &str) {
    let output = shell(folder, script);
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(2) && message.contains(words), "{script}: {message}");
}

/// Each coefficient of a fit as `name value`, to six decimals.
#[track_caller]
fn coefficients(folder: &Path, script: &str) -> Vec<String> {
    let fit: Value =
        serde_json::from_str(&printed(folder, &format!("{script} --format json"))).unwrap();
    let line = |own: &Value| {
        format!(
            "{} {}",
            own["name"].as_str().unwrap(),
            (own["estimate"].as_f64().unwrap() * 1e6).round() / 1e6
        )
    };
    fit["parameters"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn columns_are_bound_by_the_names_that_people_give_them() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    // The means of the towns are 2, 6 and 21. The last column is unused, so its faults do no harm.
    let table = "Body mass (g);ph.ecog;Town;Note\n1;0;Zug;1\n3;0;Zug;inf\n5,5;1;Bern;x\n6,5;1;Bern;\n\
                 20;2;Chur;1,5\n22;2;Chur;1.5\n";
    fs::write(folder.join("a.csv"), table).unwrap();
    let fit = "os fit least_squares - --bind 'y=body mass (g)'";
    let by_town = ["b[1] 6", "b[Town=Chur] 15", "b[Town=Zug] -4"];
    assert_eq!(coefficients(folder, &format!("cat a.csv | {fit} --bind x=1,town")), by_town);
    assert_eq!(
        coefficients(folder, &format!("gzip <a.csv | {fit} --bind 'x=1,factor(ph.ecog)'")),
        ["b[1] 2", "b[ph.ecog=1] 4", "b[ph.ecog=2] 19"]
    );
    let formula = "os fit least_squares a.csv --bind 'y=3*`Body mass (g)`' --bind x=1+0*ph.ecog";
    assert_eq!(coefficients(folder, formula), ["b[1+0*ph.ecog] 29"]);
    assert_refused(
        folder,
        &formula.replace("3*`Body mass (g)`", "Body mas (g)"),
        "mean `Body mass (g)`",
    );
    assert_refused(
        folder,
        &format!("sed s/20/n.d./ a.csv | {fit} --bind x=1"),
        "line 6 of standard input",
    );
}

#[test]
fn a_long_stream_is_read_twice_for_its_words() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.csv"), format!("y,g\n{}", "1,a\n3,b\n".repeat(200_000)))
        .unwrap();
    for source in ["cat", "gzip -c"] {
        let script = format!("{source} a.csv | os fit least_squares - --bind x=1,g");
        assert_eq!(coefficients(folder.path(), &script), ["b[1] 1", "b[g=b] 2"]);
    }
}

#[test]
fn a_workbook_of_several_tables_needs_its_sheet_named() {
    let (folder, fit) =
        (Path::new("."), "os fit least_squares \"$FIXTURES/sheets.xlsx\" --bind x=1");
    assert_refused(folder, fit, "the sheets `Spring` and `Late summer`");
    assert_eq!(coefficients(folder, &format!("{fit} --sheet Spring")), ["b[1] 3"]);
    let piped = "cat \"$FIXTURES/sheets.xlsx\" | os fit least_squares - --bind x=1";
    assert_eq!(coefficients(folder, &format!("{piped} --sheet 'late summer'")), ["b[1] 30"]);
    assert_refused(folder, &format!("{fit} --sheet Winter"), "`About`, `Spring` and `Late summer`");
    assert_refused(folder, "os fit gamma data/engel.csv --sheet Spring", "not a workbook");
}

#[test]
fn labelled_codes_are_never_silently_a_quantity() {
    let (folder, fit) = (Path::new("."), "os fit least_squares \"$FIXTURES/labelled.dta\" --bind");
    assert_refused(folder, &format!("{fit} x=1,town"), "labelled codes, such as 0 for `Zug`");
    assert_eq!(
        coefficients(folder, &format!("{fit} 'x=1,factor(town),smoker'")),
        ["b[1] 1", "b[town=Bern] 4", "b[town=Chur] 19", "b[smoker] 2"]
    );
    assert_eq!(coefficients(folder, &format!("{fit} x=1,+town"))[1], "b[+town] 9.5");
}

#[test]
fn an_output_goes_where_its_path_leads() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    let read = |name: &str| fs::read_to_string(folder.join(name)).unwrap();
    symlink("real", folder.join("link")).unwrap();
    let engel = concat!(env!("CARGO_MANIFEST_DIR"), "/data/engel.csv");
    for command in [
        "os simulate gamma -n 3 --output",
        "os codegen gamma --lang c --output",
        &format!("os fit gamma '{engel}' --bind y=income --save"),
    ] {
        let shown = printed(folder, &format!("{command} link"));
        let whole = read("real");
        assert!(whole.len() > 20 && folder.join("link").is_symlink());
        assert_eq!(printed(folder, &format!("{command} /dev/stdout")), format!("{whole}{shown}"));
        printed(folder, &format!("echo before >log; {command} /dev/stdout >>log"));
        assert_eq!(read("log"), format!("before\n{whole}{shown}"));

        // A write that fails part of the way leaves the old file, and nothing beside it.
        fs::set_permissions(folder.join("real"), fs::Permissions::from_mode(0o640)).unwrap();
        assert_refused(
            folder,
            &format!("trap '' XFSZ; ulimit -f 0; {command} link"),
            "cannot write",
        );
        assert_eq!((read("real"), fs::read_dir(folder).unwrap().count()), (whole, 3));
        printed(folder, &format!("{command} link"));
        assert_eq!(fs::metadata(folder.join("real")).unwrap().permissions().mode() & 0o777, 0o640);
    }
}

#[test]
fn an_output_never_replaces_an_input() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    printed(
        folder,
        "os models gamma >m.score; os simulate gamma >a.csv; ln -s a.csv link; ln a.csv a.html",
    );
    let before = printed(folder, "cat m.score a.csv");
    for script in [
        "os simulate m.score --output ./m.score",
        "os codegen m.score --lang c --output m.score",
        "os fit m.score a.csv --save m.score",
        "os fit m.score a.csv --save link",
        "os fit m.score a.csv --report a.html",
        "os fit m.score - --save a.csv <a.csv",
    ] {
        assert_refused(folder, script, "it is an input");
    }
    assert_eq!(printed(folder, "cat m.score a.csv"), before);
}

#[test]
fn a_closed_pipe_is_quiet() {
    for command in [
        "--help",
        "models",
        "derive gamma",
        "check weibull",
        "fit gamma data/engel.csv --bind y=income --save /dev/stdout",
        "codegen gamma --lang c",
        "simulate gamma",
        "simulate gamma --output /dev/stdout",
        "study gamma -n 20 --replicates 2",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut binary = Command::new(env!("CARGO_BIN_EXE_orthoscore"));
        let output = binary.args(command.split(' ')).stdout(writer).output().unwrap();
        assert!(output.status.success() && output.stderr.is_empty(), "{command}: {output:?}");
    }
}

#[test]
#[ignore = "needs `script` from util-linux"]
fn long_work_shows_progress_on_a_terminal_only() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("a.csv"), format!("y\n{}", "1\n2\n".repeat(200_000))).unwrap();
    // The work is long because its input pauses.
    let slow = "(cat a.csv; sleep 2) | \"$BINARY\" fit gamma - >result";
    assert_eq!(printed(folder.path(), slow), "");
    let screen = printed(folder.path(), &format!("script -qec '{slow}' /dev/null"));
    assert!(screen.contains("rows read") && screen.ends_with("\x1b[2K"), "{screen:?}");
}
