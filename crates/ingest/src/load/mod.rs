//! Applies what is read to the table, and commits each row together with its offset.

mod destination;
mod history;
mod ingest;
mod session;
mod table;

pub use self::ingest::{Ingest, Progress};
pub use self::session::Session;
