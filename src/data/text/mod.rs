//! Delimited text in, cells out.
//!
//! The file is cut into blocks of whole records. Threads parse them and add them to the columns
//! in the file's order, so neither the values nor the first error depend on the threads, and only
//! a few blocks are in memory at a time.

mod block;
mod decimal;
mod fields;
mod layout;

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::sync::{Mutex, PoisonError};

use encoding_rs::{Encoding, UTF_8};
use encoding_rs_io::DecodeReaderBytesBuilder;
use rayon::iter::{ParallelBridge, ParallelIterator};

use super::bytes::{Bytes, Store, encoding_of};
use super::collect::{Opened, Scan, Source};
use super::header::SAMPLE_ROWS;
use super::limits;
use crate::diagnostic::{Error, Result};
use block::{Block, Fault};
use layout::Layout;

/// Small enough to be parsed while it is still in the cache.
const BLOCK_BYTES: usize = 256 << 10;
const HEAD_BYTES: usize = 32 << 10;

struct Text {
    bytes: Bytes,
    encoding: &'static Encoding,
    /// The length of a UTF-8 byte-order mark, if there is one.
    mark: usize,
    layout: Layout,
}

pub(super) fn open(bytes: Bytes) -> Result<Opened> {
    let name = &bytes.name;
    let read = |encoding| {
        head(decode(&bytes, &mut *bytes.lock()?, encoding)).map_err(|e| bytes.unreadable(e))
    };
    let mut text = read(UTF_8)?;
    let encoding = encoding_of(&text);
    if encoding != UTF_8 {
        text = read(encoding)?;
    }
    if text.contains(&0) {
        return Err(bytes.unreadable("it is not delimited text, Parquet, Stata or Excel").help(
            "save it as CSV in UTF-8; UTF-16 needs a byte-order mark, and only gzip is unpacked",
        ));
    }
    limits::RECORD.check(text.len(), &format!("the top of {name}"))?;
    let mark = if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 };
    let Some((names, layout)) = layout::detect(&text[mark..]) else {
        let cause = if text.contains(&b'"') { "a quote is never closed" } else { "it is empty" };
        return Err(Error::input(format!("{name} has no header and no rows: {cause}")));
    };
    Ok((names, Box::new(Text { bytes, encoding, mark, layout })))
}

/// The locked file as UTF-8.
fn decode<'f>(
    bytes: &Bytes,
    store: &'f mut Store,
    encoding: &'static Encoding,
) -> Box<dyn Read + Send + 'f> {
    let stream = bytes.stream(store);
    if encoding == UTF_8 {
        return stream;
    }
    Box::new(DecodeReaderBytesBuilder::new().encoding(Some(encoding)).build(stream))
}

/// Whole lines from the start, enough to show the layout.
fn head(mut stream: impl Read) -> io::Result<Vec<u8>> {
    let mut text = Vec::new();
    loop {
        let wanted = text.len().max(HEAD_BYTES);
        if fill(&mut stream, &mut text, wanted)? {
            return Ok(text);
        }
        let lines = text.split(|byte| b"\n\r".contains(byte)).filter(|line| !line.is_empty());
        let enough = if text.len() < BLOCK_BYTES { SAMPLE_ROWS } else { 3 };
        if lines.take(enough + 1).count() > enough {
            let end = memchr::memrchr2(b'\n', b'\r', &text[..text.len() - 1]).unwrap_or(0);
            text.truncate(end + 1);
            return Ok(text);
        } else if text.len() as u64 > limits::RECORD.most {
            return Ok(text);
        }
    }
}

/// Adds `wanted` bytes to `text`, and says whether the stream ended first.
fn fill(stream: &mut impl Read, text: &mut Vec<u8>, wanted: usize) -> io::Result<bool> {
    text.reserve_exact(wanted);
    Ok(stream.take(wanted as u64).read_to_end(text)? < wanted)
}

/// Why the rest of a file cannot be cut into blocks.
enum Halt {
    Error(Error),
    /// At this line of the block.
    Fault(usize, Fault),
}

/// Cuts a stream into blocks of whole records.
struct Blocks<'t, R> {
    source: &'t Text,
    stream: R,
    carried: Vec<u8>,
    size: usize,
    finished: bool,
}

