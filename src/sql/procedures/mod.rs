//! `CALL`: the procedures, one to a file.

mod checkpoints;
mod compact;
mod create_branch;
mod create_tag;
mod delete_branch;
mod delete_tag;
mod expire_partitions;
mod expire_snapshots;
mod fast_forward;
mod flush;
mod help;
mod maintain;
mod procedure;
mod purge;
mod rebuild_index;
mod remove_orphan_files;
mod rescale;
mod restore;
mod rollback;
mod verify;

use headwater_base::{Error, Result, Subject};
use itertools::Itertools;

pub use self::help::register_procedure_help;
use self::procedure::Procedure;
use super::Session;
use super::parser::Call;
use crate::provider::Report;

const ALL: &[&Procedure] = &[
    &checkpoints::DROP,
    &checkpoints::SAVE,
    &compact::PROCEDURE,
    &create_branch::PROCEDURE,
    &create_tag::PROCEDURE,
    &delete_branch::PROCEDURE,
    &delete_tag::PROCEDURE,
    &expire_partitions::PROCEDURE,
    &expire_snapshots::PROCEDURE,
    &fast_forward::PROCEDURE,
    &flush::PROCEDURE,
    &maintain::PROCEDURE,
    &purge::PROCEDURE,
    &rebuild_index::PROCEDURE,
    &remove_orphan_files::PROCEDURE,
    &rescale::PROCEDURE,
    &restore::PROCEDURE,
    &rollback::PROCEDURE,
    &verify::PROCEDURE,
];

pub async fn run(session: &Session, call: Call) -> Result<Report> {
    let procedure =
        ALL.iter().find(|procedure| procedure.name == call.procedure).ok_or_else(|| {
            let known = ALL.iter().map(|procedure| procedure.name).sorted().join(", ");
            Error::not_found(
                Subject::Procedure,
                &call.procedure,
                format!("there is no procedure '{}': there are {known}", call.procedure),
            )
        })?;
    let called = async { (procedure.run)(procedure.bind(session, call)?).await };
    called.await.map_err(|error| error.context(procedure.name))
}
