//! The text of an array, as `{1,NULL,"a b"}`.

use std::iter::Peekable;
use std::str::Chars;

use bytes::{BufMut, BytesMut};
use headwater::Result;
use headwater_base::sqlstate;

use crate::errors::error;

/// As in PostgreSQL.
pub const MAX_DIMENSIONS: usize = 6;

pub enum Item {
    Null,
    Text(String),
    Array(Vec<Item>),
}

pub fn put_item(out: &mut BytesMut, text: &[u8]) {
    let is_special = |byte: &u8| b"{},\"\\ \t\n\r\x0b\x0c".contains(byte);
    if !text.is_empty() && !text.eq_ignore_ascii_case(b"null") && !text.iter().any(is_special) {
        return out.put_slice(text);
    }
    out.put_u8(b'"');
    for byte in text {
        out.put_slice(if matches!(byte, b'"' | b'\\') { b"\\" } else { b"" });
        out.put_u8(*byte);
    }
    out.put_u8(b'"');
}

pub fn items_of(text: &str) -> Result<Vec<Item>> {
    let mut rest = text.trim_ascii().chars().peekable();
    array(&mut rest, 1).filter(|_| rest.next().is_none()).ok_or_else(|| {
        let message = format!("'{text:.60}' is not an array: write it as {{1,2}}");
        error(sqlstate::INVALID_TEXT_REPRESENTATION, message)
    })
}

fn array(rest: &mut Peekable<Chars>, depth: usize) -> Option<Vec<Item>> {
    rest.next_if(|first| *first == '{' && depth <= MAX_DIMENSIONS)?;
    let mut items = Vec::new();
    loop {
        skip_space(rest);
        match rest.peek()? {
            '}' if items.is_empty() => {}
            '{' => items.push(Item::Array(array(rest, depth + 1)?)),
            _ => items.push(item(rest)?),
        }
        skip_space(rest);
        match rest.next()? {
            '}' => return Some(items),
            ',' => {}
            _ => return None,
        }
    }
}

fn item(rest: &mut Peekable<Chars>) -> Option<Item> {
    // Up to `kept`, spaces and NULL are text.
    let (mut text, mut kept, mut is_quoted) = (String::new(), None, false);
    while let Some(next) = rest.next_if(|next| is_quoted || !matches!(next, ',' | '}' | '{')) {
        match next {
            '"' => is_quoted = !is_quoted,
            '\\' => text.push(rest.next()?),
            plain => {
                text.push(plain);
                continue;
            }
        }
        kept = Some(text.len());
    }
    text.truncate(text.trim_ascii_end().len().max(kept.unwrap_or(0)));
    match kept {
        None if text.is_empty() => None,
        None if text.eq_ignore_ascii_case("null") => Some(Item::Null),
        _ => Some(Item::Text(text)),
    }
}

fn skip_space(rest: &mut Peekable<Chars>) {
    while rest.next_if(char::is_ascii_whitespace).is_some() {}
}
