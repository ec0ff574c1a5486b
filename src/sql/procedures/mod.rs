//! `CALL`: the procedures. [`all`] lists them.

mod all;
mod arguments;
mod branches;
mod compaction;
mod expiry;
mod help;
mod history;
mod routine;
mod tags;

use headwater_base::{Error, Result, Subject};
use itertools::Itertools;

use self::all::ALL;
use self::arguments::Arguments;
pub use self::help::register_procedure_help;
use super::Session;
use super::parser::Call;
use crate::provider::Report;

pub async fn run(session: &Session, call: Call) -> Result<Report> {
    let name = &call.procedure;
    let Some(procedure) = ALL.iter().find(|procedure| procedure.name == name) else {
        let known = ALL.iter().map(|procedure| procedure.name).join(", ");
        let message = format!("there is no procedure '{name}': there are {known}");
        return Err(Error::not_found(Subject::Procedure, name, message));
    };
    let called =
        async { (procedure.run)(Arguments::bind(session, procedure.parameters, call)?).await };
    called.await.map_err(|error| error.context(procedure.name))
}
