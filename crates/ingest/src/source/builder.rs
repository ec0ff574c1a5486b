//! Gathers JSON objects, whose keys may differ from row to row, into [`Rows`].

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use headwater_spec::RowKind;

use super::{Block, Layout, kcat};
use crate::Trace;
use crate::json::Object;
use crate::rows::{Cell, Cells, Fate, Field, Kind, Origin, Problem, Rows, Values};
use crate::schema::{Target, ValueType, find_name};

/// Bounds the memory that input takes whose every row has keys of its own.
const MAX_NEW_COLUMNS: usize = 1000;

/// The values for one column.
pub(super) struct Lane<'a> {
    name: String,
    cells: Cells,
    /// The column's type, if the table has it.
    pub value_type: Option<&'a ValueType>,
    /// The type that the input's schema gives it.
    pub declared: Option<ValueType>,
}

pub(super) struct Builder<'a> {
    pub target: &'a Target,
    lanes: Vec<Lane<'a>>,
    /// The lane of each key that has been seen, or `None` if it is dropped.
    by_key: HashMap<String, Option<usize>>,
    /// The same for the keys of the latest row, in order. The next row mostly has the same.
    recent: Vec<(String, Option<usize>)>,
    marks: Vec<Cells>,
    spans: Vec<Range<usize>>,
    fates: Vec<Fate>,
    kinds: Vec<RowKind>,
    /// Whether the rows come from change events, which alone need the next two.
    has_events: bool,
    traces: Vec<Trace>,
    layouts: Vec<Option<Arc<Layout>>>,
    kafka: Option<[Cells; 2]>,
    has_unknown: bool,
}

/// Where a row comes from: its line, and the objects in which to look for its offset.
pub(super) struct Place<'a> {
    span: Range<usize>,
    /// The innermost object, and the place around it.
    scope: Option<(&'a Object<'a>, &'a Place<'a>)>,
}

impl<'a> Place<'a> {
    pub fn new(span: Range<usize>) -> Self {
        Self { span, scope: None }
    }

    pub fn within(&'a self, object: &'a Object<'a>) -> Self {
        Self { span: self.span.clone(), scope: Some((object, self)) }
    }

    /// The envelope of Kafka's message, if there is one around everything else.
    pub fn envelope(&self) -> Option<&'a Object<'a>> {
        match self.scope? {
            (object, Place { scope: None, .. }) => kcat::is_envelope(object).then_some(object),
            (_, outer) => outer.envelope(),
        }
    }

    pub fn has_mark(&self, path: &str) -> bool {
        self.copy_mark(path, &mut Cells::default()).is_some()
    }

    /// Copies the value at `path` from the outermost object that has it.
    fn copy_mark(&self, path: &str, cells: &mut Cells) -> Option<()> {
        let (object, outer) = self.scope?;
        outer.copy_mark(path, cells).or_else(|| copy_member(object, path, cells))
    }
}

impl<'a> Builder<'a> {
    pub fn new(target: &'a Target, has_events: bool) -> Self {
        Self {
            target,
            lanes: Vec::new(),
            by_key: HashMap::new(),
            recent: Vec::new(),
            marks: vec![Cells::default(); target.marks.len()],
            spans: Vec::new(),
            fates: Vec::new(),
            kinds: Vec::new(),
            has_events,
            traces: Vec::new(),
            layouts: Vec::new(),
            kafka: (has_events || !target.marks.is_empty()).then(Default::default),
            has_unknown: false,
        }
    }

    /// Adds a row with no values, for a message that is empty or bad.
    pub fn pass(&mut self, place: &Place, fate: Fate) {
        self.end_row(place, RowKind::Insert, fate);
    }

    fn end_row(&mut self, place: &Place, kind: RowKind, fate: Fate) {
        for (path, cells) in self.target.marks.iter().zip(&mut self.marks) {
            if place.copy_mark(path, cells).is_none() {
                cells.push(&Cell::ABSENT);
            }
        }
        self.spans.push(place.span.clone());
        self.kinds.push(kind);
        if let Some(kafka) = &mut self.kafka {
            let envelope = place.envelope();
            for (key, cells) in ["topic", "partition"].into_iter().zip(kafka) {
                cells
                    .push(envelope.and_then(|envelope| envelope.get(key)).unwrap_or(&Cell::ABSENT));
            }
        }
        if self.has_events {
            self.traces.push(Trace::default());
            self.layouts.push(None);
        }
        self.fates.push(fate);
    }

