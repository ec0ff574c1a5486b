//! The identity of an append table's rows: a file and a position in it.
//!
//! A row that is still in a realtime store has no file, and its offset is its position.

use std::collections::BTreeMap;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::datatypes::Int64Type;
use headwater_spec::{DataField, TypeKind};
use roaring::RoaringTreemap;

use super::Rows;

pub(super) const FILE_NAME_ID: i32 = -1;
pub(super) const POSITION_ID: i32 = -2;

/// Two columns that no file stores, and that together identify a row.
pub fn row_id_fields() -> [DataField; 2] {
    [
        DataField::new(FILE_NAME_ID, "__paimon_file_name", TypeKind::STRING.nullable()),
        DataField::new(POSITION_ID, "__paimon_row_index", TypeKind::BigInt.nullable()),
    ]
}

pub type RowId<'a> = (Option<&'a str>, i64);

/// The ids in a file column and a position column.
pub fn row_ids<'a>([files, positions]: [&'a ArrayRef; 2]) -> impl Iterator<Item = RowId<'a>> {
    let positions = positions.as_primitive::<Int64Type>().values();
    files.as_string_view().iter().zip(positions.iter().copied())
}

/// A set of rows.
#[derive(Debug, Clone, Default)]
pub struct RowIds {
    pub in_files: BTreeMap<String, Rows>,
    unflushed: RoaringTreemap,
}

impl RowIds {
    /// Returns whether the row is new to the set.
    pub fn insert(&mut self, (file, position): RowId<'_>) -> bool {
        let Some(file) = file else { return self.unflushed.insert(position as u64) };
        match self.in_files.get_mut(file) {
            Some(rows) => rows.insert(position as u32),
            None => self.in_files.entry(file.to_owned()).or_default().insert(position as u32),
        }
    }

    pub fn has_offset(&self, offset: i64) -> bool {
        self.unflushed.contains(offset as u64)
    }

    /// Which of some committed rows are not in the set.
    pub fn lacks(&self, [files, positions]: [&ArrayRef; 2]) -> BooleanArray {
        let files = files.as_string_view();
        let positions = positions.as_primitive::<Int64Type>().values();
        let mut mask = Vec::with_capacity(files.len());
        // Equal views are the same name, so each file is looked up once.
        for run in files.views().chunk_by(|a, b| a == b) {
            let (start, rows) = (mask.len(), self.in_files.get(files.value(mask.len())));
            let lacks = |position: &i64| rows.is_none_or(|rows| !rows.contains(*position as u32));
            mask.extend(positions[start..start + run.len()].iter().map(lacks));
        }
        mask.into()
    }
}
