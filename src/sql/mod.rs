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
pub use self::dml::{ValuesPlanner, take_out_writes};
pub use self::output_files::check_output_files;
pub use self::procedures::register_procedure_help;
pub use self::session::Session;
