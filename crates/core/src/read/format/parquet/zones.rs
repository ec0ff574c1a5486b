//! A column's statistics in a Parquet file, for each row group and for each page.

use std::ops::Range;

use arrow::array::{ArrayRef, UInt64Array};
use headwater_spec::{ColumnStats, DataField, Datum};
use itertools::{Itertools, izip};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::page_index::column_index::ColumnIndexMetaData;

use crate::read::conform;
use crate::read::format::Zone;

/// A zone for each row group. Statistics only save work, so any that are unusable give `None`.
pub fn row_group_zones(
    footer: &ArrowReaderMetadata,
    row_groups: &[Range<u32>],
    field: &DataField,
) -> Option<Vec<Zone>> {
    let converter =
        StatisticsConverter::try_new(&field.name, footer.schema(), footer.parquet_schema());
    let converter = converter.ok()?.with_missing_null_counts_as_zero(false);
    let column = converter.parquet_column_index()?;
    let metadata = footer.metadata();

    let pages = |group: usize, rows: &Range<u32>| {
        let (bounds, offsets) = (metadata.column_index()?, metadata.offset_index()?);
        if matches!(bounds.get(group)?.get(column)?, ColumnIndexMetaData::NONE) {
            return None;
        }
        let locations = offsets.get(group)?.get(column)?.page_locations();
        let starts =
            locations.iter().map(|page| rows.start.saturating_add(page.first_row_index as u32));
        let ranges =
            starts.chain([rows.end]).tuple_windows().map(|(start, end)| start..end).collect_vec();
        let covers_group =
            ranges.first()?.start == rows.start && ranges.iter().all(|r| !r.is_empty());
        zones(
            field,
            covers_group.then_some(&ranges)?,
            converter.data_page_mins(bounds, offsets, [&group]).ok()?,
            converter.data_page_maxes(bounds, offsets, [&group]).ok()?,
            converter.data_page_null_counts(bounds, offsets, [&group]).ok()?,
        )
    };
    let mut groups = zones(
        field,
        row_groups,
        converter.row_group_mins(metadata.row_groups()).ok()?,
        converter.row_group_maxes(metadata.row_groups()).ok()?,
        converter.row_group_null_counts(metadata.row_groups()).ok()?,
    )?;
    for (index, group) in groups.iter_mut().enumerate() {
        group.pages = pages(index, &group.rows).unwrap_or_default();
    }
    Some(groups)
}

fn zones(
    field: &DataField,
    ranges: &[Range<u32>],
    mins: ArrayRef,
    maxes: ArrayRef,
    null_counts: UInt64Array,
) -> Option<Vec<Zone>> {
    let values = |bounds| Datum::all(&conform(bounds, field.kind(), field.kind()).ok()?).ok();
    let zone = |(rows, min, max, nulls): (&Range<u32>, _, _, Option<u64>)| {
        let stats = ColumnStats { min, max, null_count: nulls.map(|count| count as i64) };
        Zone { rows: rows.clone(), stats, pages: Vec::new() }
    };
    let zones = izip!(ranges, values(&mins)?, values(&maxes)?, &null_counts).map(zone);
    Some(zones.collect_vec()).filter(|zones| zones.len() == ranges.len())
}
