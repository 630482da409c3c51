//! The `orthoscore` command.

use std::process::ExitCode;

fn main() -> ExitCode {
    ExitCode::from(orthoscore::cli::run(std::env::args_os()))
}
