//! A suite that every [`RealtimeStore`] must pass.
//!
//! ```
//! # use headwater_core as headwater;
//! use headwater::realtime::{MemoryStoreFactory, conformance};
//!
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let scratch = tempfile::tempdir()?;
//! conformance::check(&MemoryStoreFactory::default(), scratch.path())?;
//! # Ok(()) }
//! ```

use std::fmt::Debug;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{AsArray, Int8Array, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::{Int8Type, Int64Type};
use datafusion::execution::memory_pool::{MemoryPool, UnboundedMemoryPool};
use headwater_base::{Error, Result};
use headwater_spec::options::keys;
use headwater_spec::{DataField, Datum, Options, TableSchema, TypeKind};
use itertools::Itertools;

use super::request::offset_field;
use super::{
    ReadRequest, RealtimeStore, RealtimeStoreFactory, RealtimeView, StoreMode, StoreRequest,
    StoreWrite,
};
use crate::merge::system_fields;
use crate::scan::{Cut, Predicate, ValueSet};

const KEYS: i64 = 101;

type Case = fn(&Subject) -> Result<()>;

const CASES: &[(&str, Case)] = &[
    ("offsets", offsets_rise_and_may_have_holes),
    ("sealing", sealing_keeps_rows_and_views),
    ("advancing", advancing_spares_open_views),
    ("filters", filters_lose_no_row),
    ("concurrency", views_show_whole_writes),
];

/// Tries a factory's stores in each mode, with and without statistics. The error tells the first
/// thing that one did wrong. `scratch` is an empty folder for their files.
pub fn check(factory: &dyn RealtimeStoreFactory, scratch: &Path) -> Result<()> {
    let modes = [StoreMode::Append, StoreMode::PrimaryKey];
    for ((name, case), mode, statistics) in itertools::iproduct!(CASES, modes, ["none", "full"]) {
        let title = format!("{name}-{mode:?}-{statistics}");
        let subject = Subject::open(factory, &scratch.join(&title), mode, statistics);
        subject.and_then(|subject| case(&subject)).map_err(|error| error.context(title))?;
    }
    Ok(())
}

/// A store whose every row follows from its offset.
struct Subject {
    request: StoreRequest,
    store: Arc<dyn RealtimeStore>,
    id: DataField,
}

fn key_of(offset: i64) -> i64 {
    offset * 37 % KEYS - KEYS / 2
}

fn text_of(offset: i64) -> Option<String> {
    (offset % 5 != 0).then(|| format!("the row at offset {offset}"))
}

fn expect<T: PartialEq + Debug>(what: &str, found: T, wanted: T) -> Result<()> {
    match found == wanted {
        true => Ok(()),
        false => Err(Error::invalid(format!("{what}: found {found:?}, expected {wanted:?}"))),
    }
}

impl Subject {
    fn open(
        factory: &dyn RealtimeStoreFactory,
        folder: &Path,
        mode: StoreMode,
        statistics: &str,
    ) -> Result<Self> {
        let fields = vec![
            DataField::new(0, "id", TypeKind::BigInt.not_null()),
            DataField::new(0, "text", TypeKind::STRING.nullable()),
        ];
        let key = (mode == StoreMode::PrimaryKey).then(|| "id".to_owned()).into_iter().collect();
        let options = Options::from_iter([(keys::realtime_stats_mode, statistics)]);
        let table = Arc::new(TableSchema::first(fields, Vec::new(), key, options));
        let pool: Arc<dyn MemoryPool> = Arc::new(UnboundedMemoryPool::default());
        super::disk::create_folder(folder)?;
        let request = StoreRequest::new(&table, folder.to_owned(), &pool)?;
        Ok(Self { store: factory.open(request.clone())?, request, id: table.fields[0].clone() })
    }

    fn kind_of(&self, offset: i64) -> i8 {
        if self.request.mode() == StoreMode::Append { 0 } else { (offset % 4) as i8 }
    }

    fn deletes(&self, offset: i64) -> bool {
        self.request.mode() == StoreMode::Append && offset % 3 == 1
    }

    /// Writes a batch for each range, as one write.
    fn write(&self, ranges: impl IntoIterator<Item = Range<i64>>) -> Result<()> {
        let batch = |range: Range<i64>| {
            let mut columns = vec![
                ("id", Arc::new(Int64Array::from_iter_values(range.clone().map(key_of))) as _),
                ("text", Arc::new(StringViewArray::from_iter(range.clone().map(text_of))) as _),
            ];
            if self.request.mode() == StoreMode::PrimaryKey {
                let kinds = range.clone().map(|offset| self.kind_of(offset));
                columns.push(("kind", Arc::new(Int8Array::from_iter_values(kinds)) as _));
            } else {
                let positions = range.clone().map(|offset| self.deletes(offset).then_some(0));
                let positions = Int64Array::from_iter(positions);
                columns.push(("file", Arc::new(StringViewArray::new_null(positions.len())) as _));
                columns.push(("position", Arc::new(positions) as _));
            }
            self.request.transport(&RecordBatch::try_from_iter(columns)?, range.start)
        };
        let mut write = StoreWrite::new(ranges.into_iter().map(batch).try_collect()?, 0)?;
        write.summary.source_offsets.insert("source".to_owned(), 10 * write.summary.end_offset);
        self.store.write(&write)
    }

    /// The sorted offsets of the rows that are read, once their values and order are checked.
    fn read(&self, view: &dyn RealtimeView, first: i64, filter: Predicate) -> Result<Vec<i64>> {
        let ([_, kind], text) = (system_fields(), self.request.fields.last().cloned());
        let wanted = text.into_iter().chain([offset_field(), kind]).collect_vec();
        let request = ReadRequest::new(&self.request, &wanted, first, filter);
        let mut all = Vec::new();
        for reader in view.read(&request)? {
            let start = all.len();
            for batch in reader {
                let batch = batch?;
                expect("the schema", &batch.schema(), request.schema())?;
                let offsets = batch.column(1).as_primitive::<Int64Type>().values();
                let kinds = batch.column(2).as_primitive::<Int8Type>().values();
                let texts = batch.column(0).as_string_view();
                for (text, offset, kind) in itertools::izip!(texts, offsets, kinds) {
                    let wanted = text_of(*offset);
                    expect("a row", (text, *kind), (wanted.as_deref(), self.kind_of(*offset)))?;
                    all.push(*offset);
                }
            }
            let is_sorted = match self.request.mode() {
                StoreMode::Append => all.is_sorted(),
                StoreMode::PrimaryKey => all[start..].is_sorted_by_key(|o| (key_of(*o), *o)),
            };
            expect("whether rows are in order", is_sorted, true)?;
        }
        Ok(all.into_iter().sorted().collect())
    }

    fn holds(&self, view: &dyn RealtimeView, offsets: impl IntoIterator<Item = i64>) -> Result<()> {
        let (offsets, summary) = (offsets.into_iter().collect_vec(), view.summary());
        let end = offsets.last().map(|last| last + 1);
        expect("the first offset", summary.first_offset, offsets.first().copied())?;
        expect("the end offset", summary.end_offset, end.unwrap_or(summary.end_offset))?;
        expect("the number of rows", summary.rows, offsets.len() as u64)?;
        let deletes = offsets.iter().filter(|offset| self.deletes(**offset)).count();
        expect("the number of deletes", summary.deletes, deletes as u64)?;
        let source = summary.source_offsets.get("source").copied();
        expect("the source's offset", source, end.map(|end| 10 * end))?;
        expect("the rows", self.read(view, 0, Predicate::TRUE)?, offsets)
    }
}

fn offsets_rise_and_may_have_holes(subject: &Subject) -> Result<()> {
    subject.holds(&*subject.store.view()?, [])?;
    subject.write([3..5, 9..10])?;
    for overlap in [9..12, 0..1, 6..7] {
        expect("whether an overlap is refused", subject.write([overlap]).is_err(), true)?;
    }
    subject.write(Some(20..21))?;
    let view = subject.store.view()?;
    subject.holds(&*view, [3, 4, 9, 20])?;
    expect("the rows from 4", subject.read(&*view, 4, Predicate::TRUE)?, vec![4, 9, 20])?;
    expect("the rows from a hole", subject.read(&*view, 7, Predicate::TRUE)?, vec![9, 20])
}

fn sealing_keeps_rows_and_views(subject: &Subject) -> Result<()> {
    let store = &subject.store;
    store.seal()?;
    subject.write(Some(0..200))?;
    let early = store.view()?;
    expect("the sealed segments", store.sealed_segments()?.len(), 0)?;
    store.seal()?;
    store.seal()?;
    subject.write(Some(200..300))?;
    store.seal()?;
    let sealed = store.sealed_segments()?;
    subject.write(Some(300..310))?;
    expect("the sealed segments", sealed.len(), 2)?;
    subject.holds(&*sealed[0], 0..200)?;
    subject.holds(&*sealed[1], 200..300)?;
    subject.holds(&*early, 0..200)?;
    subject.holds(&*store.view()?, 0..310)
}

fn advancing_spares_open_views(subject: &Subject) -> Result<()> {
    let store = &subject.store;
    for range in [0..10, 10..20] {
        subject.write([range])?;
        store.seal()?;
    }
    let early = store.view()?;
    for end in [15, 15, 5] {
        store.advance_committed_offset(end)?;
        let rest = subject.read(&*store.view()?, 15, Predicate::TRUE)?;
        expect("the rows that are not committed", rest, (15..20).collect())?;
    }
    store.advance_committed_offset(20)?;
    let view = store.view()?;
    expect("the end offset", view.summary().end_offset, 20)?;
    if view.summary().rows == 0 {
        expect("the memory of an empty store", store.memory_usage(), 0)?;
    }
    expect("whether a committed offset is refused", subject.write(Some(19..21)).is_err(), true)?;
    subject.holds(&*early, 0..20)
}

fn filters_lose_no_row(subject: &Subject) -> Result<()> {
    for range in [0..12_000, 12_000..12_001, 12_001..12_003, 12_003..12_300] {
        subject.write([range])?;
    }
    let (view, at) = (subject.store.view()?, Datum::Int);
    for keys in [
        ValueSet::equal_to([at(key_of(12_000)), at(-1), at(KEYS)]),
        ValueSet::new([Cut::above(at(-3))..Cut::above(at(2)), Cut::below(at(49))..Cut::Top], false),
        ValueSet::new([Cut::Bottom..Cut::below(at(-48))], false),
    ] {
        let matches = |offset: &i64| keys.contains(&at(key_of(*offset)));
        let mut found = subject.read(&*view, 0, Predicate::column(subject.id.id, keys.clone()))?;
        found.retain(matches);
        expect("the matching rows", found, (0..12_300).filter(matches).collect())?;
    }
    Ok(())
}

fn views_show_whole_writes(subject: &Subject) -> Result<()> {
    let write = || {
        (0..30).try_for_each(|n| {
            subject.write([4 * n..4 * n + 1, 4 * n + 1..4 * n + 4])?;
            if n % 7 == 0 { subject.store.seal() } else { Ok(()) }
        })
    };
    std::thread::scope(|scope| {
        let writer = scope.spawn(write);
        while !writer.is_finished() {
            let view = subject.store.view()?;
            subject.holds(&*view, 0..view.summary().end_offset / 4 * 4)?;
        }
        writer.join().map_err(|_| Error::invalid("a write panicked"))?
    })?;
    subject.holds(&*subject.store.view()?, 0..120)
}
