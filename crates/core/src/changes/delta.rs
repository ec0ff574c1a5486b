//! The stored rows that one state of a bucket has and another lacks, told from metadata alone.

use std::collections::HashMap;

use futures::{StreamExt, TryFutureExt, stream};
use headwater_base::Result;
use headwater_spec::{BucketId, DataField};
use serde::{Deserialize, Serialize};

use super::ChangeRead;
use crate::merge::BatchStream;
use crate::read::{DataFile, FileRead, Rows, deletion_vector};
use crate::scan::{Predicate, SplitFile};
use crate::table::Table;

/// Some rows of one data file.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Piece {
    pub bucket: BucketId,
    pub file: SplitFile,
    /// `None` is all that the file's vector leaves.
    pub rows: Option<Rows>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Delta {
    pub gone: Vec<Piece>,
    pub come: Vec<Piece>,
}

impl Piece {
    pub fn whole(bucket: &BucketId, file: SplitFile) -> Self {
        Self { bucket: bucket.clone(), file, rows: None }
    }

    pub fn num_rows(&self) -> u64 {
        let live = || self.file.live_rows().unwrap_or(self.file.meta.row_count).max(0) as u64;
        self.rows.as_ref().map_or_else(live, Rows::len)
    }
}

impl ChangeRead {
    /// The rows of these pieces, one after another, less some that fail `predicate`.
    pub(super) fn pieces(
        &self,
        pieces: Vec<Piece>,
        fields: &[DataField],
        predicate: &Predicate,
    ) -> BatchStream {
        let read = Self { fields: fields.into(), predicate: predicate.clone(), ..self.clone() };
        stream::iter(pieces)
            .flat_map(move |piece| read.clone().piece(piece).try_flatten_stream())
            .boxed()
    }

    async fn piece(self, piece: Piece) -> Result<BatchStream> {
        let Self { table, fields, predicate, metrics } = &self;
        metrics.files_opened.add(1);
        let file = DataFile::open(table, &piece.bucket, &piece.file.meta).await?;
        let matching = file.prune(&table.schema().fields, predicate, true);
        let (rows, deleted) = match piece.rows {
            Some(rows) => (rows & matching, None),
            None => (matching, deletion_vector(table, &piece.bucket, &piece.file).await?),
        };
        file.read(FileRead { fields, rows, deleted }, metrics)
    }
}

impl Delta {
    /// Files are matched by name, since one that moves to another level keeps its rows.
    pub async fn between(
        table: &Table,
        bucket: &BucketId,
        before: &[SplitFile],
        after: &[SplitFile],
    ) -> Result<Self> {
        let mut arrived: HashMap<_, _> = after.iter().map(|f| (&f.meta.file_name, f)).collect();
        let mut delta = Self::default();
        for old in before {
            let Some(new) = arrived.remove(&old.meta.file_name) else {
                delta.gone.push(Piece::whole(bucket, old.clone()));
                continue;
            };
            if old.deletions == new.deletions {
                continue;
            }
            let (then, now) = futures::try_join!(
                deletion_vector(table, bucket, old),
                deletion_vector(table, bucket, new)
            )?;
            let (then, now) = (then.unwrap_or_default(), now.unwrap_or_default());
            let piece = |rows: Rows| {
                (!rows.is_empty())
                    .then(|| Piece { rows: Some(rows), ..Piece::whole(bucket, new.clone()) })
            };
            delta.gone.extend(piece(&*now - &*then));
            delta.come.extend(piece(&*then - &*now));
        }
        let come = after.iter().filter(|file| arrived.contains_key(&file.meta.file_name));
        delta.come.extend(come.map(|file| Piece::whole(bucket, file.clone())));
        Ok(delta)
    }

    pub fn extend(&mut self, other: Self) {
        self.gone.extend(other.gone);
        self.come.extend(other.come);
    }

    pub fn is_empty(&self) -> bool {
        self.gone.is_empty() && self.come.is_empty()
    }

    pub fn num_rows(&self) -> u64 {
        num_rows(&self.gone) + num_rows(&self.come)
    }

    pub fn loses_files(&self) -> bool {
        self.gone.iter().any(|piece| piece.rows.is_none())
    }

    pub fn into_pieces(mut self) -> Vec<Piece> {
        self.gone.append(&mut self.come);
        self.gone
    }
}

pub fn num_rows(pieces: &[Piece]) -> u64 {
    pieces.iter().map(Piece::num_rows).sum()
}
