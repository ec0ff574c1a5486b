//! Rows as a source found them: fields of untyped cells, and where each row came from.

use std::borrow::Cow;
use std::fmt::{self, Display};
use std::ops::Range;
use std::sync::Arc;
use std::{iter, mem};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use headwater_base::Result;
use headwater_spec::RowKind;

use super::schema::ValueType;
use super::source::{Block, Layout, count_lines};
use super::{Skipped, Trace};

/// What the input says about a value, before a column gives it a type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The row does not mention the field.
    Absent,
    /// A change event leaves the stored value as it is.
    Unchanged,
    Null,
    /// A change event's NULL, which is also how it leaves a large value of this type as it is.
    Unsure,
    /// A CSV field of only two quotes: the empty string in a column of text, and else NULL.
    Empty,
    /// A CSV field, which may spell any type.
    Text,
    String,
    /// A number as programs write it, with a decimal point.
    Number,
    Boolean,
    /// The text of a JSON array or object.
    Nested,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cell<'a> {
    pub kind: Kind,
    pub text: Cow<'a, str>,
}

impl<'a> Cell<'a> {
    pub const ABSENT: Self = Self { kind: Kind::Absent, text: Cow::Borrowed("") };
    pub const UNCHANGED: Self = Self { kind: Kind::Unchanged, text: Cow::Borrowed("") };
    pub const NULL: Self = Self { kind: Kind::Null, text: Cow::Borrowed("") };

    pub fn new(kind: Kind, text: impl Into<Cow<'a, str>>) -> Self {
        Self { kind, text: text.into() }
    }

    #[inline]
    pub fn has_value(&self) -> bool {
        !matches!(
            self.kind,
            Kind::Absent | Kind::Unchanged | Kind::Null | Kind::Unsure | Kind::Empty
        )
    }
}

/// The cells of one field, end to end.
#[derive(Debug, Default, Clone)]
pub struct Cells {
    text: String,
    ends: Vec<usize>,
    kinds: Vec<Kind>,
}

impl Cells {
    /// Spells out typed values, so that they pass the same checks as text does.
    pub fn from_array(array: &dyn Array) -> Result<Self> {
        let options = FormatOptions::new().with_display_error(false);
        let formatter = ArrayFormatter::try_new(array, &options)?;
        let kind = if array.data_type().is_numeric() { Kind::Number } else { Kind::String };
        let nulls = array.logical_nulls();
        let mut cells = Self::default();
        for row in 0..array.len() {
            if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                cells.push(&Cell::NULL);
            } else {
                formatter.value(row).write(&mut cells.text)?;
                cells.push(&Cell::new(kind, ""));
            }
        }
        Ok(cells)
    }

    pub fn len(&self) -> usize {
        self.kinds.len()
    }

    /// The size of all their text.
    pub fn bytes(&self) -> usize {
        self.text.len()
    }

    pub fn kinds(&self) -> &[Kind] {
        &self.kinds
    }

    /// Makes room for this many times the cells that it has.
    pub fn reserve_times(&mut self, factor: usize) {
        self.text.reserve(self.text.len() * factor);
        self.ends.reserve(self.len() * factor);
        self.kinds.reserve(self.len() * factor);
    }

    #[inline]
    pub fn push(&mut self, cell: &Cell) {
        self.text.push_str(&cell.text);
        self.ends.push(self.text.len());
        self.kinds.push(cell.kind);
    }

    /// Adds absent cells until there are `count` in all.
    #[inline]
    pub fn pad(&mut self, count: usize) {
        while self.len() < count {
            self.push(&Cell::ABSENT);
        }
    }

    pub fn get(&self, row: usize) -> Cell<'_> {
        let start = row.checked_sub(1).map_or(0, |before| self.ends[before]);
        Cell::new(self.kinds[row], &self.text[start..self.ends[row]])
    }

    pub fn iter(&self) -> impl Iterator<Item = Cell<'_>> {
        let mut start = 0;
        iter::zip(&self.kinds, &self.ends).map(move |(kind, end)| {
            Cell::new(*kind, &self.text[mem::replace(&mut start, *end)..*end])
        })
    }
}

