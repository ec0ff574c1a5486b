//! Names that stand for one version of a table, such as `t$ VERSION AS OF 3`.
//!
//! DataFusion asks a catalog for a table by its name alone, so the name carries the version. No
//! table's own name has a `$`.

use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use headwater_base::Result;
use headwater_core::table::{Table, Version};

const BY_VERSION: &str = "$ VERSION AS OF ";
const BY_TIME: &str = "$ TIMESTAMP AS OF ";

pub fn versioned_name(table: &str, version: &Version) -> String {
    match version {
        Version::Snapshot(id) => format!("{table}{BY_VERSION}{id}"),
        Version::Tag(tag) => format!("{table}{BY_VERSION}'{tag}'"),
        Version::Timestamp(millis) => format!("{table}{BY_TIME}{millis}"),
        other => format!("{table}$ {other}"),
    }
}

/// The reverse of [`versioned_name`]. A name that has no version is returned whole.
pub fn split_version(name: &str) -> (&str, Option<Version>) {
    let split = || {
        let Some((table, version)) = name.split_once(BY_VERSION) else {
            let (table, millis) = name.split_once(BY_TIME)?;
            return Some((table, Version::Timestamp(millis.parse().ok()?)));
        };
        Some(match version.strip_prefix('\'') {
            Some(tag) => (table, Version::Tag(tag.strip_suffix('\'')?.to_owned())),
            None => (table, Version::Snapshot(version.parse().ok()?)),
        })
    };
    split().map_or((name, None), |(table, version)| (table, Some(version)))
}

/// The table at that version.
pub async fn travel(table: &Table, version: Version) -> Result<Table> {
    match version {
        Version::Tag(text) => table.version(&version_named(table, text).await?).await,
        other => table.version(&other).await,
    }
}

/// As in Java, a number in quotes is a snapshot unless a tag has it.
pub async fn version_named(table: &Table, text: String) -> Result<Version> {
    Ok(match text.parse() {
        Ok(id) if table.tags().get(&text).await?.is_none() => Version::Snapshot(id),
        _ => Version::Tag(text),
    })
}

/// The version that a constant stands for. Text is a tag unless it `is_time`, in the zone given.
pub fn version_of(value: &ScalarValue, is_time: bool, time_zone: &str) -> Result<Option<Version>> {
    let whole =
        |value: &ScalarValue| Result::<_>::Ok(value.cast_to(&DataType::Int64)?.try_into().ok());
    Ok(match (is_time, value.try_as_str()) {
        (false, Some(tag)) => tag.map(|tag| Version::Tag(tag.to_owned())),
        (false, None) if value.data_type().is_integer() => whole(value)?.map(Version::Snapshot),
        (true, text) if text.is_some() || value.data_type().is_temporal() => {
            let zoned = DataType::Timestamp(TimeUnit::Millisecond, Some(time_zone.into()));
            whole(&value.cast_to(&zoned)?)?.map(Version::Timestamp)
        }
        _ => None,
    })
}
