//! Text in, a file out.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use same_file::Handle;

use crate::diagnostic::{Error, Result};

/// Refuses an output that is one of the files that were read, under any name.
pub(crate) fn spare_inputs(output: &Path, inputs: &[&Option<PathBuf>]) -> Result<()> {
    let Some(own) = regular(output) else { return Ok(()) };
    let is_same = |input: &&PathBuf| match input.as_os_str() == "-" {
        true => Handle::stdin().is_ok_and(|stdin| stdin == own),
        false => regular(input).as_ref() == Some(&own),
    };
    match inputs.iter().copied().flatten().find(is_same) {
        Some(_) => Err(Error::input(format!("cannot write {}: it is an input", output.display()))
            .help("choose another name for the output")),
        None => Ok(()),
    }
}

/// The file appears whole or not at all. A device or a pipe is written as it stands.
pub(crate) fn write_atomically(path: &Path, text: &str) -> Result<()> {
    crate::cancel::check();
    let own = regular(path);
    let written = if own.is_some() && own == Handle::stdout().ok() {
        // Replacing it would cut the shell's redirection off from the file.
        io::stdout().write_all(text.as_bytes())
    } else if own.is_some() && own == Handle::stderr().ok() {
        io::stderr().write_all(text.as_bytes())
    } else if path.exists() && !path.is_file() {
        fs::write(path, text)
    } else {
        drop(own);
        behind_links(path).and_then(|path| replace(&path, text))
    };
    match written {
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::input(format!("cannot write {}: {cause}", path.display())))
        }
        _ => Ok(()),
    }
}

/// Only a regular file is opened, since opening a pipe waits for its other end.
fn regular(path: &Path) -> Option<Handle> {
    path.is_file().then(|| Handle::from_path(path).ok())?
}

/// Where symbolic links lead, whether or not a file is there yet.
fn behind_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        match fs::read_link(&path) {
            Ok(target) => path = path.with_file_name(target),
            Err(_) => return Ok(path),
        }
    }
    Err(io::Error::other("its symbolic links run in a circle"))
}

fn replace(path: &Path, text: &str) -> io::Result<()> {
    let permissions = fs::metadata(path).ok().map(|old| old.permissions());
    if permissions.as_ref().is_some_and(fs::Permissions::readonly) {
        return Err(ErrorKind::PermissionDenied.into());
    }
    let folder = path.parent().unwrap_or(path);
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Some(permissions) = permissions {
        file.as_file().set_permissions(permissions)?;
    }
    file.as_file_mut().write_all(text.as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    Ok(())
}