/// A field's value in every row.
#[derive(Debug)]
pub enum Values {
    Cells(Cells),
    Array(ArrayRef),
}

impl Values {
    pub fn cells(&self) -> Result<Cow<'_, Cells>> {
        match self {
            Self::Cells(cells) => Ok(Cow::Borrowed(cells)),
            Self::Array(array) => Cells::from_array(array).map(Cow::Owned),
        }
    }
}

#[derive(Debug)]
pub struct Field {
    /// The name of its column, which the table may not have yet.
    pub name: String,
    pub values: Values,
    /// The type that the input gives it, where the input has a schema.
    pub declared: Option<ValueType>,
}

/// What becomes of a row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Fate {
    Keep,
    /// The table has it already.
    Replayed,
    /// It stands for a message with no row, such as a tombstone, whose offset still counts.
    Empty,
    /// It is an event of a table that was not asked for.
    Foreign,
    /// It stands for the source's `TRUNCATE`, which stops the run.
    Truncate,
    /// It stops the run, unless `--rejects` takes it.
    Bad(Box<Problem>),
    /// It stops the run, as it puts the rows after it in doubt.
    Fatal(Box<Problem>),
}

/// What is wrong with a row.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Problem {
    pub column: Option<String>,
    pub value: Option<String>,
    /// A sentence, whose subject is the value if there is one.
    pub reason: String,
}

impl Problem {
    pub fn of_row(reason: impl Display) -> Self {
        Self { column: None, value: None, reason: reason.to_string() }
    }

    pub fn of_column(column: &str, reason: impl Display) -> Self {
        Self { column: Some(column.to_owned()), ..Self::of_row(reason) }
    }

    pub fn of_value(column: &str, value: &str, reason: impl Display) -> Self {
        Self { value: Some(value.to_owned()), ..Self::of_column(column, reason) }
    }

    /// The whole message, for a row at `place`, such as `orders.csv, line 3`.
    pub fn at(&self, place: impl Display) -> String {
        let column = self.column.as_ref().map(|name| format!(", column {}", Excerpt(name)));
        let value = self.value.as_ref().map(|value| format!("{} ", Excerpt(value)));
        let (column, value) = (column.unwrap_or_default(), value.unwrap_or_default());
        format!("{place}{column}: {value}{}", self.reason)
    }
}

impl From<Problem> for Fate {
    fn from(problem: Problem) -> Self {
        Self::Bad(Box::new(problem))
    }
}

/// Shows text from the input in quotes, short and safe for a terminal.
pub struct Excerpt<'a>(pub &'a str);

impl Display for Excerpt<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.char_indices().nth(80) {
            Some((end, _)) => write!(f, "{:?}…", &self.0[..end]),
            None => write!(f, "{:?}", self.0),
        }
    }
}

/// Where rows came from.
#[derive(Debug)]
pub enum Origin {
    /// Each row has its span in the block.
    Text { block: Block, spans: Vec<Range<usize>> },
    /// `first` counts from 1.
    Parquet { first: u64, batch: RecordBatch },
}

