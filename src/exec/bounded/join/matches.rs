//! Finds the matches of a batch of right rows among some left rows, and builds the joined rows.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayRef, BooleanArray, DynComparator, RecordBatch, UInt32Array, make_comparator,
    new_null_array,
};
use datafusion::arrow::buffer::NullBuffer;
use datafusion::arrow::compute::{SortOptions, take};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_boolean_array;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::utils::normalize_float_zero;
use datafusion::common::{JoinSide, JoinType, Result};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use headwater_core::merge::bytes_by_row;
use headwater_spec::batch_of;
use itertools::Itertools;

use super::definition::{Join, Key};

/// Ends a chain of rows.
const END: u32 = u32::MAX;

/// The keys of a batch.
pub struct Hashed {
    columns: Vec<ArrayRef>,
    hashes: Vec<u64>,
    nulls: Option<NullBuffer>,
}

impl Hashed {
    pub fn new(keys: &[Key], batch: &RecordBatch) -> Result<Self> {
        /// Not that of the exchange, which has left each partition with like hashes.
        const SEED: u64 = 0x6865_6164_7761_7465;
        /// Odd, so that the high bits depend on all others.
        const SPREAD: u64 = 0x9E37_79B9_7F4A_7C15;
        let column = |key: &Key| key.evaluate(batch)?.into_array(batch.num_rows());
        let columns: Vec<_> =
            keys.iter().map(column).map_ok(|c| normalize_float_zero(&c)).try_collect()?;
        let mut hashes = vec![0; batch.num_rows()];
        create_hashes(&columns, &RandomState::with_seed(SEED), &mut hashes)?;
        hashes.iter_mut().for_each(|hash| *hash = hash.wrapping_mul(SPREAD));
        let nulls = columns.iter().map(|column| column.logical_nulls()).collect_vec();
        let nulls = NullBuffer::union_many(nulls.iter().map(Option::as_ref));
        Ok(Self { columns, hashes, nulls })
    }

    /// Which of `count` parts each row belongs to. That goes by other bits than a table's slots.
    pub fn parts(&self, count: usize) -> impl Iterator<Item = usize> {
        self.hashes.iter().map(move |hash| (((hash >> 48) * count as u64) >> 16) as usize)
    }

    fn slot(&self, row: usize, slots: usize) -> usize {
        (self.hashes[row] >> 16) as usize & (slots - 1)
    }

    pub fn is_null(&self, row: usize) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
    }

    pub fn has_null(&self) -> bool {
        self.nulls.as_ref().is_some_and(|nulls| nulls.null_count() > 0)
    }
}

/// Left rows, chained by their hashes. With no keys, all are in one chain.
pub struct Table {
    rows: RecordBatch,
    bytes: Vec<usize>,
    keys: Hashed,
    firsts: Vec<u32>,
    nexts: Vec<u32>,
    matched: Vec<bool>,
}

impl Table {
    pub fn new(join: &Join, rows: RecordBatch) -> Result<Self> {
        let (keys, count) = (Hashed::new(&join.left_keys, &rows)?, rows.num_rows());
        if count >= END as usize {
            return datafusion::common::internal_err!("a part of a join has {count} rows");
        }
        let (mut firsts, mut nexts) = (vec![END; count.next_power_of_two()], vec![END; count]);
        for row in (0..count).rev().filter(|row| join.nulls_match || !keys.is_null(*row)) {
            let slot = keys.slot(row, firsts.len());
            nexts[row] = std::mem::replace(&mut firsts[slot], row as u32);
        }
        let (bytes, matched) = (bytes_by_row(&rows), vec![false; count]);
        Ok(Self { rows, bytes, keys, firsts, nexts, matched })
    }

    pub fn matched_rows(&self) -> impl Iterator<Item = u64> {
        self.matched.iter().positions(|is| *is).map(|row| row as u64)
    }

    /// Starts to look up right rows, and to note in `matched` those that match.
    pub fn probe<'a>(
        &'a mut self,
        output: &'a Output,
        right: &'a RecordBatch,
        keys: Hashed,
        matched: &'a mut [bool],
    ) -> Result<Probe<'a>> {
        let columns = self.keys.columns.iter().zip(&keys.columns);
        let comparers = columns.map(|(a, b)| make_comparator(a, b, SortOptions::default()));
        let (comparers, bytes) = (comparers.try_collect()?, bytes_by_row(right));
        let (table, row, next) = (self, 0, None);
        Ok(Probe { table, output, right, keys, bytes, comparers, matched, row, next })
    }
}

pub struct Probe<'a> {
    table: &'a mut Table,
    output: &'a Output,
    right: &'a RecordBatch,
    keys: Hashed,
    bytes: Vec<usize>,
    comparers: Vec<DynComparator>,
    matched: &'a mut [bool],
    /// The right row that is being looked up, and the left one that it is to meet next.
    row: usize,
    next: Option<u32>,
}

