//! Every integration test, in one binary.

mod cancellation;
mod changes;
mod cleanup;
mod commits;
mod crashes;
mod damage;
mod doors;
mod embedding;
mod evolution;
mod files;
mod indexes;
mod ingest;
mod limits;
mod manual;
mod memory;
mod merges;
mod model;
mod object_stores;
mod races;
mod realtime;
mod releases;
mod requests;
mod s3;
mod scans;
mod shell;
mod simulation;
mod sql_files;
mod stores;
mod support;
mod undo;
#[cfg(feature = "distributed")]
mod workers;
mod writer;
