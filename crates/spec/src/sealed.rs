//! JSON files of our own formats, which end in a CRC-32 of all that comes before it.
//!
//! The checksum is the object's last key, so the file stays JSON, and a reader that does not know
//! the key passes over it.

use bytes::Bytes;
use headwater_base::{Error, Result};
use serde::Serialize;

use crate::checks::well_formed;
use crate::to_json;

const KEY: &[u8] = b",\n  \"crc32\": \"";
const END: &[u8] = b"\"\n}";
const DIGITS: usize = 8;
const FAILS: &str = "it fails its checksum";

/// `value` must be an object that has a key.
pub fn encode(value: &impl Serialize) -> Result<Bytes> {
    let json = to_json(value)?;
    let open = json.strip_suffix(b"\n}").ok_or_else(|| Error::internal("no object to seal"))?;
    Ok([open, KEY, checksum(open).as_bytes(), END].concat().into())
}

/// Whether the file has a checksum. It is an error if that is wrong.
pub fn check(bytes: &[u8]) -> Result<bool> {
    let Some(open) = bytes.len().checked_sub(KEY.len() + DIGITS + END.len()) else {
        return Ok(false);
    };
    let (open, seal) = bytes.split_at(open);
    let stored = seal.strip_prefix(KEY).and_then(|rest| rest.strip_suffix(END));
    well_formed(stored.is_none_or(|stored| stored == checksum(open).as_bytes()), FAILS)?;
    Ok(stored.is_some())
}

/// Like [`check`], for a file that must have a checksum.
pub fn require(bytes: &[u8]) -> Result<()> {
    well_formed(check(bytes)?, FAILS)
}

fn checksum(bytes: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_changed_byte_is_noticed() {
        let sealed = encode(&serde_json::json!({"id": 17})).unwrap();
        require(&sealed).unwrap();
        assert_eq!(serde_json::from_slice::<serde_json::Value>(&sealed).unwrap()["id"], 17);
        for at in 0..sealed.len() {
            let mut changed = sealed.to_vec();
            changed[at] ^= 1;
            assert!(require(&changed).is_err(), "byte {at}");
        }
    }
}
