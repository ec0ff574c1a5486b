//! The three formats of `COPY`: text, CSV and binary.

mod batches;
mod options;
mod reader;
#[cfg(test)]
mod tests;
mod writer;

pub use self::batches::Batches;
pub use self::options::{CopyFormat, CopyOptions};
pub use self::reader::Reader;
pub use self::writer::Writer;

/// How the binary format begins. Flags and the length of an extension follow.
const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";

/// The bytes that the text format writes as a backslash and a letter.
const ESCAPES: [(u8, u8); 6] =
    [(b'\n', b'n'), (b'\r', b'r'), (b'\t', b't'), (0x08, b'b'), (0x0b, b'v'), (0x0c, b'f')];
