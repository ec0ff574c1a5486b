//! The JSON of schemas, snapshots and the like.

use std::fmt::Display;

use headwater_base::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Decodes the JSON that was read from `file`.
pub fn from_json<T: DeserializeOwned>(file: impl Display, bytes: &[u8]) -> Result<T> {
    serde_json::from_slice(bytes).map_err(|cause| match cause.to_string() {
        // serde flattens our refusal of a type into text; that file is not damaged.
        text if text.contains("is not supported") => Error::unsupported(text).context(file),
        text => Error::corrupt(file, text),
    })
}

pub fn to_json(value: &impl Serialize) -> Result<bytes::Bytes> {
    serde_json::to_vec_pretty(value).map(Into::into).map_err(Error::internal)
}
