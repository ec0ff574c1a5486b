//! The table's columns: which one a field of the input belongs to, and how to make or change them.

mod column;
pub mod sql;
mod target;
mod value_type;

pub use self::column::{Column, TableView};
pub use self::target::{Target, Unknown};
pub use self::value_type::ValueType;
