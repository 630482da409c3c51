//! A command's words and a [`Host`] in; its result, unprinted, out.
//!
//! Python's keywords come this way, so an option is declared, checked and given its default once.

use std::cell::RefCell;
use std::ffi::OsString;

use clap::{ArgAction, CommandFactory, FromArgMatches};

use super::{Arguments, Host, Shown, dispatch};
use crate::{Error, Result};

/// A command that has been read and can be run.
pub struct Request(Arguments);

thread_local! {
    /// Building it takes longer than a small fit.
    static PARSER: RefCell<clap::Command> = RefCell::new(Arguments::command());
}

/// The long name of each option of a command, and whether it may be repeated.
pub fn options(command: &str) -> Vec<(String, bool)> {
    let whole = Arguments::command();
    let own = whole.find_subcommand(command).into_iter().flat_map(clap::Command::get_arguments);
    let describe = |option: &clap::Arg| {
        Some((option.get_long()?.into(), matches!(option.get_action(), ArgAction::Append)))
    };
    own.chain(whole.get_arguments()).filter_map(describe).collect()
}

impl Request {
    /// The first word is the command's name.
    pub fn parse(words: Vec<OsString>) -> Result<Self> {
        let words = ["orthoscore".into()].into_iter().chain(words);
        let matches = PARSER.with_borrow_mut(|parser| parser.try_get_matches_from_mut(words));
        let arguments = matches.and_then(|mut own| Arguments::from_arg_matches_mut(&mut own));
        arguments.map(Self).map_err(|error| {
            // What follows the first paragraph is the usage of the command line.
            let text = error.render().to_string();
            let cause = text.trim_start_matches("error: ").split("\n\n").next().unwrap_or_default();
            Error::input(cause.lines().map(str::trim).collect::<Vec<_>>().join(" "))
        })
    }

    pub fn threads(&self) -> Option<u16> {
        self.0.common.threads
    }

    /// Runs on the current pool of threads.
    pub fn run(self, host: Host) -> Result<Box<dyn Shown>> {
        let Arguments { command, mut common } = self.0;
        common.host = Some(host);
        dispatch(command, &mut common, &[])?;
        let result = common.host.and_then(|host| host.result.into_inner());
        result.ok_or_else(|| Error::input("these options only print, and give no result"))
    }
}
