//! Line ends, be they LF, CRLF or CR.

use memchr::memchr_iter;

pub fn count_lines(text: &str) -> u64 {
    let bytes = text.as_bytes();
    let lone_returns = memchr_iter(b'\r', bytes).filter(|at| bytes.get(at + 1) != Some(&b'\n'));
    (memchr_iter(b'\n', bytes).count() + lone_returns.count()) as u64
}

pub fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
