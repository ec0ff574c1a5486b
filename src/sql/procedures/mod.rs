//! `CALL`: the procedures. [`all`] lists them.

mod all;
mod arguments;
mod branches;
mod compaction;
mod expiry;
mod functions;
mod help;
mod history;
mod routine;
mod tags;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use headwater_base::{Error, Result, Subject};
use itertools::Itertools;

use self::all::{ALL, Procedure};
use self::arguments::Arguments;
pub use self::functions::register;
use super::Session;
use super::parser::Call;
use crate::provider::Report;

fn named(name: &str) -> Result<&'static Procedure> {
    ALL.iter().find(|procedure| procedure.name == name).ok_or_else(|| {
        let known = ALL.iter().map(|procedure| procedure.name).join(", ");
        let message = format!("there is no procedure '{name}': there are {known}");
        Error::not_found(Subject::Procedure, name, message)
    })
}

/// The columns of a call's result.
pub fn describe(call: &Call) -> Result<SchemaRef> {
    Ok(Report::schema(named(&call.procedure)?.columns))
}

pub async fn run(session: &Session, call: Call) -> Result<RecordBatch> {
    let procedure = named(&call.procedure)?;
    let values =
        call.arguments.into_iter().map(|(name, value)| Ok((name, session.constant(value)?)));
    let values = values.collect::<Result<_>>().map_err(|error| error.context(procedure.name))?;
    procedure.call(session, values).await
}

impl Procedure {
    async fn call(
        &self,
        session: &Session,
        values: Vec<(Option<String>, ScalarValue)>,
    ) -> Result<RecordBatch> {
        let called = async {
            session.make_way_for("a procedure")?;
            (self.run)(Arguments::bind(session, self.parameters, values)?).await
        };
        Report::new(self.columns, called.await.map_err(|error| error.context(self.name))?)
            .to_batch()
    }
}