impl Origin {
    /// What [`Self::positions`] counts.
    pub fn unit(&self) -> &'static str {
        match self {
            Self::Text { .. } => "line",
            Self::Parquet { .. } => "row",
        }
    }

    /// Where each row starts in its file. Only errors need it, so sources do not count as they go.
    pub fn positions(&self) -> Vec<u64> {
        match self {
            Self::Parquet { first, batch } => (*first..).take(batch.num_rows()).collect(),
            Self::Text { block, spans } => {
                let starts = spans.iter().map(|span| span.start);
                let gaps = iter::once(0).chain(starts.clone()).zip(starts);
                gaps.scan(block.line, |line, (from, to)| {
                    *line += count_lines(&block.text[from..to]);
                    Some(*line)
                })
                .collect()
            }
        }
    }

    /// A row as the input had it; for Parquet, as a JSON object of strings.
    pub fn record(&self, row: usize) -> Result<String> {
        match self {
            Self::Text { block, spans } => Ok(block.text[spans[row].clone()].to_owned()),
            Self::Parquet { batch, .. } => {
                let mut object = serde_json::Map::new();
                for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
                    let cells = Cells::from_array(&array.slice(row, 1))?;
                    let text = Some(cells.get(0)).filter(Cell::has_value).map(|cell| cell.text);
                    object.insert(field.name().clone(), text.into());
                }
                Ok(serde_json::Value::from(object).to_string())
            }
        }
    }
}

/// A run of the input's rows. Every list in it has an entry for each row, whatever its fate.
#[derive(Debug)]
pub struct Rows {
    pub origin: Origin,
    pub fates: Vec<Fate>,
    pub kinds: Option<Vec<RowKind>>,
    /// Only change events have these two.
    pub traces: Vec<Trace>,
    pub layouts: Vec<Option<Arc<Layout>>>,
    pub fields: Vec<Field>,
    /// The cells of each of [`Target::marks`](super::schema::Target::marks).
    pub marks: Vec<Cells>,
    /// The topic and the partition of Kafka's messages, where offsets or change events need them.
    pub kafka: Option<[Cells; 2]>,
    /// The lines between the rows.
    pub skipped: Skipped,
    /// Whether a JSON row has a key that the table had no column for.
    pub has_unknown: bool,
}

impl Rows {
    /// Rows that only insert.
    pub fn new(origin: Origin, fates: Vec<Fate>, fields: Vec<Field>, marks: Vec<Cells>) -> Self {
        Self {
            origin,
            fates,
            kinds: None,
            traces: Vec::new(),
            layouts: Vec::new(),
            fields,
            marks,
            kafka: None,
            skipped: Skipped::default(),
            has_unknown: false,
        }
    }

    /// The topic and the partition of a row that came in a message of Kafka's.
    pub fn kafka_place(&self, row: usize) -> Option<[Cow<'_, str>; 2]> {
        let [topic, partition] = self.kafka.as_ref()?.each_ref().map(|cells| cells.get(row));
        topic.has_value().then_some([topic.text, partition.text])
    }

    /// The first row that is sure to stop the run. Those after it lose their say in the columns.
    pub fn end_at_fatal(&mut self) -> Option<usize> {
        let is_fatal = |fate: &Fate| matches!(fate, Fate::Fatal(_) | Fate::Truncate);
        let first = self.fates.iter().position(is_fatal);
        first.inspect(|first| self.fates[first + 1..].fill(Fate::Empty))
    }

    pub fn len(&self) -> usize {
        self.fates.len()
    }

    pub fn field(&self, name: &str) -> Option<&Field> {
        self.fields.iter().find(|field| field.name == name)
    }

    pub fn kind(&self, row: usize) -> RowKind {
        self.kinds.as_ref().map_or(RowKind::Insert, |kinds| kinds[row])
    }

    pub fn is_kept(&self, row: usize) -> bool {
        matches!(self.fates[row], Fate::Keep)
    }

    /// The rows of each record of the input: one, or the two of an update.
    pub fn records(&self) -> Vec<Range<usize>> {
        let Some(kinds) = &self.kinds else {
            return (0..self.len()).map(|row| row..row + 1).collect();
        };
        let ends = (1..).zip(kinds).filter(|(_, kind)| **kind != RowKind::UpdateBefore);
        ends.scan(0, |start, (end, _)| Some(mem::replace(start, end)..end)).collect()
    }

    /// Marks a row as bad. Its first problem is the one that is reported.
    pub fn refuse(&mut self, row: usize, problem: impl FnOnce() -> Problem) {
        if self.is_kept(row) {
            self.fates[row] = problem().into();
        }
    }
}
