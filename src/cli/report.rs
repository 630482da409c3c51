//! `--report FILE.html`, for the commands that have it.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use super::Common;
use crate::{Error, Report, Result};

#[derive(clap::Args)]
pub struct Reported<T: clap::Args> {
    /// Also write a page with formulas and pictures, which needs no other file
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    #[command(flatten)]
    pub own: T,
}

pub struct Destination {
    path: PathBuf,
    /// The command line, as a shell would take it.
    command: Option<String>,
}

impl Destination {
    /// Refuses a path that cannot be right before any work is done.
    pub fn new(path: &Path, words: &[OsString]) -> Result<Self> {
        let is_page =
            |ending: &str| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(ending));
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let refusal =
            |cause: &str| Error::input(format!("cannot write {}: {cause}", path.display()));
        // This also keeps `--report data.csv` from replacing the data.
        if !is_page("html") && !is_page("htm") {
            return Err(
                refusal("the name of a report ends in .html").help("write `--report page.html`")
            );
        } else if folder.is_some_and(|folder| !folder.is_dir()) {
            return Err(refusal("its folder does not exist"));
        }
        // Any other word may name the model or the data.
        let named = words.windows(2).filter(|pair| pair[0] != "--report");
        for input in named.map(|pair| Some(PathBuf::from(&pair[1]))) {
            crate::data::spare_inputs(path, &[&input])?;
        }
        let quoted = |word: &OsString| {
            let word = word.to_string_lossy();
            let is_plain = |c: char| c.is_alphanumeric() || "-_=.,/:+".contains(c);
            match word.chars().all(is_plain) && !word.is_empty() {
                true => format!(" {word}"),
                false => format!(" '{}'", word.replace('\'', r"'\''")),
            }
        };
        let command = format!("orthoscore{}", words.iter().skip(1).map(quoted).collect::<String>());
        Ok(Self { path: path.into(), command: (!words.is_empty()).then_some(command) })
    }
}

impl Common {
    /// Makes and writes the page, if one was asked for.
    pub(super) fn save(&self, page: impl FnOnce() -> Report) -> Result<()> {
        let Some(Destination { path, command }) = &self.report else { return Ok(()) };
        command.iter().fold(page(), |page, command| page.made_by(command)).save(path)
    }
}
