//! A small table of metadata, built row by row: a system table, or what a procedure did.

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use headwater_base::{Error, Result};
use headwater_spec::{DataField, Datum, TypeKind, arrow_schema};
use itertools::Itertools;

/// A value that can stand in a report.
pub trait Cell {
    fn into_datum(self) -> Datum;
}

macro_rules! cells {
    ($($type:ty),* => |$value:ident| $datum:expr) => {
        $(impl Cell for $type {
            fn into_datum(self) -> Datum {
                let $value = self;
                $datum
            }
        })*
    };
}

cells!(i64 => |value| Datum::Int(value));
cells!(f64 => |value| Datum::float(value));
cells!(i32, bool => |value| Datum::Int(value.into()));
cells!(u64, usize => |value| Datum::Int(value as i64));
cells!(&str, String, &String => |value| Datum::bytes(value));

impl<T: Cell> Cell for Option<T> {
    fn into_datum(self) -> Datum {
        self.map_or(Datum::Null, T::into_datum)
    }
}

/// The cells of one row of a [`Report`].
macro_rules! row {
    ($($cell:expr),* $(,)?) => { vec![$($crate::provider::Cell::into_datum($cell)),*] };
}
pub(crate) use row;

#[derive(Debug)]
pub struct Report {
    fields: Vec<DataField>,
    rows: Vec<Vec<Datum>>,
}

impl Report {
    /// A wall-clock time, given in milliseconds.
    pub const TIME: TypeKind = TypeKind::Timestamp { precision: 3, local_zone: false };

    pub fn new(columns: &[(&str, TypeKind)], rows: Vec<Vec<Datum>>) -> Self {
        let fields =
            columns.iter().map(|(name, kind)| DataField::new(0, *name, kind.clone().nullable()));
        Self { fields: fields.collect(), rows }
    }

    /// The schema of a report with these columns.
    pub fn schema(columns: &[(&str, TypeKind)]) -> SchemaRef {
        arrow_schema(&Self::new(columns, Vec::new()).fields)
    }

    pub fn to_batch(&self) -> Result<RecordBatch> {
        if self.rows.iter().any(|row| row.len() != self.fields.len()) {
            return Err(Error::internal("a report's row does not fit its columns"));
        }
        let column = |(index, field): (usize, &DataField)| {
            Datum::to_array(field.kind(), self.rows.iter().map(|row| &row[index]))
        };
        let columns = self.fields.iter().enumerate().map(column).try_collect()?;
        Ok(RecordBatch::try_new(arrow_schema(&self.fields), columns)?)
    }
}
