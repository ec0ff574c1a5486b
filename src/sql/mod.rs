//! Our SQL: the statements that DataFusion lacks, the rewrite of DML, and the procedures.

pub mod corrections;
mod ddl;
mod dml;
mod expressions;
mod install;
mod output_files;
mod parser;
mod plain_context;
mod prepared;
mod procedures;
mod restrictions;
mod run;
mod session;
mod transaction;
mod write_rows;

pub use self::ddl::{create_empty, drop_table, query_of_view};
pub use self::expressions::TableExpressions;
pub use self::parser::{Parameter, Parameters};
pub use self::plain_context::WeakContext;
pub use self::prepared::{Executed, Prepared, Rewriter};
pub use self::session::Session;
pub use self::write_rows::{WriteMode, WriteOptions};
