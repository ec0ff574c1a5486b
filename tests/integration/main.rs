//! Every integration test, in one binary.

mod changes;
mod cleanup;
mod commits;
mod embedding;
mod evolution;
mod indexes;
mod ingest;
mod model;
mod realtime;
mod scans;
mod shell;
mod sql_files;
mod stores;
mod support;
mod writer;
