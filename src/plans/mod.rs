//! What every layer does with DataFusion's plans: walking them, and plugging in rules and wrappers.

mod delegate;
mod logical;
mod physical;
mod rule;
mod walk;

pub(crate) use self::delegate::delegate;
pub use self::logical::{
    aggregate, columns, conditions_of, fields_of, input_schema, is_subquery, key_condition,
    map_columns, named_like, numbered, project, project_as, provider_of, rows_with_fields, scan_as,
    subquery_of,
};
pub use self::physical::{
    Execution, Plan, SharedResult, Visited, Visitor, has_operator, properties_of,
    replace_operators, row_inputs, run_once, stream_of, with_children,
};
pub use self::rule::{LogicalRule, PhysicalRule, Rule};
pub use self::walk::{
    has_expression, has_node, has_part, map_expressions, map_inputs, map_nodes, map_operands,
    map_parts, map_parts_down, map_writes, replace, replace_nodes,
};
