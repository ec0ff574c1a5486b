//! Gathers JSON objects, whose keys may differ from row to row, into [`Rows`].

use std::collections::HashMap;
use std::ops::Range;

use crate::decode::kcat;
use crate::json::Object;
use crate::rows::{Block, Cell, Cells, Change, Field, Kind, Origin, Rows, Status, Values};
use crate::schema::{Target, ValueType};
use crate::{Problem, find_name};

/// Bounds the memory that input takes whose every row has keys of its own.
const MAX_NEW_COLUMNS: usize = 1000;

/// The values for one column.
pub struct Buffer<'a> {
    name: String,
    cells: Cells,
    /// The column's type, if the table has it.
    pub value_type: Option<&'a ValueType>,
    /// The type that the input's schema gives it.
    pub declared: Option<ValueType>,
}

pub struct Builder<'a> {
    pub target: &'a Target,
    buffers: Vec<Buffer<'a>>,
    /// The buffer of each key that has been seen, or `None` if it is dropped.
    by_key: HashMap<String, Option<usize>>,
    /// The same for the keys of the latest row, in order. The next row mostly has the same.
    recent: Vec<(String, Option<usize>)>,
    spans: Vec<Range<usize>>,
    pub has_changes: bool,
    /// They get their fields and their origin at the end.
    rows: Rows,
}

/// Where a row comes from: its line, and the objects in which to look for its offset.
pub struct Scope<'a> {
    span: Range<usize>,
    /// The innermost object, and the scope around it.
    inner: Option<(&'a Object<'a>, &'a Scope<'a>)>,
}

impl<'a> Scope<'a> {
    pub fn new(span: Range<usize>) -> Self {
        Self { span, inner: None }
    }

    pub fn within(&'a self, object: &'a Object<'a>) -> Self {
        Self { span: self.span.clone(), inner: Some((object, self)) }
    }

    /// The envelope of Kafka's message, if there is one around everything else.
    pub fn envelope(&self) -> Option<&'a Object<'a>> {
        match self.inner? {
            (object, Scope { inner: None, .. }) => kcat::is_envelope(object).then_some(object),
            (_, outer) => outer.envelope(),
        }
    }

    pub fn has_member(&self, path: &str) -> bool {
        self.copy(path, &mut Cells::default()).is_some()
    }

    /// Copies the value at `path` from the outermost object that has it.
    fn copy(&self, path: &str, cells: &mut Cells) -> Option<()> {
        let (object, outer) = self.inner?;
        outer.copy(path, cells).or_else(|| copy_member(object, path, cells))
    }
}

impl<'a> Builder<'a> {
    pub fn new(target: &'a Target, has_changes: bool) -> Self {
        let offset_fields = vec![Cells::default(); target.offset_fields.len()];
        let kafka = (has_changes || !offset_fields.is_empty()).then(Default::default);
        let rows = Rows { offset_fields, kafka, ..Rows::default() };
        let (buffers, by_key, recent, spans) = Default::default();
        Self { target, buffers, by_key, recent, spans, has_changes, rows }
    }

    /// Adds a row with no values, for a record that is empty or bad.
    pub fn pass(&mut self, scope: &Scope, status: Status) {
        self.end_row(scope, Change::INSERT, status);
    }

    pub fn end_row(&mut self, scope: &Scope, change: Change, status: Status) {
        for (path, cells) in self.target.offset_fields.iter().zip(&mut self.rows.offset_fields) {
            if scope.copy(path, cells).is_none() {
                cells.push(&Cell::ABSENT);
            }
        }
        self.spans.push(scope.span.clone());
        if let Some(kafka) = &mut self.rows.kafka {
            let envelope = scope.envelope();
            for (key, cells) in ["topic", "partition"].into_iter().zip(kafka) {
                cells.push(envelope.and_then(|found| found.get(key)).unwrap_or(&Cell::ABSENT));
            }
        }
        if self.has_changes {
            self.rows.changes.push(change);
        }
        self.rows.statuses.push(status);
    }

