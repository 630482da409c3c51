//! A path in; its format, and its bytes as often as they are needed, out.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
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
    store: Mutex<Store>,
    gzip: bool,
}

/// A file. What can be read only once is copied into a nameless one as it is first read.
pub(super) struct Store {
    pub file: File,
    /// What has not been copied yet.
    rest: Option<Box<dyn Read + Send>>,
    copied: u64,
}

impl Store {
    fn open(path: &Path) -> io::Result<Self> {
        if path == Path::new("-") {
            return Self::copying(io::stdin());
        }
        let file = File::open(path)?;
        match file.metadata()?.is_file() {
            true => Ok(Self { file, rest: None, copied: 0 }),
            false => Self::copying(file),
        }
    }

    fn copying(stream: impl Read + Send + 'static) -> io::Result<Self> {
        Ok(Self { file: tempfile::tempfile()?, rest: Some(Box::new(stream)), copied: 0 })
    }
}

impl Read for Store {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        let Some(rest) = self.rest.as_mut().filter(|_| count == 0 && !buffer.is_empty()) else {
            return Ok(count);
        };
        let count = rest.read(buffer)?;
        self.copied += count as u64;
        limits::BYTES.check(self.copied, "it").map_err(io::Error::other)?;
        self.file.write_all(&buffer[..count])?;
        if count == 0 {
            self.rest = None;
        }
        Ok(count)
    }
}

/// A stream, and how many bytes it has given.
struct Counted<R>(R, u64);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| self.1 += count as u64)
    }
}

/// The contents of a gzip stream, within the limit on expansion.
struct Unpacked<R>(Counted<MultiGzDecoder<Counted<R>>>);

impl<R: Read> Unpacked<R> {
    fn new(packed: R) -> Self {
        Self(Counted(MultiGzDecoder::new(Counted(packed, 0)), 0))
    }
}

impl<R: Read> Read for Unpacked<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let Counted(decoder, unpacked) = &self.0;
        limits::check_expansion(decoder.get_ref().1, *unpacked)?;
        self.0.read(buffer)
    }
}

impl Bytes {
    pub fn open(path: &Path) -> Result<(Self, Format)> {
        let piped = path == Path::new("-");
        let name = if piped { "standard input".into() } else { path.display().to_string() };
        let store = Store::open(path).map_err(|cause| unreadable(&name, cause))?;
        let mut bytes = Self { name, store: Mutex::new(store), gzip: false };
        limits::BYTES.check(bytes.size()?, &bytes.name)?;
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
        Ok((if format == Format::Text { bytes } else { bytes.whole()? }, format))
    }

    /// The same with all the contents in the file, unpacked.
    fn whole(self) -> Result<Self> {
        let Self { name, store, gzip } = self;
        let mut store = store.into_inner().unwrap_or_else(PoisonError::into_inner);
        let complete = || {
            if gzip {
                store.file.rewind()?;
                store = Store::copying(Unpacked::new(store))?;
            }
            if store.rest.is_some() {
                io::copy(&mut store, &mut io::sink())?;
            }
            io::Result::Ok(store)
        };
        let store = complete().map_err(|cause| unreadable(&name, cause))?;
        Ok(Self { name, store: Mutex::new(store), gzip: false })
    }

    pub fn size(&self) -> Result<u64> {
        Ok(self.lock()?.file.metadata().map_err(|cause| self.unreadable(cause))?.len())
    }

    fn magic(&self) -> Result<Vec<u8>> {
        let mut magic = Vec::with_capacity(16);
        let read = self.stream(&mut *self.lock()?).take(16).read_to_end(&mut magic);
        read.map(|_| magic).map_err(|cause| self.unreadable(cause))
    }

    /// The store, at its start.
    pub fn lock(&self) -> Result<MutexGuard<'_, Store>> {
        let mut store = self.store.lock().unwrap_or_else(PoisonError::into_inner);
        store.file.rewind().map_err(|cause| self.unreadable(cause))?;
        Ok(store)
    }

    /// The contents of the locked store, decompressed.
    pub fn stream<'f>(&self, store: &'f mut Store) -> Box<dyn Read + Send + 'f> {
        match (self.gzip, store.rest.is_some()) {
            (true, _) => Box::new(Unpacked::new(store)),
            (false, true) => Box::new(store),
            // A file fills a buffer that has not been zeroed.
            (false, false) => Box::new(&store.file),
        }
    }

    pub fn unreadable(&self, cause: impl Display) -> Error {
        unreadable(&self.name, cause)
    }
}

fn unreadable(name: &str, cause: impl Display) -> Error {
    Error::input(format!("cannot read {name}: {cause}"))
}

pub(super) fn encoding_of(text: &[u8]) -> &'static Encoding {
    let name = csv_nose::detect_encoding(text).name;
    Encoding::for_label(name.as_bytes()).unwrap_or(encoding_rs::UTF_8)
}
