//! Casts to `JSON` and `UUID`, which check text and leave it text.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, StringViewArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use serde::de::IgnoredAny;
use uuid::Uuid;

use super::Function;
use super::definition::{Call, Definition};

/// `as_json(text, whether a failure gives NULL)`.
pub static AS_JSON: Function =
    Function::new(|| Definition::new("as_json", |_| Ok(DataType::Utf8View), as_json).build());

/// The same for a UUID, which comes out in lower case and with its hyphens.
pub static AS_UUID: Function =
    Function::new(|| Definition::new("as_uuid", |_| Ok(DataType::Utf8View), as_uuid).build());

fn as_json(call: &Call) -> Result<ArrayRef> {
    checked(call, "JSON", |text| match serde_json::from_str::<IgnoredAny>(text) {
        Ok(_) => Ok(text.into()),
        Err(error) => Err(error.to_string()),
    })
}

fn as_uuid(call: &Call) -> Result<ArrayRef> {
    checked(call, "UUID", |text| match Uuid::try_parse(text) {
        Ok(uuid) => Ok(uuid.to_string().into()),
        Err(_) => Err("it takes 32 hexadecimal digits, in groups of 8-4-4-4-12".to_owned()),
    })
}

fn checked(
    call: &Call,
    to: &str,
    check: impl Fn(&str) -> Result<Cow<str>, String>,
) -> Result<ArrayRef> {
    let (texts, gives_null) = (call.strings(0)?, *call.constant(1)? == true.into());
    let all = texts.iter().map(|text| match text.map(&check).transpose() {
        Ok(valid) => Ok(valid),
        Err(_) if gives_null => Ok(None),
        Err(cause) => exec_err!("Cannot cast '{:.60}' to {to}: {cause}", text.unwrap_or_default()),
    });
    Ok(Arc::new(all.collect::<Result<StringViewArray>>()?))
}
