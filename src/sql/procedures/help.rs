//! `procedures()`: a table of the procedures, with their arguments and what they do.

use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::Result as DataFusionResult;
use datafusion::datasource::MemTable;
use headwater_base::Error;
use headwater_spec::TypeKind;
use itertools::Itertools;

use super::all::ALL;
use crate::provider::{Report, row};

#[derive(Debug)]
pub struct Procedures;

impl TableFunctionImpl for Procedures {
    fn call_with_args(
        &self,
        arguments: TableFunctionArgs,
    ) -> DataFusionResult<Arc<dyn TableProvider>> {
        if !arguments.exprs().is_empty() {
            return Err(Error::invalid("procedures() takes no argument: filter by its name").into());
        }
        let rows = ALL.iter().map(|procedure| {
            row![
                procedure.name,
                ["table"].iter().chain(procedure.parameters).join(", "),
                procedure.description,
                format!("CALL {}({})", procedure.name, procedure.example),
            ]
        });
        let columns =
            ["name", "arguments", "description", "example"].map(|name| (name, TypeKind::STRING));
        let batch = Report::new(&columns, rows.collect()).to_batch()?;
        Ok(Arc::new(MemTable::try_new(batch.schema(), vec![vec![batch]])?))
    }
}
