//! The binary under a cap on memory and processor time: what passes a limit is refused within it,
//! and what only looks large is done within it.

#![cfg(target_os = "linux")]

use std::fs::File;
use std::io::Write;
use std::process::Command;

use parquet::file::metadata::{ParquetMetaDataReader, ParquetMetaDataWriter};
use tempfile::TempDir;

const COMMANDS: [&str; 6] = [
    "derive model.score",
    "check model.score",
    "fit model.score data.csv",
    "codegen model.score --lang c",
    "simulate model.score -n 10",
    "study model.score -n 30 --replicates 2",
];
const HEAD: &str = "observe y, x; target a = 0.5; truth {; x ~ normal(0, 1); }";
const MEAN: &str = "observe y; target a; E[y - a] = 0";

/// A folder with `model.score`, written with `;` between its statements, and a small `data.csv`.
struct Folder(TempDir);

impl Folder {
    fn new(model: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        let rows = list(50, "", |i| format!("{},{}\n", (i as f64).sin(), (i as f64).cos()));
        folder.write("model.score", model.replace("; ", "\n"));
        folder.write("data.csv", format!("y,x\n{rows}"));
        folder
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        std::fs::write(self.0.path().join(name), bytes).unwrap();
    }

    /// The status and all that is printed, given so many seconds and 512 MiB. A kill has no status.
    fn run(&self, source: &str, command: &str, seconds: u32) -> (Option<i32>, String) {
        // The caps are those of a release build, which is several times as fast.
        let seconds = if cfg!(debug_assertions) { 4 * seconds } else { seconds };
        let caps = format!("ulimit -c 0; ulimit -v 524288; ulimit -t {seconds}");
        let script = format!("{source} | ({caps}; exec \"$0\" {command} --threads 1)");
        let mut shell = Command::new("sh");
        shell.current_dir(&self.0).args(["-c", &script, env!("CARGO_BIN_EXE_orthoscore")]);
        let output = shell.output().unwrap();
        let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
        (output.status.code().filter(|&status| status < 128), text)
    }

    #[track_caller]
    fn assert_refused(&self, source: &str, command: &str, words: &str) {
        let (status, text) = self.run(source, command, 1);
        let start: String = text.chars().take(300).collect();
        assert!(matches!(status, Some(2 | 3)), "{command}, for {words}: {status:?} {start}");
        assert!(text.contains(words) && text.len() < 5000, "{command}, for {words}: {start}");
    }
}

fn list(count: usize, separator: &str, item: impl Fn(usize) -> String) -> String {
    (0..count).map(item).collect::<Vec<_>>().join(separator)
}

/// `u0` to `u{count}`, each defined by `step` with `@` for the one before.
fn chain(count: usize, head: &str, first: &str, step: &str) -> String {
    let link = |i: usize| format!("let u{}{head} = {}", i + 1, step.replace('@', &format!("u{i}")));
    format!("let u0{head} = {first}; {}", list(count, "; ", link))
}

#[test]
fn a_model_past_a_limit_is_refused_by_every_command() {
    let with_mean = |lines: String, mean: &str| format!("{HEAD}; {lines}; y ~ normal({mean}, 1)");
    let points = list(1001, ",", |i| i.to_string());
    let shared = list(1500, "; ", |i| format!("equation e{i} = u1000"));
    for (model, words) in [
        (format!("{MEAN} #{}", " ".repeat(1 << 20)), "1048576 bytes"),
        (with_mean(list(5000, "; ", |i| format!("report r{i} = a")), "a"), "5000 statements"),
        (format!("{MEAN}; known {}", list(1000, ",", |i| format!("k{i}"))), "1000 names"),
        (with_mean(String::new(), &"(".repeat(100_000)), "100 deep"),
        (with_mean(String::new(), &format!("{}a", "-".repeat(100_000))), "100 deep"),
        (with_mean(String::new(), &list(3000, "+", |_| "a".into())), "2000 operations deep"),
        (with_mean(chain(3000, "", "a", "sin(@)"), "u3000"), "2000 operations deep"),
        (with_mean(chain(60, "(t)", "sin(t)", "@(@(t))"), "u60(a)"), "2000 operations deep"),
        (with_mean(chain(60, "(t)", "sin(t)", "@(t/2) + @(t + 1)"), "u60(a)"), "100000 operations"),
        (with_mean(chain(60, "", "sin(exp(a*x))/a", "diff(@, a)"), "u60"), "100000 operations"),
        (
            with_mean(format!("{}; {shared}", chain(1000, "", "a", "sin(@)")), "a"),
            "1000000 operations",
        ),
        (with_mean(chain(60, "", "a", "[@, @]"), "sum(u60)"), "5000 entries"),
        (
            with_mean(chain(12, "", "a", "[@, @]"), &format!("[{}a]", "u12,".repeat(50_000))),
            "5000 entries",
        ),
        (with_mean("nuisance b[5001]".into(), "a"), "from 1 to 5000"),
        (format!("{MEAN}; observe z in {{{points}}}"), "1000 points"),
        (with_mean("nuisance b[5000] = 0".into(), "a + sum(b)"), "5001 parameters"),
        (
            with_mean(
                format!("known k[5000] = 0; {}", chain(300, "", "a*k", "sin(@)")),
                "sum(u300)",
            ),
            "1000000 operations",
        ),
    ] {
        let folder = Folder::new(&model);
        COMMANDS.iter().for_each(|command| folder.assert_refused("true", command, words));
    }
    Folder::new(MEAN).assert_refused("yes", "derive /dev/stdin", "1048576 bytes");
}

