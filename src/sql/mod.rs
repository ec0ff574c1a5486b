//! Our SQL: the statements that DataFusion lacks, the rewrite of DML, and the procedures.

mod ddl;
mod dml;
mod parser;
mod procedures;
mod session;

pub use self::dml::DmlRule;
pub use self::session::Session;
