//! The engine's writer, with its source offsets.

use std::collections::BTreeMap;

use headwater::{Error, RowKind, WriteBatch};
use itertools::Itertools;
use pyo3::prelude::*;

use crate::error::OrRaise;
use crate::import::Input;
use crate::threads::Owned;

#[pyclass(frozen)]
pub struct Writer(pub Owned<headwater::Writer>);

impl Writer {
    fn get(&self, py: Python<'_>) -> PyResult<headwater::Writer> {
        self.0.get().cloned().or_raise(py)
    }
}

#[pymethods]
impl Writer {
    fn write(
        &self,
        py: Python<'_>,
        rows: &Input,
        kinds: Option<Vec<String>>,
        offset: Option<i64>,
        keyed_offsets: BTreeMap<String, i64>,
    ) -> PyResult<()> {
        let (writer, rows) = (self.get(py)?, rows.take().or_raise(py)?);
        self.0.threads.wait(py, async move {
            let mut batch = WriteBatch::new(rows.for_writer(&writer)?);
            if let Some(kinds) = kinds {
                batch =
                    batch.kinds(kinds.iter().map(|text| kind(text)).try_collect::<_, Vec<_>, _>()?);
            }
            let batch = offset.into_iter().fold(batch, WriteBatch::offset);
            let batch = keyed_offsets
                .into_iter()
                .fold(batch, |batch, (key, at)| batch.keyed_offset(key, at));
            writer.write(batch).await
        })
    }

    fn offset(&self, py: Python<'_>) -> PyResult<Option<i64>> {
        Ok(self.get(py)?.offset())
    }

    fn keyed_offsets(&self, py: Python<'_>) -> PyResult<BTreeMap<String, i64>> {
        Ok(self.get(py)?.keyed_offsets())
    }

    fn commit(&self, py: Python<'_>) -> PyResult<()> {
        let writer = self.get(py)?;
        self.0.threads.wait(py, async move { writer.commit().await })
    }

    fn flush(&self, py: Python<'_>) -> PyResult<()> {
        let writer = self.get(py)?;
        self.0.threads.wait(py, async move { writer.flush().await })
    }

    fn close(&self, py: Python<'_>) -> PyResult<()> {
        self.0.threads.wait(py, self.get(py)?.close())
    }
}

fn kind(text: &str) -> headwater::Result<RowKind> {
    let known = RowKind::ALL.into_iter().find(|kind| kind.as_str() == text);
    known.ok_or_else(|| Error::invalid(format!("a row's kind is +I, -U, +U or -D, not {text:?}")))
}
