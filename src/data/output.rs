//! Text in, a file out.

use std::io::Write;
use std::path::Path;

use crate::diagnostic::{Error, Result};

/// The file appears whole or not at all.
pub(crate) fn write_atomically(path: &Path, text: &str) -> Result<()> {
    crate::cancel::check();
    let write = || {
        let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let create = |path: &Path| std::fs::File::create_new(path);
        let mut file =
            tempfile::Builder::new().make_in(folder.unwrap_or(Path::new(".")), create)?;
        file.write_all(text.as_bytes())?;
        file.persist(path)?;
        std::io::Result::Ok(())
    };
    write().map_err(|cause| Error::input(format!("cannot write {}: {cause}", path.display())))
}
