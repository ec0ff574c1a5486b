//! Cuts a stream of bytes into blocks of whole lines.
//!
//! A thread does the blocking reads. That lets decompression run beside parsing, and lets a quiet
//! pipe give up the lines that it has instead of waiting for a full block.

use std::fmt::Display;
use std::io::{self, Read};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, SyncSender};
use std::time::{Duration, Instant};
use std::{mem, thread};

use encoding_rs_io::DecodeReaderBytesBuilder;
use headwater::{Error, Result};

use super::bytes::{Bytes, Input};
use crate::ingest::IngestArgs;
use crate::ingest::invalid;
use crate::ingest::rows::Problem;

const BLOCK_SIZE: usize = 1 << 20;
const READ_SIZE: usize = 1 << 17;
const READS_AHEAD: usize = 16;

/// Whole lines, each with its line end.
#[derive(Debug)]
pub struct Block {
    pub text: String,
    /// The number of the first, from 1.
    pub line: u64,
    pub is_last: bool,
}

impl Block {
    pub(super) fn line_at(&self, position: usize) -> u64 {
        self.line + count_lines(&self.text[..position])
    }
}

/// Counts line ends, be they LF, CRLF or CR.
pub fn count_lines(text: &str) -> u64 {
    // Counting in bytes, a short run at a time, lets the compiler use whole vector registers.
    let feeds_in = |run: &[u8]| run.iter().map(|byte| u8::from(*byte == b'\n')).sum::<u8>();
    let feeds: usize = text.as_bytes().chunks(128).map(|run| usize::from(feeds_in(run))).sum();
    let lone_returns = text.match_indices('\r').filter(|(at, _)| !text[at + 1..].starts_with('\n'));
    (feeds + lone_returns.count()) as u64
}

pub(super) fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}

pub(super) struct Text {
    input: Input,
    max_line_size: usize,
    /// An empty read is the end.
    reads: Receiver<io::Result<Vec<u8>>>,
    has_ended: bool,
    /// What no block has taken yet, and the number of its first line.
    pending: Vec<u8>,
    line: u64,
    /// The last block ended in a CR, whose LF may be still to come.
    after_return: bool,
}

impl Text {
    pub fn new(input: &Input, bytes: Bytes, args: &IngestArgs) -> Result<Self> {
        // UTF-8 passes untouched, so that damage is reported and not replaced.
        let text = DecodeReaderBytesBuilder::new()
            .encoding(args.encoding)
            .utf8_passthru(true)
            .strip_bom(true)
            .build(bytes);
        let (sender, reads) = mpsc::sync_channel(READS_AHEAD);
        let thread = thread::Builder::new().name("ingest-read".to_owned());
        thread.spawn(move || pump(text, &sender)).map_err(|cause| input.error(&cause))?;
        Ok(Self {
            input: input.clone(),
            max_line_size: args.max_line_size,
            reads,
            has_ended: false,
            pending: Vec::new(),
            line: 1,
            after_return: false,
        })
    }

    /// The next lines. With `linger`, it waits that long for a block to fill once bytes have come.
    pub fn next(&mut self, linger: Option<Duration>) -> Result<Option<Block>> {
        while !self.has_ended {
            if self.pending.len() > self.max_line_size {
                return Err(self.too_long(self.line));
            }
            self.gather(linger)?;
            if self.has_ended && self.pending.last().is_some_and(|byte| !is_line_end(byte)) {
                self.pending.push(b'\n');
            }
            if let Some(last) = self.pending.iter().rposition(is_line_end) {
                let rest = self.pending.split_off(last + 1);
                let lines = mem::replace(&mut self.pending, rest);
                return self.block(lines).map(Some);
            }
        }
        Ok(None)
    }

    /// Takes back the end of the latest block, to offer it again with what follows.
    pub fn give_back(&mut self, rest: &str) {
        self.pending.splice(..0, rest.bytes());
        self.line -= count_lines(rest);
        self.after_return = false;
    }

    /// Checks the size of the record at `start`, which the limit on a block's rest did not catch.
    pub fn check_size(&self, block: &Block, start: usize, size: usize) -> Result<()> {
        if size > self.max_line_size { Err(self.too_long(block.line_at(start))) } else { Ok(()) }
    }

    /// An error that ends the run, whatever `--rejects` says.
    pub fn error(&self, line: u64, problem: &Problem) -> Error {
        invalid(problem.at(format_args!("{}, line {line}", self.input)))
    }

    fn refusal(&self, line: u64, reason: impl Display) -> Error {
        self.error(line, &Problem::of_row(reason))
    }

    fn gather(&mut self, linger: Option<Duration>) -> Result<()> {
        // Doubling keeps the work linear when a long record is given back again and again.
        let enough = BLOCK_SIZE.max(2 * self.pending.len());
        let mut deadline: Option<Instant> = None;
        while self.pending.len() < enough && !self.has_ended {
            let read = match deadline {
                None => self.reads.recv().map_err(RecvTimeoutError::from),
                Some(end) => self.reads.recv_timeout(end.saturating_duration_since(Instant::now())),
            };
            let read = match read {
                Ok(read) => read,
                Err(RecvTimeoutError::Timeout) => break,
                Err(RecvTimeoutError::Disconnected) => Err(io::ErrorKind::BrokenPipe.into()),
            };
            let bytes = read.map_err(|cause| self.input.error(&cause))?;
            self.has_ended = bytes.is_empty();
            let after_return = mem::take(&mut self.after_return) && self.pending.is_empty();
            self.pending
                .extend(bytes.strip_prefix(b"\n").filter(|_| after_return).unwrap_or(&bytes));
            deadline = deadline.or_else(|| Some(Instant::now() + linger?));
        }
        Ok(())
    }

    fn block(&mut self, lines: Vec<u8>) -> Result<Block> {
        let text = String::from_utf8(lines).map_err(|error| {
            let valid = error.as_bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid());
            self.not_unicode(self.line + count_lines(valid))
        })?;
        // UTF-16 without its mark is valid UTF-8, but half of it is NUL.
        if self.line == 1 && text.bytes().take(2).any(|byte| byte == 0) {
            return Err(self.not_unicode(1));
        }
        let line = self.line;
        self.line += count_lines(&text);
        self.after_return = text.ends_with('\r');
        Ok(Block { text, line, is_last: self.has_ended })
    }

    fn not_unicode(&self, line: u64) -> Error {
        self.refusal(
            line,
            "this is not UTF-8, nor UTF-16 with a byte-order mark. Save it as \"CSV UTF-8\", or \
             name its encoding, as in --encoding windows-1252. \
             If it is Parquet, pass --input-format parquet",
        )
    }

    fn too_long(&self, line: u64) -> Error {
        let reason = format!(
            "the line is longer than {} bytes. \
             Raise --max-line-size, or look for a quote that is never closed",
            self.max_line_size
        );
        self.refusal(line, reason)
    }
}

/// Sends what `text` gives until it ends or fails, or nobody listens.
fn pump(mut text: impl Read, sender: &SyncSender<io::Result<Vec<u8>>>) {
    let mut buffer = vec![0; READ_SIZE];
    loop {
        let read = match text.read(&mut buffer) {
            Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
            read => read.map(|count| buffer[..count].to_vec()),
        };
        let has_more = read.as_ref().is_ok_and(|bytes| !bytes.is_empty());
        if sender.send(read).is_err() || !has_more {
            return;
        }
    }
}
