//! Users' text within SQL that we write, where it must stay text.

/// A string, as in `'it''s'`.
pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// A name, which may then be a keyword or have capitals, as in `"Order"`.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}
