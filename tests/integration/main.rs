//! Every integration test, in one binary.

mod sql_files;
mod support;
