//! What the type of an expression depends on.

use std::sync::Arc;

use datafusion::common::{DFSchema, DFSchemaRef};

/// Where an expression stands.
pub struct Scope<'a> {
    pub schema: &'a DFSchema,
    pub zone: &'a Arc<str>,
    /// The columns of the queries around this one, with the innermost last.
    pub outer: &'a [DFSchemaRef],
}
