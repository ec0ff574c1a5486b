//! The envelopes that `kcat -J` prints around Kafka's messages.

use memchr::memmem;

use crate::json::Object;

pub fn is_envelope(object: &Object) -> bool {
    object.has_all(&["topic", "partition", "offset", "payload"])
}

/// The lines, with `\xNN` for each byte of a key or header that is not UTF-8. `kcat` prints those
/// as they are, before the payload.
pub fn with_keys_as_text(lines: &[u8]) -> Vec<u8> {
    let (mut text, payload) = (Vec::new(), memmem::Finder::new(br#","payload":"#));
    for line in lines.split_inclusive(|byte| *byte == b'\n') {
        let end = line.starts_with(br#"{"topic":"#).then(|| payload.find(line)).flatten();
        let (head, rest) = line.split_at(end.unwrap_or(0));
        for chunk in head.utf8_chunks() {
            text.extend(chunk.valid().as_bytes());
            for byte in chunk.invalid() {
                text.extend(format!(r"\\x{byte:02x}").as_bytes());
            }
        }
        text.extend(rest);
    }
    text
}
