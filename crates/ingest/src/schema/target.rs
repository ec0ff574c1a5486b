//! Matches the names in the input with the table's columns.

use std::sync::Arc;

use itertools::{Itertools, chain};

use super::Column;
use crate::{Excerpt, Options, Problem, column_name, find_name};

/// What to do with a field that the table has no column for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unknown {
    Refuse,
    Drop,
    Add,
    /// There is no table yet, and the input gives all of its columns.
    Create,
}

impl Unknown {
    /// The choice once the table exists.
    pub fn chosen(options: &Options) -> Self {
        match (options.evolve_schema, options.ignore_unknown) {
            (true, _) => Self::Add,
            (_, true) => Self::Drop,
            _ => Self::Refuse,
        }
    }
}

/// What decoders read rows for.
#[derive(Debug, Clone)]
pub struct Target {
    pub columns: Vec<Column>,
    pub unknown: Unknown,
    /// The fields that place a row in its source: the offset column, then the offset keys.
    pub offset_fields: Vec<String>,
    /// Whether the table has a primary key, or is to be made with one.
    pub has_key: bool,
    /// Whether a query reads the rows, which takes names and envelopes as they are.
    pub is_as_written: bool,
    /// Whether that query has only columns of text, which any line fits.
    pub is_all_text: bool,
    pub options: Arc<Options>,
}

impl Target {
    pub fn new(options: Arc<Options>, columns: Vec<Column>) -> Self {
        let is_new = options.create && columns.is_empty();
        let has_key = is_new && !options.primary_key.is_empty() || columns.iter().any(|c| c.key);
        let unknown = if is_new { Unknown::Create } else { Unknown::chosen(&options) };
        let offset_fields = chain(&options.offset_column, &options.offset_key).cloned().collect();
        let (is_as_written, is_all_text) = (false, false);
        Self { columns, unknown, offset_fields, has_key, is_as_written, is_all_text, options }
    }

    /// Takes every field, under its own name.
    pub fn as_written(options: Arc<Options>) -> Self {
        Self { is_as_written: true, unknown: Unknown::Create, ..Self::new(options, Vec::new()) }
    }

    /// Whether columns may be added and widened.
    pub fn evolves(&self) -> bool {
        matches!(self.unknown, Unknown::Add | Unknown::Create)
    }

    /// A table with these columns is meant to store `kcat`'s envelopes themselves.
    pub fn opens_envelopes(&self) -> bool {
        !self.is_as_written && ["topic", "payload"].iter().any(|key| self.position(key).is_none())
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        find_name(name, self.columns.iter().map(|column| &column.name))
    }

    /// The column of exactly this name, as [`Self::column_for`] gives it.
    pub fn column(&self, name: &str) -> Option<&Column> {
        self.columns.iter().find(|column| column.name == name)
    }

    pub fn is_computed(&self, name: &str) -> bool {
        find_name(name, self.options.computed_column.iter().map(|(name, _)| name)).is_some()
    }

    /// The columns that take their values from the input.
    pub fn input_columns(&self) -> impl Iterator<Item = &Column> {
        self.columns.iter().filter(|column| !self.is_computed(&column.name))
    }

    /// The name of the column, old or new, that a field goes to. `None` drops the field.
    pub fn column_for(&self, field: &str) -> Result<Option<String>, Problem> {
        if self.is_computed(field) {
            let reason = "the input has it, and --computed-column derives it too. Choose one";
            return Err(Problem::of_column(field, reason));
        }
        if let Some(index) = self.position(field) {
            return Ok(Some(self.columns[index].name.clone()));
        }
        let is_offset_field = find_name(field, &self.offset_fields).is_some();
        match self.unknown {
            Unknown::Drop => Ok(None),
            Unknown::Refuse | Unknown::Add if is_offset_field => Ok(None),
            Unknown::Refuse => Err(self.no_such_column(field)),
            _ if field.trim().is_empty() => Err(Problem::of_column(field, "a column needs a name")),
            _ if self.is_as_written => Ok(Some(field.to_owned())),
            _ => Ok(Some(column_name(field))),
        }
    }

    /// The same for the names of a header, which hold for a whole file. An empty name is dropped.
    pub fn columns_for(&self, header: &[String]) -> Result<Vec<Option<String>>, Problem> {
        let find = |name: &String| if name.is_empty() { Ok(None) } else { self.column_for(name) };
        let found: Vec<_> = header.iter().map(find).try_collect()?;
        if let Some(name) = found.iter().flatten().duplicates().next() {
            return Err(Problem::of_column(name, "the file has it twice. Rename or remove one"));
        }
        let is_found = |column: &Column| found.iter().flatten().contains(&column.name);
        let mut required = self.input_columns().filter(|c| !c.admits_null() && !c.has_default);
        match required.find(|column| !is_found(column)) {
            Some(column) => {
                let reason = "the file lacks it, and it is NOT NULL with no default. \
                              Add it to the file, or derive it with --computed-column";
                Err(Problem::of_column(&column.name, reason))
            }
            None => Ok(found),
        }
    }

    /// Whether a data frame's index may be dropped if it only numbers the rows. It may not if a
    /// column of whole numbers, which it could be meant for, would be left empty.
    pub fn spares_row_numbers(&self, found: &[Option<String>]) -> bool {
        let is_found = |column: &Column| found.iter().flatten().contains(&column.name);
        self.input_columns()
            .all(|c| is_found(c) || c.has_default || !c.value_type.arrow.is_integer())
    }

    /// Where a header has each of the [`Self::offset_fields`].
    pub fn find_offset_fields(&self, header: &[String]) -> Result<Vec<usize>, Problem> {
        let reason = "the file lacks it. Correct --offset-column or --offset-key";
        let find = |name: &String| find_name(name, header).ok_or(Problem::of_column(name, reason));
        self.offset_fields.iter().map(find).collect()
    }

    fn no_such_column(&self, field: &str) -> Problem {
        let wanted = column_name(field);
        let nearest = (self.columns.iter())
            .map(|column| (strsim::jaro_winkler(&wanted, &column.name), &column.name))
            .filter(|(likeness, _)| *likeness > 0.85)
            .max_by(|a, b| a.0.total_cmp(&b.0))
            .map(|(_, name)| format!(" (the nearest is {})", Excerpt(name)));
        let reason = format!(
            "the table has no such column{}. \
             Pass --ignore-unknown to drop it, or --evolve-schema to add it",
            nearest.unwrap_or_default()
        );
        Problem::of_column(field, reason)
    }
}
