//! What reading makes of each input, with the options written as the command's flags.

mod columns;
mod csv;
mod debezium;
mod drift;
mod headers;
mod json;
mod kafka;
#[cfg(unix)]
mod pipes;
mod rows;
mod sources;
pub mod support;
