//! Does a source's blocking reads on a thread of their own.
//!
//! That lets decompression run beside parsing, and lets a quiet stream give up the lines that it
//! has instead of waiting for a full block.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{self, Receiver};
use std::thread;

use encoding_rs_io::DecodeReaderBytesBuilder;
use headwater_base::Result;

use super::Input;
use crate::{Content, Message, Offset, is_line_end};

pub const READ_SIZE: usize = 1 << 17;
const READS_AHEAD: usize = 16;

/// Some text, and the span and offset of each message in it, if the source gives messages.
pub type Received = (Vec<u8>, Vec<(Range<usize>, Offset)>);

/// Opens the input. `None` in the channel is its end; after a request to stop it only closes.
pub fn start(input: &Input) -> Result<Receiver<Result<Option<Received>>>> {
    let mut reads: Box<dyn Iterator<Item = _> + Send> = match input.open()?.0 {
        Content::Bytes(bytes) => Box::new(as_utf8(bytes, input.clone())),
        Content::Messages(batches) => {
            let input = input.clone();
            Box::new(batches.map(move |batch| Ok(as_lines(batch?, &input))))
        }
    };
    let ((sender, received), stop) = (mpsc::sync_channel(READS_AHEAD), input.stop.clone());
    let run = move || {
        loop {
            // One more read takes what the stream held at the request.
            let (is_last, read) = (stop.is_requested(), reads.next().transpose());
            let has_more = matches!(read, Ok(Some(_)));
            if sender.send(read).is_err() || !has_more || is_last {
                return;
            }
        }
    };
    let thread = thread::Builder::new().name("ingest-read".to_owned());
    thread.spawn(run).map(|_| received).map_err(|cause| input.io_error(&cause))
}

fn as_utf8(bytes: impl Read, input: Input) -> impl Iterator<Item = Result<Received>> {
    // UTF-8 passes untouched, so that damage is reported and not replaced.
    let encoding = input.options.encoding.filter(|encoding| *encoding != encoding_rs::UTF_8);
    let mut builder = DecodeReaderBytesBuilder::new();
    let mut text = builder.encoding(encoding).utf8_passthru(true).strip_bom(true).build(bytes);
    let mut buffer = vec![0; READ_SIZE];
    std::iter::from_fn(move || {
        loop {
            return match text.read(&mut buffer) {
                Ok(0) => None,
                Ok(count) => Some(Ok((buffer[..count].to_vec(), Vec::new()))),
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => continue,
                Err(cause) => Some(Err(input.io_error(&cause))),
            };
        }
    })
}

fn as_lines(batch: Vec<Message>, input: &Input) -> Received {
    let (mut text, mut messages) = Received::default();
    for Message { offset, payload } in batch {
        let length = payload.iter().rposition(|byte| !is_line_end(byte)).map_or(0, |last| last + 1);
        messages.push((text.len()..text.len() + length, offset));
        text.extend_from_slice(&payload[..length]);
        text.push(b'\n');
    }
    input.bytes_read.fetch_add(text.len() as u64, Ordering::Relaxed);
    (text, messages)
}