    /// Adds a row with the members of `object`. `decode` may replace a value, or refuse it with the
    /// rest of a sentence.
    pub fn push(
        &mut self,
        scope: &Scope,
        change: Change,
        object: &Object,
        mut decode: impl FnMut(&str, &Cell, &mut Buffer) -> Result<Option<Cell<'static>>, String>,
    ) {
        let row = self.rows.len();
        let filled = object.0.iter().enumerate().try_for_each(|(position, (key, cell))| {
            let Some(buffer) = self.buffer(position, key)? else { return Ok(()) };
            let buffer = &mut self.buffers[buffer];
            if buffer.cells.len() > row {
                return Err(Problem::of_column(&buffer.name, "the row has it twice"));
            }
            let decoded = decode(key, cell, buffer);
            let decoded = decoded.map_err(|reason| Problem::of_value(key, &cell.text, reason))?;
            buffer.cells.pad(row);
            buffer.cells.push(decoded.as_ref().unwrap_or(cell));
            Ok(())
        });
        self.end_row(scope, change, filled.map_or_else(Status::from, |()| Status::Keep));
    }

    pub fn finish(self, block: Block) -> Rows {
        let field = |Buffer { name, mut cells, declared, .. }| {
            cells.pad(self.rows.len());
            Field { name, values: Values::Cells(cells), declared }
        };
        let fields = self.buffers.into_iter().map(field).collect();
        Rows { origin: Origin::Text { block, spans: self.spans }, fields, ..self.rows }
    }

    #[inline]
    fn buffer(&mut self, position: usize, key: &str) -> Result<Option<usize>, Problem> {
        match self.recent.get(position) {
            Some((recent, buffer)) if recent == key => Ok(*buffer),
            _ => self.look_up(position, key),
        }
    }

    fn look_up(&mut self, position: usize, key: &str) -> Result<Option<usize>, Problem> {
        let buffer = match self.by_key.get(key) {
            Some(buffer) => *buffer,
            None => {
                let target = self.target;
                let known = target.position(key).or_else(|| find_name(key, &target.offset_fields));
                self.rows.has_unknown |= known.is_none();
                let buffer = target.column_for(key)?.map(|name| self.open(name)).transpose()?;
                self.by_key.insert(key.to_owned(), buffer);
                buffer
            }
        };
        self.recent.truncate(position);
        self.recent.push((key.to_owned(), buffer));
        Ok(buffer)
    }

    fn open(&mut self, name: String) -> Result<usize, Problem> {
        if let Some(buffer) = self.buffers.iter().position(|buffer| buffer.name == name) {
            return Ok(buffer);
        }
        let value_type = self.target.column(&name).map(|column| &column.value_type);
        let new_columns = self.buffers.iter().filter(|buffer| buffer.value_type.is_none()).count();
        if value_type.is_none() && new_columns == MAX_NEW_COLUMNS {
            let reason = format!(
                "the input has more than {MAX_NEW_COLUMNS} new keys. Put such keys in a MAP column"
            );
            return Err(Problem::of_column(&name, reason));
        }
        self.buffers.push(Buffer { name, cells: Cells::default(), value_type, declared: None });
        Ok(self.buffers.len() - 1)
    }
}

/// Copies the value at a key, or at a path such as `source.lsn`, if it is there.
fn copy_member(object: &Object, path: &str, cells: &mut Cells) -> Option<()> {
    let member =
        |key| object.get(key).or_else(|| Some(&object.0[find_name(key, object.keys())?].1));
    if let Some(cell) = member(path) {
        cells.push(cell);
        return Some(());
    }
    let (key, rest) = path.split_once('.')?;
    let inner = member(key).filter(|cell| cell.kind == Kind::Nested)?;
    copy_member(&Object::parse(&inner.text).ok()?, rest, cells)
}
