//! Sorts a partition's rows as it is rewritten, so that the statistics of its files prune well.

use std::sync::Arc;

use arrow::array::{ArrayRef, BinaryArray, RecordBatch};
use futures::{StreamExt, TryStreamExt};
use headwater_base::{Error, Result};
use headwater_spec::{BucketMode, DataField, Datum, TypeKind, arrow_schema, choice};
use itertools::Itertools;

use crate::memory::sort_batches;
use crate::merge::{BatchStream, positions_in};
use crate::table::Table;

choice!(OrderStrategy { Order = "order", ZOrder = "zorder" });

/// Each column's bits in a Z-value: enough to tell 65,536 ranges of it apart.
const RANK_BITS: u32 = 16;

#[derive(Debug, Clone)]
pub struct Clustering {
    strategy: OrderStrategy,
    columns: Vec<DataField>,
}

impl Clustering {
    pub fn new(table: &Table, strategy: OrderStrategy, columns: &[String]) -> Result<Self> {
        let columns = table.schema().fields_named(columns)?;
        if table.schema().bucket_mode()? != BucketMode::Unaware {
            return Err(Error::invalid(
                "only an append table without buckets can be clustered: others have an order of their own",
            ));
        }
        if columns.is_empty() || columns.iter().any(|field| field.kind().is_nested()) {
            return Err(Error::invalid("order_by needs one or more columns of scalar types"));
        }
        Ok(Self { strategy, columns })
    }

    /// All columns of the rows that `read` gives, in this order.
    pub(super) async fn sorted(
        &self,
        table: &Table,
        read: impl Fn(&[DataField]) -> BatchStream,
    ) -> Result<BatchStream> {
        let fields = &table.schema().fields;
        let positions = positions_in(table.schema(), &self.columns)?;
        if self.strategy == OrderStrategy::Order || positions.len() == 1 {
            return Ok(sort_batches(table, &arrow_schema(fields), read(fields), &positions));
        }
        let quantiles = Quantiles::sample(read(&self.columns), self.columns.len()).await?;
        let z_value = DataField::new(-1, "z", TypeKind::BYTES.nullable());
        let schema = arrow_schema(fields.iter().chain([&z_value]));
        let with_z = Arc::clone(&schema);
        let rows = read(fields).map(move |batch| {
            let batch = batch?;
            let z_values = quantiles.z_values(batch.project(&positions)?.columns())?;
            Ok(RecordBatch::try_new(Arc::clone(&with_z), [batch.columns(), &[z_values]].concat())?)
        });
        // The writer takes the table's columns and ignores what follows them.
        Ok(sort_batches(table, &schema, rows.boxed(), &[fields.len()]))
    }
}

/// A sorted sample of each column. Interleaving ranks rather than values gives every column an
/// equal say, whatever its type, range or skew.
struct Quantiles(Vec<Vec<Datum>>);

impl Quantiles {
    async fn sample(mut batches: BatchStream, columns: usize) -> Result<Self> {
        let (mut rows, mut seen, mut share) = (Vec::new(), 0_u64, u64::MAX);
        while let Some(batch) = batches.try_next().await? {
            for row in 0..batch.num_rows() {
                // Scrambled, since every n-th row of periodic data would be a poor sample.
                let ticket = seen.wrapping_mul(0x9E37_79B9_7F4A_7C15);
                seen += 1;
                if ticket <= share {
                    rows.push((ticket, Datum::row(batch.columns(), row)?));
                }
                if rows.len() >> RANK_BITS > 0 {
                    share /= 2;
                    rows.retain(|(ticket, _)| *ticket <= share);
                }
            }
        }
        let column =
            |index: usize| rows.iter().map(|(_, row)| row[index].clone()).sorted().collect();
        Ok(Self((0..columns).map(column).collect()))
    }

    fn z_values(&self, columns: &[ArrayRef]) -> Result<ArrayRef> {
        let z_value = |row| {
            let mut z = vec![0_u8; (columns.len() * RANK_BITS as usize).div_ceil(8)];
            for (index, (column, sample)) in columns.iter().zip(&self.0).enumerate() {
                let value = Datum::at(column, row)?;
                let rank = (sample.partition_point(|other| *other < value) << RANK_BITS)
                    / sample.len().max(1);
                let rank = rank.min((1 << RANK_BITS) - 1);
                for bit in 0..RANK_BITS as usize {
                    let target = bit * columns.len() + index;
                    z[target / 8] |=
                        ((rank >> (RANK_BITS as usize - 1 - bit) & 1) as u8) << (7 - target % 8);
                }
            }
            Ok::<_, Error>(z)
        };
        let z_values: Vec<_> =
            (0..columns.first().map_or(0, |c| c.len())).map(z_value).try_collect()?;
        Ok(Arc::new(BinaryArray::from_iter_values(z_values)))
    }
}
