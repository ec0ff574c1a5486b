//! A data file's statistics for its manifest entry, taken from its Parquet footer.

use std::collections::HashMap;

use arrow::datatypes::SchemaRef;
use headwater_base::Result;
use headwater_spec::options::StatsMode;
use headwater_spec::{ColumnStats, DataField, Datum, SimpleStats, TableSchema};
use itertools::{Itertools, izip};
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;
use parquet::file::metadata::ParquetMetaData;

const KEY_STATS_MODE: StatsMode = StatsMode::Truncate(128);

/// What is known of a file once its last byte is written.
pub struct FileStats {
    pub arrow: SchemaRef,
    pub footer: ParquetMetaData,
    /// The statistics of the columns that are INT96, of which the footer has none.
    pub nanos: HashMap<String, ColumnStats>,
}

impl FileStats {
    pub fn of_key(&self, fields: &[DataField]) -> Result<SimpleStats> {
        let column =
            |field: &DataField| self.column(field).map(|s| s.reduced(KEY_STATS_MODE, field.kind()));
        Ok(SimpleStats::encode(fields, fields.iter().map(column).try_collect()?))
    }

    /// The statistics of the table's columns and, if some are left out, the names of the rest.
    pub fn of_values(&self, table: &TableSchema) -> Result<(SimpleStats, Option<Vec<String>>)> {
        let options = &table.options;
        let (mut fields, mut columns) = (Vec::new(), Vec::new());
        for field in &table.fields {
            let mode =
                options.of_field(&field.name, "stats-mode")?.unwrap_or(options.stats_mode()?);
            if mode != StatsMode::None || !options.stats_dense_store()? {
                columns.push(self.column(field)?.reduced(mode, field.kind()));
                fields.push(field.clone());
            }
        }
        let names = fields.iter().map(|field| field.name.clone());
        let names = (fields.len() < table.fields.len()).then(|| names.collect());
        Ok((SimpleStats::encode(&fields, columns), names))
    }

    fn column(&self, field: &DataField) -> Result<ColumnStats> {
        if field.kind().is_nested() {
            return Ok(ColumnStats::default());
        }
        if let Some(stats) = self.nanos.get(&field.name) {
            return Ok(stats.clone());
        }
        let groups = self.footer.row_groups();
        let parquet = self.footer.file_metadata().schema_descr();
        let converter = StatisticsConverter::try_new(&field.name, &self.arrow, parquet)?;
        let null_counts = converter.row_group_null_counts(groups)?;
        let mins = Datum::all(&converter.row_group_mins(groups)?)?;
        let maxes = Datum::all(&converter.row_group_maxes(groups)?)?;
        let bounds = izip!(groups, &null_counts, &mins, &maxes)
            .filter(|(group, nulls, ..)| *nulls != Some(group.num_rows() as u64))
            .flat_map(|(_, _, min, max)| [min, max])
            .collect_vec();
        let is_bounded = bounds.iter().all(|bound| !bound.is_null());
        let null_count = null_counts.iter().map(|count| Some(count? as i64)).sum();
        let stats =
            if is_bounded { ColumnStats::of(bounds.into_iter()) } else { ColumnStats::default() };
        Ok(ColumnStats { null_count, ..stats })
    }
}
