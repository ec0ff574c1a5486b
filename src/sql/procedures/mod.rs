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
use datafusion::common::ScalarValue;
use headwater_base::{Error, Result, Subject};
use itertools::Itertools;

use self::all::{ALL, Procedure};
use self::arguments::Arguments;
pub use self::functions::register;
use super::Session;
use super::parser::Call;
use crate::provider::Report;

pub async fn run(session: &Session, call: Call) -> Result<RecordBatch> {
    let name = &call.procedure;
    let Some(procedure) = ALL.iter().find(|procedure| procedure.name == name) else {
        let known = ALL.iter().map(|procedure| procedure.name).join(", ");
        let message = format!("there is no procedure '{name}': there are {known}");
        return Err(Error::not_found(Subject::Procedure, name, message));
    };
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
