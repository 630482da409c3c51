//! Arguments in, calls of the library out.

mod codegen;
mod derive;
#[cfg(feature = "python")]
pub(crate) mod embedded;
mod fit;
mod host;
mod models;
mod report;
mod study;

use std::ffi::OsString;
use std::io::{ErrorKind as IoErrorKind, IsTerminal, Write};

use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};

use crate::{Error, ErrorKind, Result};
pub(crate) use host::{Host, Shown};
use report::{Destination, Reported};

/// Efficient scores, orthogonality checks and estimates from a model file.
#[derive(Parser)]
#[command(name = "orthoscore", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    common: Common,
}

#[derive(Subcommand)]
enum Command {
    /// Derive the efficient score and the variance bound, or repair an equation
    Derive(Reported<derive::DeriveArguments>),
    /// Check that estimating equations are unbiased and Neyman orthogonal
    Check(Reported<derive::Arguments>),
    /// Estimate the parameters from data
    Fit(Box<Reported<fit::Arguments>>),
    /// Generate a standalone solver in Rust, C, Python or R
    Codegen(codegen::Arguments),
    /// Draw a sample from a truth, as CSV
    Simulate(study::SimulateArguments),
    /// Measure the bias, spread, coverage and efficiency of each estimator by simulation
    Study(Reported<study::StudyArguments>),
    /// List the built-in models, or print one to start from
    Models(models::Arguments),
    /// Print a script that completes commands and options in a shell
    Completions {
        /// The shell that will read the script
        shell: clap_complete::Shell,
    },
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
struct Common {
    #[arg(long, global = true, value_enum, default_value = "text")]
    format: Format,
    /// Override values of the model, as in `rho=0.9,b=[1,2]`
    #[arg(long, global = true, value_name = "NAME=VALUE,...")]
    set: Vec<String>,
    /// The seed of every random choice
    #[arg(long, global = true, default_value_t = crate::DEFAULT_SEED)]
    seed: u64,
    /// How many threads to use; results do not depend on it [default: all cores]
    #[arg(long, global = true, value_parser = clap::value_parser!(u16).range(1..=1024))]
    threads: Option<u16>,
    #[arg(skip)]
    host: Option<Host>,
    #[arg(skip)]
    report: Option<Destination>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
    /// For `derive`
    Latex,
}

/// What a command prints, and the status that it ends with.
struct Output {
    text: String,
    status: u8,
}

impl Common {
    fn settings(&self) -> String {
        self.set.join(",")
    }

    fn show(&self, result: impl Shown) -> Result<Output> {
        match self.host {
            Some(_) => Ok(self.keep(result)),
            None => Ok(Output { text: self.text(&result)?, status: 0 }),
        }
    }

    fn text(&self, result: &impl Shown) -> Result<String> {
        match self.format {
            Format::Text | Format::Latex => Ok(result.to_string()),
            Format::Json => Ok(result.json()? + "\n"),
        }
    }
}

/// Runs the command line on `arguments`, the first of which is the program's name, and returns the
/// exit status.
pub fn run(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let words: Vec<OsString> = arguments.into_iter().collect();
    let Arguments { command, mut common } = match Arguments::try_parse_from(&words) {
        Ok(arguments) => arguments,
        Err(error) => {
            // Nothing is left to report to if printing the message fails.
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let threads = common.threads;
    let job = || on_threads(threads, || dispatch(command, &mut common, &words));
    match crate::progress::shown(job).and_then(print) {
        Ok(status) => status,
        Err(error) => {
            let colour = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
            let _ = writeln!(std::io::stderr(), "{}", error.render(colour));
            match error.kind() {
                ErrorKind::Input => 2,
                ErrorKind::Refusal => 3,
            }
        }
    }
}

/// `words` are those of the command line, if there is one.
fn dispatch(command: Command, common: &mut Common, words: &[OsString]) -> Result<Output> {
    let page = match &command {
        Command::Derive(Reported { report, .. })
        | Command::Check(Reported { report, .. })
        | Command::Study(Reported { report, .. }) => report.as_deref(),
        Command::Fit(arguments) => arguments.report.as_deref(),
        _ => None,
    };
    common.report = page.map(|path| Destination::new(path, words)).transpose()?;
    if common.format == Format::Latex && !matches!(command, Command::Derive(_)) {
        return Err(Error::input("only `derive` has `--format latex`"));
    }
    match command {
        Command::Derive(arguments) => derive::derive(arguments.own, common),
        Command::Check(arguments) => derive::check(arguments.own, common),
        Command::Fit(arguments) => fit::run(arguments.own, common),
        Command::Codegen(arguments) => codegen::run(arguments, common),
        Command::Simulate(arguments) => study::simulate(arguments, common),
        Command::Study(arguments) => study::study(arguments.own, common),
        Command::Models(arguments) => models::run(arguments, common),
        Command::Completions { shell } => {
            let mut script = vec![];
            clap_complete::generate(shell, &mut Arguments::command(), "orthoscore", &mut script);
            Ok(Output { text: String::from_utf8_lossy(&script).into(), status: 0 })
        }
    }
}

fn on_threads(threads: Option<u16>, job: impl FnOnce() -> Result<Output> + Send) -> Result<Output> {
    let Some(threads) = threads else { return job() };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.into()).build();
    pool.map_err(|cause| Error::input(format!("cannot start {threads} threads: {cause}")))?
        .install(job)
}

fn print(output: Output) -> Result<u8> {
    let mut stdout = std::io::stdout().lock();
    match stdout.write_all(output.text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(cause) if cause.kind() != IoErrorKind::BrokenPipe => {
            Err(Error::input(format!("cannot write the result: {cause}")))
        }
        _ => Ok(output.status),
    }
}
