//! Which field of a file belongs to which column.

use itertools::Itertools;

use super::TextFiles;
use crate::rows::Rows;
use crate::schema::Column;
use crate::{Format, Problem, find_name};

impl TextFiles {
    /// The columns of the next file's `fields`, where the files before it gave the columns `known`.
    /// `Order Id` joins another file's `order_id`, but stays apart from one in its own.
    pub(super) fn join_names(&mut self, fields: &[&str], known: &[&str]) -> Vec<String> {
        let mut columns = fields.iter().map(|field| self.column_of(field).to_owned()).collect_vec();
        for (index, field) in fields.iter().enumerate() {
            if !known.contains(&columns[index].as_str())
                && let Some(alike) = find_name(field, known).map(|at| known[at].to_owned())
                && !columns.contains(&alike)
            {
                self.aliases.insert((*field).to_owned(), alike.clone());
                columns[index] = alike;
            }
        }
        columns
    }

    fn column_of<'a>(&'a self, field: &'a str) -> &'a str {
        self.aliases.get(field).map_or(field, String::as_str)
    }

    /// For each column, the position of its field in `rows`, if they have it.
    pub(super) fn fields_of(
        &self,
        columns: &[Column],
        rows: &Rows,
    ) -> Result<Vec<Option<usize>>, Problem> {
        let names = columns.iter().map(|column| &column.name);
        let mut fields = vec![None; columns.len()];
        for (index, field) in rows.fields.iter().enumerate() {
            if let Some(column) = find_name(self.column_of(&field.name), names.clone())
                && fields[column].replace(index).is_some()
            {
                let reason = "the file has it twice. Rename or remove one";
                return Err(Problem::of_column(&columns[column].name, reason));
            }
        }
        let needs_all = self.is_declared && self.format == Format::CSV;
        if !needs_all || !self.options.no_header && !fields.contains(&None) {
            return Ok(fields);
        }

        // Declared columns may rename the header's, as long as no name says that it is a mistake.
        let is_misplaced = |(at, field): (usize, &Option<usize>)| field.is_some_and(|s| s != at);
        if rows.fields.len() != columns.len()
            || !self.options.no_header && fields.iter().enumerate().any(is_misplaced)
        {
            return Err(Problem::of_row(format!(
                "the file has the columns ({}), which are not the table's ({}) by name or by place. \
                 Declare them under the header's names",
                rows.fields.iter().map(|field| &field.name).join(", "),
                names.format(", "),
            )));
        }
        Ok((0..columns.len()).map(Some).collect())
    }
}
