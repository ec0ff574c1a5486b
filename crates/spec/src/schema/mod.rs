//! A table's schema, the rules that it must meet, and the ways in which it can change.

mod evolution;
mod index_rules;
mod indexes;
mod java_rules;
mod own_options;
mod table_schema;
mod validate;

pub use self::evolution::{
    ColumnPath, Position, SchemaChange, changed_merge_option, check_mutable, merged_types,
};
pub use self::index_rules::{check_indexed_columns_stay, validate_indexes};
pub use self::indexes::IndexDefinition;
pub use self::java_rules::check_java_accepts;
pub use self::table_schema::{BucketMode, TableSchema};
pub use self::validate::{MAX_NESTING, validate_schema};