impl Probe<'_> {
    pub fn is_done(&self) -> bool {
        self.row == self.right.num_rows()
    }

    /// Goes on for about one batch of pairs, and returns them if the join gives pairs.
    pub fn next_rows(&mut self) -> Result<Option<RecordBatch>> {
        use JoinType::*;
        let (join, (mut lefts, mut rights)) = (&self.output.join, self.next_pairs());
        if let Some(filter) = join.filter.as_ref().filter(|_| !lefts.is_empty()) {
            let passes = self.passing(filter, &lefts, &rights)?;
            let kept = |rows: UInt32Array| {
                let rows = rows.values().iter().zip(&passes);
                rows.filter_map(|(row, passes)| passes.then_some(*row)).collect()
            };
            (lefts, rights) = (kept(lefts), kept(rights));
        }
        if join.ends_with_left_rows() {
            lefts.values().iter().for_each(|row| self.table.matched[*row as usize] = true);
        }
        rights.values().iter().for_each(|row| self.matched[*row as usize] = true);
        if !matches!(join.join_type, Inner | Left | Right | Full) {
            return Ok(None);
        }
        self.output.rows(Some((&self.table.rows, &lefts)), Some((self.right, &rights)), Vec::new())
    }

    /// The next rows whose keys are equal.
    fn next_pairs(&mut self) -> (UInt32Array, UInt32Array) {
        use JoinType::*;
        let (Output { join, most_rows, most_bytes, .. }, table) = (self.output, &*self.table);
        let needs_one = matches!(join.join_type, RightSemi | RightAnti | RightMark);
        let notes_all = matches!(join.join_type, LeftSemi | LeftAnti | LeftMark);
        let (mut lefts, mut rights, mut bytes) = (Vec::new(), Vec::new(), 0);
        while self.row < self.right.num_rows() && lefts.len() < *most_rows && bytes < *most_bytes {
            let row = self.row;
            let left =
                self.next.unwrap_or_else(|| table.firsts[self.keys.slot(row, table.firsts.len())]);
            if left == END || needs_one && self.matched[row] {
                (self.row, self.next) = (row + 1, None);
                continue;
            }
            let left = left as usize;
            let is_first = self.next.replace(table.nexts[left]).is_none();
            if table.keys.hashes[left] != self.keys.hashes[row]
                || self.comparers.iter().any(|compare| compare(left, row).is_ne())
            {
                continue;
            }
            // With no filter, an earlier right row of this key has matched all its left rows.
            let is_known = notes_all && is_first && table.matched[left];
            if join.filter.is_none() && (needs_one || is_known) {
                self.next = Some(END);
            }
            lefts.push(left as u32);
            rights.push(row as u32);
            bytes += table.bytes[left] + self.bytes[row];
        }
        (lefts.into(), rights.into())
    }

    fn passing(
        &self,
        filter: &JoinFilter,
        lefts: &UInt32Array,
        rights: &UInt32Array,
    ) -> Result<Vec<bool>> {
        let column = |column: &ColumnIndex| match column.side {
            JoinSide::Left => take(self.table.rows.column(column.index), lefts, None),
            _ => take(self.right.column(column.index), rights, None),
        };
        let columns = filter.column_indices().iter().map(column).try_collect()?;
        let pairs = batch_of(Arc::clone(filter.schema()), columns, lefts.len())?;
        let answers = filter.expression().evaluate(&pairs)?.into_array(lefts.len())?;
        Ok(as_boolean_array(&answers)?.iter().map(|answer| answer == Some(true)).collect())
    }
}

/// Builds the rows of a join.
pub struct Output {
    pub join: Arc<Join>,
    /// After the join's columns, it may have the last one of the right rows.
    schema: SchemaRef,
    most_rows: usize,
    most_bytes: usize,
}

type Chosen<'a> = Option<(&'a RecordBatch, &'a UInt32Array)>;

impl Output {
    pub fn new(join: Arc<Join>, schema: SchemaRef, most_rows: usize, most_bytes: usize) -> Self {
        Self { join, schema, most_rows, most_bytes }
    }

    /// Whether some right rows come out for having matched or not.
    pub fn has_right_rows(&self) -> bool {
        use JoinType::*;
        matches!(self.join.join_type, Right | Full | RightSemi | RightAnti | RightMark)
    }

    /// Those, once the rows have met all left rows.
    pub fn right_rows(&self, right: &RecordBatch, matched: &[bool]) -> Result<Option<RecordBatch>> {
        if !self.has_right_rows() {
            return Ok(None);
        }
        let is_wanted = |(_, is_matched): &(u32, bool)| match self.join.join_type {
            JoinType::RightMark => true,
            JoinType::RightSemi => *is_matched,
            _ => !is_matched,
        };
        let (rows, flags): (Vec<_>, _) =
            (0..).zip(matched.iter().copied()).filter(is_wanted).unzip();
        self.rows(None, Some((right, &rows.into())), flags)
    }

    /// The chosen rows side by side, with NULL for a side that has none. `None` if there are no rows.
    pub fn rows(
        &self,
        left: Chosen,
        right: Chosen,
        flags: Vec<bool>,
    ) -> Result<Option<RecordBatch>> {
        let count @ 1.. = left.or(right).map_or(0, |(_, rows)| rows.len()) else { return Ok(None) };
        let flags: ArrayRef = Arc::new(BooleanArray::from(flags));
        let number =
            ColumnIndex { index: self.join.right.schema().fields().len(), side: JoinSide::Right };
        let sources = self.join.columns.iter().chain([&number]);
        let columns = self.schema.fields().iter().zip(sources).map(|(field, source)| {
            let side = match source.side {
                JoinSide::Left => left,
                JoinSide::Right => right,
                JoinSide::None => return Ok(Arc::clone(&flags)),
            };
            match side {
                Some((batch, rows)) => take(batch.column(source.index), rows, None),
                None => Ok(new_null_array(field.data_type(), count)),
            }
        });
        Ok(Some(batch_of(Arc::clone(&self.schema), columns.try_collect()?, count)?))
    }
}
