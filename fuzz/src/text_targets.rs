//! Any text, as the shell's statements, and as the CSV and JSON that `ingest` reads.

use headwater_base::script::Splitter;

use crate::json;
use crate::records::{Dialect, Quoting, Records};

/// The statements are the same, whether the text comes whole or byte by byte.
pub fn sql_statements(input: &[u8]) {
    let split = |size: usize| {
        let (mut splitter, mut found) = (Splitter::default(), Vec::new());
        for piece in input.chunks(size).chain([&[][..]]) {
            splitter.push(piece);
            while let Some(statement) = splitter.next_statement(piece.is_empty()).ok()? {
                found.push(statement);
            }
        }
        Some(found)
    };
    assert_eq!(split(1), split(usize::MAX));
}

/// Where blocks are cut agrees with how their records are read.
pub fn csv_records(input: &[u8]) {
    let text = String::from_utf8_lossy(input) + "\n";
    for is_padded in [false, true] {
        let dialect = Dialect { delimiter: b',', is_padded };
        let (mut records, mut open) = (Records::new(&text, 0, dialect), None);
        while let Some(record) = records.next() {
            open = (record.quoting == Quoting::Open).then_some(record.span.start);
        }
        assert_eq!(dialect.open_record(&text, 0), open);
    }
}

/// Whatever `serde_json` reads as an array is one.
pub fn json_lines(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    for text in [format!("[{text}]"), format!("{{\"a\":{text}}}"), text.into_owned()] {
        json::each_entry(&text, |key, value| drop((json::encode(key), json::encode(value))));
        let is_array = serde_json::from_str::<Vec<serde_json::Value>>(&text).is_ok();
        assert!(json::array(&text).is_ok() || !is_array);
    }
}
