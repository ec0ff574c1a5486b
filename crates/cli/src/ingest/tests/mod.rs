//! What the readers make of each input, under the command's flags.

mod columns;
mod csv;
mod debezium;
mod drift;
mod headers;
mod json;
mod kafka;
mod rows;
mod sources;
mod support;
