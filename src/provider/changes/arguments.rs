//! The signatures of the change functions, and the binding of their arguments.

use std::fmt::Display;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use headwater_base::{Error, Result};
use headwater_core::changes::Start;
use headwater_core::table::Version;

use super::Detail;
use crate::provider::named_arguments::misuse;

pub static FUNCTIONS: [Function; 5] = [
    Function::new("changes_between", Detail::Net, &["table", "from", "to"], 3),
    Function::new("changes_since", Detail::Net, &["table", "from"], 2),
    Function::new("changes_since_checkpoint", Detail::Net, &["table", "name", "to", "advance"], 2),
    Function::new("changelog", Detail::EachCommit, &["table", "from", "to"], 2),
    Function::new("file_changes", Detail::Files, &["table", "from", "to"], 2),
];

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub detail: Detail,
    pub parameters: &'static [&'static str],
    /// How many of the parameters must be given.
    required: usize,
}

pub struct Call {
    pub table: String,
    pub start: Start,
    pub end: Option<Version>,
    pub advances: bool,
}

impl Function {
    const fn new(
        name: &'static str,
        detail: Detail,
        parameters: &'static [&'static str],
        required: usize,
    ) -> Self {
        Self { name, detail, parameters, required }
    }

    /// An argument that is NULL counts as left out.
    pub fn bind(&self, arguments: &[Expr]) -> Result<Call> {
        if arguments.len() > self.parameters.len() {
            return Err(self.misuse("too many arguments"));
        }
        let start = Start::Version(Version::Snapshot(0));
        let mut call = Call { table: String::new(), start, end: None, advances: false };
        for (position, parameter) in self.parameters.iter().enumerate() {
            let wrong = |wanted, given: &dyn Display| {
                self.misuse(&format!("'{parameter}' must be {wanted}, not {given}"))
            };
            let value = match arguments.get(position) {
                Some(Expr::Literal(value, _)) if !value.is_null() => value,
                Some(Expr::Literal(..)) | None if position >= self.required => continue,
                Some(Expr::Literal(..)) | None => {
                    return Err(self.misuse(&format!("'{parameter}' is missing")));
                }
                Some(other) => return Err(wrong("a constant", other)),
            };
            let wrong = |wanted| wrong(wanted, value);
            let text = || value.try_as_str().flatten().ok_or_else(|| wrong("a name in quotes"));
            let version = || version(value).ok_or_else(|| wrong("a snapshot id or a tag"));
            match (*parameter, value) {
                ("table", _) => call.table = text()?.to_owned(),
                ("name", _) => call.start = Start::Checkpoint(text()?.to_owned()),
                ("from", _) => call.start = Start::Version(version()?),
                ("to", _) => call.end = Some(version()?),
                (_, ScalarValue::Boolean(Some(advances))) => call.advances = *advances,
                _ => return Err(wrong("true or false")),
            }
        }
        Ok(call)
    }

    fn misuse(&self, what: &str) -> Error {
        misuse(self.name, self.parameters, what)
    }
}

fn version(value: &ScalarValue) -> Option<Version> {
    if let Some(tag) = value.try_as_str().flatten() {
        return Some(Version::Tag(tag.to_owned()));
    }
    match value.cast_to(&DataType::Int64) {
        Ok(ScalarValue::Int64(id)) if value.data_type().is_integer() => id.map(Version::Snapshot),
        _ => None,
    }
}