    /// Adds a row with the members of `object`. `decode` may replace a value, or refuse it with the
    /// rest of a sentence.
    pub fn push(
        &mut self,
        place: &Place,
        kind: RowKind,
        object: &Object,
        mut decode: impl FnMut(&str, &Cell, &mut Lane) -> Result<Option<Cell<'static>>, String>,
    ) {
        let row = self.fates.len();
        let filled = object.0.iter().enumerate().try_for_each(|(position, (key, cell))| {
            let Some(lane) = self.lane(position, key)? else { return Ok(()) };
            let lane = &mut self.lanes[lane];
            if lane.cells.len() > row {
                return Err(Problem::of_column(&lane.name, "the row has it twice"));
            }
            let decoded = decode(key, cell, lane);
            let decoded = decoded.map_err(|reason| Problem::of_value(key, &cell.text, reason))?;
            lane.cells.pad(row);
            lane.cells.push(decoded.as_ref().unwrap_or(cell));
            Ok(())
        });
        self.end_row(place, kind, filled.map_or_else(Fate::from, |()| Fate::Keep));
    }

    /// Notes what its event tells of the last row.
    pub fn describe(&mut self, layout: &Arc<Layout>, trace: Trace) {
        if let Some(row) = self.traces.len().checked_sub(1) {
            (self.layouts[row], self.traces[row]) = (Some(Arc::clone(layout)), trace);
        }
    }

    pub fn finish(self, block: Block) -> Rows {
        let field = |mut lane: Lane| {
            lane.cells.pad(self.fates.len());
            Field { name: lane.name, values: Values::Cells(lane.cells), declared: lane.declared }
        };
        Rows {
            fields: self.lanes.into_iter().map(field).collect(),
            origin: Origin::Text { block, spans: self.spans },
            fates: self.fates,
            kinds: self.has_events.then_some(self.kinds),
            traces: self.traces,
            layouts: self.layouts,
            marks: self.marks,
            kafka: self.kafka,
            skipped: Default::default(),
            has_unknown: self.has_unknown,
        }
    }

    #[inline]
    fn lane(&mut self, position: usize, key: &str) -> Result<Option<usize>, Problem> {
        match self.recent.get(position) {
            Some((recent, lane)) if recent == key => Ok(*lane),
            _ => self.look_up(position, key),
        }
    }

    fn look_up(&mut self, position: usize, key: &str) -> Result<Option<usize>, Problem> {
        let lane = match self.by_key.get(key) {
            Some(lane) => *lane,
            None => {
                let is_known =
                    self.target.position(key).or_else(|| find_name(key, &self.target.marks));
                self.has_unknown |= is_known.is_none();
                let lane = self.target.place(key)?.map(|name| self.open(name)).transpose()?;
                self.by_key.insert(key.to_owned(), lane);
                lane
            }
        };
        self.recent.truncate(position);
        self.recent.push((key.to_owned(), lane));
        Ok(lane)
    }

    fn open(&mut self, name: String) -> Result<usize, Problem> {
        if let Some(lane) = self.lanes.iter().position(|lane| lane.name == name) {
            return Ok(lane);
        }
        let value_type = self.target.column(&name).map(|column| &column.value_type);
        let new_columns = self.lanes.iter().filter(|lane| lane.value_type.is_none()).count();
        if value_type.is_none() && new_columns == MAX_NEW_COLUMNS {
            let reason = format!(
                "the input has more than {MAX_NEW_COLUMNS} new keys. Put such keys in a MAP column"
            );
            return Err(Problem::of_column(&name, reason));
        }
        self.lanes.push(Lane { name, cells: Cells::default(), value_type, declared: None });
        Ok(self.lanes.len() - 1)
    }
}

/// Copies the value at a key, or at a path such as `source.lsn`, if it is there.
fn copy_member(object: &Object, path: &str, cells: &mut Cells) -> Option<()> {
    let member = |key: &str| {
        let keys = object.0.iter().map(|(key, _)| key);
        object.get(key).or_else(|| Some(&object.0[find_name(key, keys)?].1))
    };
    if let Some(cell) = member(path) {
        cells.push(cell);
        return Some(());
    }
    let (key, rest) = path.split_once('.')?;
    let inner = member(key).filter(|cell| cell.kind == Kind::Nested)?;
    copy_member(&Object::parse(&inner.text).ok()?, rest, cells)
}
