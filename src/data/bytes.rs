//! A path in; its format, and its bytes as often as they are needed, out.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};

use encoding_rs::Encoding;
use flate2::read::MultiGzDecoder;

use super::limits;
use crate::diagnostic::{Error, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Text,
    Parquet,
    Stata,
    /// `.xlsx`, which is a zip archive.
    Workbook,
    /// `.xls`.
    OldWorkbook,
}

pub(super) struct Bytes {
    pub name: String,
    /// Locked for a whole pass, since readers share the position in the file.
    file: Mutex<File>,
    gzip: bool,
}

impl Bytes {
    pub fn open(path: &Path) -> Result<(Self, Format)> {
        let piped = path == Path::new("-");
        let name = if piped { "standard input".into() } else { path.display().to_string() };
        let failed = |cause| unreadable(&name, cause);
        let mut file = if piped { spool(io::stdin()) } else { File::open(path) }.map_err(failed)?;
        if !file.metadata().map_err(failed)?.is_file() {
            file = spool(file).map_err(failed)?;
        }
        let mut bytes = Self { name, file: Mutex::new(file), gzip: false };
        let mut magic = bytes.magic()?;
        if magic.starts_with(&[0x1f, 0x8b]) {
            bytes.gzip = true;
            magic = bytes.magic()?;
        }
        let format = match magic[..] {
            [b'P', b'A', b'R', b'1', 0..0x20, ..] => Format::Parquet,
            [b'P', b'K', 3, 4, ..] => Format::Workbook,
            [0xd0, 0xcf, 0x11, 0xe0, ..] => Format::OldWorkbook,
            // Before release 117: the release, the byte order and the file type.
            [102..=115, 0..=2, 1, ..] => Format::Stata,
            _ if magic.starts_with(b"<stata_dta>") => Format::Stata,
            _ => Format::Text,
        };
        // Only text is read from front to back.
        if bytes.gzip && format != Format::Text {
            let file = spool(bytes.stream(&*bytes.lock()?)).map_err(|e| bytes.unreadable(e))?;
            bytes = Self { name: bytes.name, file: Mutex::new(file), gzip: false };
        }
        let size = bytes.lock()?.metadata().map_err(|cause| bytes.unreadable(cause))?.len();
        limits::BYTES.check(size, &bytes.name)?;
        Ok((bytes, format))
    }

    fn magic(&self) -> Result<Vec<u8>> {
        let mut magic = Vec::with_capacity(16);
        let read = self.stream(&*self.lock()?).take(16).read_to_end(&mut magic);
        read.map(|_| magic).map_err(|cause| self.unreadable(cause))
    }

    /// The file, at its start.
    pub fn lock(&self) -> Result<MutexGuard<'_, File>> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.rewind().map_err(|cause| self.unreadable(cause))?;
        Ok(file)
    }

    /// The contents of the locked file, decompressed.
    pub fn stream<'f>(&self, file: &'f File) -> Box<dyn Read + Send + 'f> {
        if self.gzip { Box::new(MultiGzDecoder::new(file)) } else { Box::new(file) }
    }

    pub fn unreadable(&self, cause: impl Display) -> Error {
        unreadable(&self.name, cause)
    }
}

fn unreadable(name: &str, cause: impl Display) -> Error {
    Error::input(format!("cannot read {name}: {cause}"))
}

/// Copies what can be read only once into a nameless temporary file, stopping just past the limit.
fn spool(stream: impl Read) -> io::Result<File> {
    let mut file = tempfile::tempfile()?;
    io::copy(&mut stream.take(limits::BYTES.most + 1), &mut file)?;
    Ok(file)
}

pub(super) fn encoding_of(text: &[u8]) -> &'static Encoding {
    let name = csv_nose::detect_encoding(text).name;
    Encoding::for_label(name.as_bytes()).unwrap_or(encoding_rs::UTF_8)
}
