//! Our SQL: the statements that DataFusion lacks, the rewrite of DML, and the procedures.

pub mod corrections;
mod ddl;
mod dml;
mod output_files;
mod parser;
mod procedures;
mod run;
mod session;

pub use self::ddl::drop_table;
pub use self::dml::{DmlRule, ValuesPlanner};
pub use self::output_files::OutputFilesRule;
pub use self::procedures::register_procedure_help;
pub use self::session::Session;
