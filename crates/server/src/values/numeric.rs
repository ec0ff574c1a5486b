//! PostgreSQL's `numeric`, whose bytes are digits in base 10,000, to and from its text.

use std::fmt::Write;

use bytes::{Buf, BufMut, BytesMut};

const NEGATIVE: u16 = 0x4000;
const SPECIAL: [(u16, &str); 3] = [(0xC000, "NaN"), (0xD000, "Infinity"), (0xF000, "-Infinity")];
const GROUP: usize = 4;

pub fn put_text(out: &mut BytesMut, unscaled: i128, scale: u8) {
    let mut digits = itoa::Buffer::new();
    let digits = digits.format(unscaled.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
    out.put_slice(if unscaled < 0 { b"-" } else { b"" });
    out.put_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.put_u8(b'.');
        out.put_bytes(b'0', usize::from(scale) - fraction.len());
        out.put_slice(fraction);
    }
}

/// `text` has only digits, and perhaps a minus and a point.
pub fn put_binary(out: &mut BytesMut, text: &[u8]) {
    let unsigned = text.strip_prefix(b"-");
    let mut parts = unsigned.unwrap_or(text).split(|byte| *byte == b'.');
    let (whole, fraction) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
    let number = |digits: &[u8]| digits.iter().fold(0, |n, digit| n * 10 + i16::from(digit & 0xF));
    let padded = |digits: &[u8]| number(digits) * 10_i16.pow((GROUP - digits.len()) as u32);
    let groups: Vec<_> =
        whole.rchunks(GROUP).rev().map(number).chain(fraction.chunks(GROUP).map(padded)).collect();
    let first = groups.iter().position(|group| *group != 0).unwrap_or(0);
    let end = groups.iter().rposition(|group| *group != 0).map_or(0, |last| last + 1);
    out.put_i16((end - first) as i16);
    out.put_i16(if end == 0 { 0 } else { whole.len().div_ceil(GROUP) as i16 - 1 - first as i16 });
    out.put_u16(if unsigned.is_some() { NEGATIVE } else { 0 });
    out.put_i16(fraction.len() as i16);
    groups[first..end].iter().for_each(|group| out.put_i16(*group));
}

/// `None` if the bytes are no `numeric`.
pub fn text_of(mut bytes: &[u8]) -> Option<String> {
    /// Far beyond a double's range, and keeps eight bytes from becoming a hundred thousand.
    const MAX_GROUPS: i32 = 300;
    let (count, weight) = (bytes.try_get_u16().ok()?, i32::from(bytes.try_get_i16().ok()?));
    let (sign, scale) = (bytes.try_get_u16().ok()?, usize::from(bytes.try_get_u16().ok()?));
    if let Some((_, word)) = SPECIAL.iter().find(|(code, _)| *code == sign) {
        return Some((*word).to_owned());
    }
    let (groups, []) = bytes.as_chunks::<2>() else { return None };
    let fractions = scale.div_ceil(GROUP) as i32;
    if groups.len() != usize::from(count)
        || sign & !NEGATIVE != 0
        || weight.max(fractions) > MAX_GROUPS
    {
        return None;
    }
    let mut text = String::from(if sign == NEGATIVE { "-" } else { "" });
    for place in (-fractions..=weight.max(0)).rev() {
        let group = usize::try_from(weight - place).ok().and_then(|at| groups.get(at));
        let group =
            Some(group.map_or(0, |group| u16::from_be_bytes(*group))).filter(|n| *n < 10_000)?;
        let width = if place == weight.max(0) { 1 } else { GROUP };
        write!(text, "{}{group:0width$}", if place == -1 { "." } else { "" }).ok()?;
    }
    text.truncate(text.len() - (fractions as usize * GROUP - scale));
    Some(text)
}
