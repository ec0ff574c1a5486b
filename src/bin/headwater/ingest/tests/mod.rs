//! What the readers make of each input, under the command's flags.

mod columns;
mod csv;
mod debezium;
mod json;
mod rows;
mod sources;
mod support;
