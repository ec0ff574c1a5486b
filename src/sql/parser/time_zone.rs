//! `SET TIME ZONE`, in each of its spellings.

use datafusion::sql::sqlparser::ast::{Expr, Ident, Set, Value};
use headwater_base::{Error, Result};

use crate::sql::corrections::Zone;

const NAMES: [&str; 3] = ["timezone", "time.zone", "datafusion.execution.time_zone"];

/// Refuses a zone that is not known, which DataFusion would take and fail on later.
pub fn check(set: &mut Set) -> Result<()> {
    let value = match &*set {
        Set::SetTimeZone { value, .. } => value,
        Set::SingleAssignment { variable, values, .. }
            if NAMES.contains(&variable.to_string().to_lowercase().as_str())
                && let [value] = &values[..] =>
        {
            value
        }
        _ => return Ok(()),
    };
    let name = match value {
        Expr::Identifier(word)
            if ["local", "default"].contains(&word.value.to_lowercase().as_str()) =>
        {
            Some("UTC".to_owned())
        }
        Expr::Identifier(word) => Some(word.value.clone()),
        Expr::Value(text) => text.clone().into_string(),
        _ => None,
    };
    let name = name.ok_or_else(|| {
        Error::invalid("give the time zone in quotes, such as 'Europe/Berlin' or '+02:00'")
    })?;
    let name = if Zone::named(&name)?.is_utc() { "UTC".to_owned() } else { name };
    let (variable, values) =
        (Ident::new("timezone").into(), vec![Expr::value(Value::SingleQuotedString(name))]);
    *set = Set::SingleAssignment { scope: None, hivevar: false, variable, values };
    Ok(())
}