impl<R: Read> Blocks<'_, R> {
    fn cut(&mut self) -> std::result::Result<Vec<u8>, Halt> {
        let Text { bytes, layout, .. } = self.source;
        let mut text = std::mem::take(&mut self.carried);
        loop {
            let wanted = BLOCK_BYTES.max(text.len()).min(limits::RECORD.most as usize - text.len());
            let ended = fill(&mut self.stream, &mut text, wanted);
            if ended.map_err(|cause| Halt::Error(bytes.unreadable(cause)))? {
                return Ok(text);
            }
            self.size += wanted;
            limits::BYTES.check(self.size, &bytes.name).map_err(Halt::Error)?;
            let end = fields::whole_records(&text, layout.delimiter);
            if end > 0 {
                self.carried = text.split_off(end);
                self.finished = false;
                return Ok(text);
            } else if text.len() as u64 >= limits::RECORD.most {
                return Err(Halt::Fault(0, Fault::TooLong));
            }
        }
    }
}

impl<R: Read> Iterator for Blocks<'_, R> {
    type Item = std::result::Result<Vec<u8>, Halt>;

    fn next(&mut self) -> Option<Self::Item> {
        (!std::mem::replace(&mut self.finished, true)).then(|| self.cut())
    }
}

/// Joins parsed blocks in order, whatever the order in which they arrive.
struct Assembly<'t> {
    source: &'t Text,
    scan: &'t mut Scan,
    early: BTreeMap<usize, std::result::Result<Block, Halt>>,
    next: usize,
    line: usize,
    trailing_blanks: usize,
}

impl Assembly<'_> {
    fn add(&mut self, index: usize, block: std::result::Result<Block, Halt>) -> Result<()> {
        let Text { bytes, layout, .. } = self.source;
        self.early.insert(index, block);
        while let Some(block) = self.early.remove(&self.next) {
            let block = block.map_err(|halt| match halt {
                Halt::Error(error) => error,
                Halt::Fault(line, fault) => {
                    let place = format!("line {} of {}", self.line + line + 1, bytes.name);
                    fault.explain(&place, layout)
                }
            })?;
            if block.trailing_blanks < block.scan.rows {
                self.trailing_blanks = 0;
            }
            self.trailing_blanks += block.trailing_blanks;
            self.scan.reserve(block.scan.rows, &bytes.name)?;
            self.scan.append(block.scan, self.line);
            self.line += block.lines;
            self.next += 1;
        }
        Ok(())
    }
}

impl Source for Text {
    fn scan(&self, scan: &mut Scan) -> Result<()> {
        let Self { bytes, layout, .. } = self;
        let mut store = bytes.lock()?;
        let mut stream = decode(bytes, &mut store, self.encoding);
        let skipped = self.mark + layout.skipped_bytes;
        fill(&mut stream, &mut Vec::new(), skipped).map_err(|cause| bytes.unreadable(cause))?;
        scan.places.within = Some(("line", bytes.name.clone()));
        scan.convention = layout.convention;

        let mut order: Vec<usize> = (0..scan.collectors.len()).collect();
        order.sort_by_key(|&index| scan.collectors[index].0);
        let pattern = scan.blank(0);
        let parse = |text: Vec<u8>| {
            let rows = memchr::memchr_iter(b'\n', &text).count().min(text.len() / layout.width);
            block::parse(&text, layout, &order, pattern.blank(rows + 1))
                .map_err(|(line, fault)| Halt::Fault(line, fault))
        };
        let (early, line) = (BTreeMap::new(), layout.skipped_lines);
        let assembly = Assembly { source: self, scan, early, next: 0, line, trailing_blanks: 0 };
        let assembly = Mutex::new(assembly);
        let work = |(index, text): (usize, std::result::Result<Vec<u8>, Halt>)| {
            let block = text.and_then(parse);
            assembly.lock().unwrap_or_else(PoisonError::into_inner).add(index, block)
        };
        let mut blocks = Blocks { source: self, stream, carried: vec![], size: 0, finished: false };
        // A file of one block never starts the thread pool.
        blocks.next().map_or(Ok(()), |first| work((0, first)))?;
        if !blocks.finished {
            (1..).zip(blocks).par_bridge().try_for_each(work)?;
        }
        let assembly = assembly.into_inner().unwrap_or_else(PoisonError::into_inner);
        assembly.scan.truncate(assembly.scan.rows - assembly.trailing_blanks);
        Ok(())
    }
}
