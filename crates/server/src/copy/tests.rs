//! Rows come back the same from each format, however their bytes are cut into messages.

use std::sync::Arc;

use bytes::BytesMut;
use datafusion::arrow::array::{ArrayRef, StringArray};
use proptest::collection::vec;
use proptest::prelude::*;

use super::{CopyOptions, Reader, Writer};
use crate::values::Column;

fn options() -> impl Strategy<Value = CopyOptions> {
    let given = prop::sample::select(vec![
        vec![],
        vec![("delimiter", ","), ("null", "nil"), ("header", "true")],
        vec![("format", "csv")],
        vec![("format", "csv"), ("escape", "\\"), ("null", "N"), ("header", "match")],
        vec![("format", "binary")],
    ]);
    let owned = |(name, value): (&str, &str)| (name.to_owned(), vec![value.to_owned()]);
    given.prop_map(move |given| CopyOptions::of(given.into_iter().map(owned).collect()).unwrap())
}

proptest! {
    #![proptest_config(headwater_noise::seeded(1024))]

    #[test]
    fn rows_are_read_as_they_were_written(
        options in options(),
        width in 1..3_usize,
        cells in vec(prop::option::of(r#"[\\.N",\t\r\né]{0,3}"#), 0..12),
        piece in 1..20_usize,
    ) {
        let rows: Vec<_> = cells.chunks_exact(width).collect();
        let names: Vec<_> = (0..width).map(|at| format!("c{at}")).collect();
        let column = |at: usize| {
            let texts: ArrayRef = Arc::new(StringArray::from_iter(rows.iter().map(|row| &row[at])));
            Column::new(&texts, "UTC".parse().unwrap()).unwrap()
        };
        let columns: Vec<_> = (0..width).map(column).collect();
        let (mut writer, mut out) = (Writer::new(&options, names.clone()).unwrap(), BytesMut::new());
        writer.put_start(&mut out);
        (0..rows.len()).for_each(|row| writer.put_row(&columns, row, &mut out).unwrap());
        writer.put_end(&mut out);

        let (mut reader, mut read) = (Reader::new(&options, names).unwrap(), Vec::new());
        for bytes in out.chunks(piece).chain([&[][..]]) {
            reader.push(bytes).unwrap();
            while let Some(row) = reader.next_row(bytes.is_empty()).unwrap() {
                let text = |bytes: &[u8]| String::from_utf8(bytes.into()).unwrap();
                read.push(row.fields().map(|field| field.map(text)).collect::<Vec<_>>());
            }
        }
        prop_assert_eq!(read, rows);
    }
}
