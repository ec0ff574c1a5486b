//! Turns an array of one type into another, for Parquet files and computed columns.
//!
//! Arrow's casts round and wrap, so they serve only where nothing can be lost. Other values are
//! spelled out and read again as text is.

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use headwater_base::{Error, Result};

use super::nested::Outer;
use super::{Converted, Converter};
use crate::rows::{Cells, Values};
use crate::schema::ValueType;

impl Converter {
    pub(super) fn array(self, array: &ArrayRef, to: &ValueType) -> Result<Converted> {
        use DataType as A;
        let outer = |offsets| Outer { offsets, nulls: array.nulls().cloned(), flaws: Vec::new() };
        let values = |array: &ArrayRef| Values::Array(array.clone());
        match (array.data_type(), &to.arrow) {
            (from, _) if is_lossless(from, &to.arrow) && !to.has_limit() => {
                Ok(Converted { array: cast(array, &to.arrow)?, flaws: Vec::new() })
            }
            (A::Dictionary(_, plain), _) => self.array(&cast(array, plain)?, to),
            (A::LargeList(item) | A::FixedSizeList(item, _), _) => {
                self.array(&cast(array, &A::List(item.clone()))?, to)
            }
            // Some writers do not mark their strings as such.
            (from, to_arrow) if is_binary(from) && to_arrow.is_string() => {
                self.array(&cast(&cast(array, &A::Binary)?, &A::Utf8)?, to)
            }
            (A::List(_), A::List(item)) => {
                let lists = array.as_list::<i32>();
                self.lists(outer(lists.offsets().clone()), &values(lists.values()), item)
            }
            (A::Map(..), A::Map(entries, _)) => {
                let maps = array.as_map();
                let outer = outer(maps.offsets().clone());
                self.maps(outer, &values(maps.keys()), &values(maps.values()), entries)
            }
            (A::Struct(given), A::Struct(fields)) => {
                let names = given.iter().map(|field| field.name().as_str());
                let sources = self.match_fields(names, fields);
                let sources =
                    sources.map_err(|why| Error::invalid(format!("it {}", why.explain(to))))?;
                let part = |source: usize| values(array.as_struct().column(source));
                let parts = sources.into_iter().map(|source| source.map(part));
                self.rows(outer(OffsetBuffer::new_zeroed(array.len())), parts, fields)
            }
            (from, to_arrow) if from.is_nested() || is_binary(from) && !is_binary(to_arrow) => Err(
                Error::invalid(format!("{} does not convert to {to}", ValueType::holding(from))),
            ),
            _ => self.cells(&Cells::from_array(array)?, to),
        }
    }
}

fn is_lossless(from: &DataType, to: &DataType) -> bool {
    from == to
        || from.is_string() && to.is_string()
        || is_binary(from) && is_binary(to)
        || from.is_integer()
            && to.is_signed_integer()
            && from.primitive_width() < to.primitive_width()
}

fn is_binary(arrow: &DataType) -> bool {
    use DataType as A;
    matches!(arrow, A::Binary | A::LargeBinary | A::BinaryView | A::FixedSizeBinary(_))
}

/// A cast that fails where Arrow's usual one gives NULL.
fn cast(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}
