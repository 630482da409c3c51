//! Generated programs in; what they print on some data out.

use std::path::PathBuf;
use std::process::{Command, Output};

use serde_json::Value;

use crate::Language;

/// Solvers with a `main`, compiled without warnings.
pub struct Programs {
    language: Language,
    folder: tempfile::TempDir,
}

fn finished(command: &mut Command) -> Output {
    command.output().unwrap_or_else(|cause| panic!("cannot run {command:?}: {cause}"))
}

fn compile(command: &mut Command) {
    let output = finished(command);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

impl Programs {
    /// With `main` false, they are only compiled.
    pub fn new(language: Language, sources: &[String], main: bool) -> Self {
        let programs = Self { language, folder: tempfile::tempdir().unwrap() };
        for (number, source) in sources.iter().enumerate() {
            std::fs::write(programs.source(number), source).unwrap();
            if language == Language::C {
                let mut cc = Command::new("cc");
                cc.args(["-std=c99", "-O1", "-Wall", "-Wextra", "-Werror", "-pedantic", "-o"]);
                cc.arg(programs.path(&format!("solver{number}"))).arg(programs.source(number));
                compile(cc.arg(if main { "-lm" } else { "-c" }));
            }
        }
        if language == Language::Rust {
            // One call of the compiler serves them all.
            let each =
                |line: &dyn Fn(usize) -> String| (0..sources.len()).map(line).collect::<String>();
            let visibility = if main { "" } else { "pub" };
            let mut root = each(&|n| format!("{visibility} mod solver{n};\n"));
            if main {
                root += "fn main() -> std::process::ExitCode { match &*std::env::var(\"SOLVER\").unwrap() {";
                root += &each(&|n| format!("\"{n}\" => solver{n}::main(),\n"));
                root += "_ => unreachable!() } }";
            }
            std::fs::write(programs.path("all.rs"), root).unwrap();
            let mut rustc = Command::new("rustc");
            rustc.args(["-D", "warnings", "--crate-type", if main { "bin" } else { "lib" }]);
            rustc.args(["--edition", if main { "2024" } else { "2015" }, "-o"]);
            compile(rustc.arg(programs.path("all")).arg(programs.path("all.rs")));
        }
        programs
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn source(&self, number: usize) -> PathBuf {
        let extension = ["rs", "c", "py", "R"][self.language as usize];
        self.path(&format!("solver{number}.{extension}"))
    }

    /// The JSON, or the status and the message of a failure, which must print nothing else.
    pub fn run(
        &self,
        number: usize,
        csv: &str,
        arguments: &[String],
    ) -> Result<Value, (i32, String)> {
        std::fs::write(self.path("data.csv"), csv).unwrap();
        let mut command = Command::new(match self.language {
            Language::Rust => self.path("all"),
            Language::C => self.path(&format!("solver{number}")),
            Language::Python => std::env::var_os("PYTHON").unwrap_or("python3".into()).into(),
            Language::R => "Rscript".into(),
        });
        if matches!(self.language, Language::Python | Language::R) {
            command.arg(self.source(number));
        }
        command.env("SOLVER", number.to_string()).arg(self.path("data.csv")).args(arguments);
        let Output { status, stdout, stderr } = finished(&mut command);
        let message = String::from_utf8_lossy(&stderr).into_owned();
        match serde_json::from_slice(&stdout) {
            Ok(json) if status.success() && message.is_empty() => Ok(json),
            _ if stdout.is_empty() => Err((status.code().unwrap_or(-1), message)),
            _ => Err((-1, message + &String::from_utf8_lossy(&stdout))),
        }
    }
}