#[test]
fn work_past_a_limit_is_refused() {
    let latent = |law: &str| format!("{HEAD}; latent z[40] {law}; y ~ normal(a*sum(z^2), 1)");
    let by_entry = list(40, "; ", |i| format!("z[{}] ~ bernoulli(0.5)", i + 1));
    for (law, words) in [
        ("; z ~ gamma(2, 1)", "numerical integrals"),
        ("; z ~ bernoulli(0.5)", "65536 outcomes"),
        (&format!("; {by_entry}"), "65536 outcomes"),
    ] {
        let folder = Folder::new(&latent(law));
        for command in [COMMANDS[0], COMMANDS[2], COMMANDS[3]] {
            folder.assert_refused("true", command, words);
        }
    }
    let folder = Folder::new(MEAN);
    let learn = "fit partially_linear data.csv --bind d=x*y";
    for (command, words) in [
        ("simulate gamma -n 1000000000000", "200000000"),
        ("study gamma --replicates 1000001", "1000000"),
        ("simulate cox --set p=5001", "5000"),
        (&format!("{learn} --folds 101"), "100"),
        (&format!("{learn} --repeats 1001"), "1000"),
    ] {
        folder.assert_refused("true", command, words);
    }
}

#[test]
fn a_small_graph_with_an_exponential_tree_is_handled_as_a_graph() {
    let branches = "if(x > 0, @, if(x < -1, normal_pdf(y), @))";
    for statements in [
        format!("{}; y ~ normal(u60/2^60, 1)", chain(60, "", "a*x", "@ + @")),
        format!("{}; y ~ normal(u60, 1)", chain(60, "", "a*x", "@ + sin(@)/99")),
        format!("{}; logdensity(y | x) = log(u60)", chain(60, "", "normal_pdf(y - a)", branches)),
    ] {
        let folder = Folder::new(&format!("{HEAD}; {statements}"));
        let printed = ["derive model.score --format latex", "derive model.score --format json"];
        for command in COMMANDS.iter().chain(&printed) {
            let (status, text) = folder.run("true", command, 10);
            assert!(status == Some(0) && text.len() < 1 << 20, "{command}: {status:?} {text:.300}");
        }
    }
}

#[test]
fn text_without_end_is_refused() {
    let folder = Folder::new(MEAN);
    for (source, words) in [
        ("cat /dev/zero", "not delimited text"),
        ("tr '\\0' y </dev/zero", "longer than 16 MiB"),
        ("(cat data.csv data.csv data.csv; tr '\\0' 1 </dev/zero)", "longer than 16 MiB"),
        ("(cat data.csv data.csv data.csv; printf '\"'; yes)", "never closed"),
        ("(yes y, | head -n 4000000 | tr -d '\\n'; echo; echo 1)", "100000 columns"),
    ] {
        folder.assert_refused(source, "fit model.score -", words);
    }
}

#[test]
fn a_table_past_a_limit_is_refused() {
    let folder = Folder::new(MEAN);
    let refused = |words: &str| folder.assert_refused("true", "fit model.score data.csv", words);
    File::create(folder.0.path().join("data.csv")).unwrap().set_len((64 << 30) + 1).unwrap();
    refused("larger than 64 GiB");

    let mut member = flate2::write::GzEncoder::new(vec![], flate2::Compression::best());
    member.write_all(&b"1,1111111111111\n".repeat(1 << 17)).unwrap();
    let mut header = flate2::write::GzEncoder::new(vec![], flate2::Compression::best());
    header.write_all(b"y,x\n").unwrap();
    let rows = member.finish().unwrap().repeat(2000);
    folder.write("data.csv", [header.finish().unwrap(), rows].concat());
    refused("500 times its size");

    let mut book = zip::ZipWriter::new(std::io::Cursor::new(vec![]));
    book.start_file("xl/sharedStrings.xml", zip::write::SimpleFileOptions::default()).unwrap();
    book.write_all(&vec![b'a'; 40 << 20]).unwrap();
    folder.write("data.csv", book.finish().unwrap().into_inner());
    refused("500 times its size");

    let sound = File::open("tests/fixtures/table.parquet").unwrap();
    let mut footer = ParquetMetaDataReader::new().parse_and_finish(&sound).unwrap().into_builder();
    let group = footer.take_row_groups().remove(0).into_builder().set_num_rows(600_000_000);
    let footer = footer.set_row_groups(vec![group.build().unwrap(); 2]).build();
    let mut table = b"PAR1\x15".to_vec();
    ParquetMetaDataWriter::new(&mut table, &footer).finish().unwrap();
    folder.write("data.csv", table);
    refused("1000000000 rows");

    folder.write("data.csv", format!("y,x\n{}", list(2000, "", |i| format!("{i},g{i}\n"))));
    folder.assert_refused("true", "fit least_squares data.csv", "is not a number");
    folder.assert_refused("true", "fit least_squares data.csv --bind x=x", "the limit is 1000");
    let names = list(99_999, ",", |i| format!("X{}", i + 1));
    folder.write("data.csv", format!("y,{names}\n{}\n", list(100_000, ",", |_| "1".into())));
    folder.assert_refused("true", "fit least_squares data.csv", "the limit is 5000");
}
