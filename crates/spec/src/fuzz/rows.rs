//! Any bytes, as each of Paimon's byte layouts.

use std::ops::Range;
use std::sync::LazyLock;

use bytes::Bytes;
use headwater_base::{Error, Result};
use headwater_noise::{variants, with_checksum};
use serde::Deserialize;
use serde::de::value::{BytesDeserializer, Error as ValueError};

use crate::btree::{self, Block, Codec, Footer, KeyBounds, PayloadEncoder, RowIds};
use crate::{BinaryRow, Datum, TypeKind, deletion_vector, hash};

fn scalar_kinds() -> impl Iterator<Item = TypeKind> {
    use TypeKind::*;
    let timestamps = [3, 6, 9].map(|precision| Timestamp { precision, local_zone: false });
    let decimals = [18, 38].map(|precision| Decimal { precision, scale: 2 });
    [Boolean, TinyInt, SmallInt, Int, BigInt, Float, Double, Date, Time(3), TypeKind::STRING]
        .into_iter()
        .chain([TypeKind::BYTES])
        .chain(timestamps)
        .chain(decimals)
}

/// Does with a value what partitions, statistics and system tables do.
fn show(value: Result<Datum>, kind: &TypeKind) {
    if let Ok(value) = value {
        drop((value.display(kind), value.to_java_text(kind), value.to_unscaled_bytes()));
    }
}

pub fn binary_row(input: &[u8]) {
    let one_field = [&[0, 0, 0, 1], &[0; 8][..], &[3, 0, 0, 0, 16, 0, 0, 0], &[7; 16]].concat();
    for bytes in variants(&one_field, input) {
        let row = BinaryRow::deserialize(BytesDeserializer::<ValueError>::new(&bytes)).unwrap();
        for index in [0, row.arity().saturating_sub(1), row.arity()] {
            scalar_kinds().for_each(|kind| show(row.get(index, &kind), &kind));
        }
    }
}

pub fn deletion_vector(input: &[u8]) {
    for bitmap64 in [false, true] {
        let (rows, mut record) = ([1, 5].into_iter().chain(70_000..70_100).collect(), Vec::new());
        deletion_vector::append(&mut record, &rows, bitmap64).unwrap();
        for body in variants(&record[4..record.len() - 4], input) {
            let size = (body.len() as u32).to_be_bytes();
            let record = [&size, &with_checksum(&body, u32::to_be_bytes)[..]].concat();
            for vector in [&body, &record].into_iter().flat_map(|b| deletion_vector::decode(b)) {
                assert!(vector.iter().take(1000).is_sorted());
                assert_eq!(vector.min(), vector.iter().next());
            }
        }
    }
}

pub fn hash_index(input: &[u8]) {
    for count in [-1, input.len() as i64 / 4, i64::MAX] {
        if let Ok(hashes) = hash::decode_index(input, count) {
            assert_eq!(hash::encode_index(&hashes), input);
        }
    }
}

/// A payload in each codec.
static PAYLOADS: LazyLock<[Bytes; 3]> = LazyLock::new(|| {
    [Codec::None, Codec::Zstd { level: 1 }, Codec::Lz4].map(|codec| {
        let mut encoder = PayloadEncoder::new(200, codec);
        encoder.push_nulls(&[1000]);
        for id in 0..12 {
            encoder.push(format!("a rather long key, number {id:02}").as_bytes(), &[id]).unwrap();
        }
        [encoder.take_output(), encoder.finish().unwrap().0].concat().into()
    })
});

fn part(file: &Bytes, at: Range<u64>) -> Result<Bytes> {
    let part = file.get(at.start as usize..at.end as usize);
    part.map(|part| file.slice_ref(part)).ok_or_else(|| Error::malformed("beyond the end"))
}

fn footer(file: &Bytes) -> Result<Footer> {
    let size = file.len() as u64;
    Footer::decode(&part(file, size.saturating_sub(btree::FOOTER_BYTES)..size)?, size)
}

fn read_row_ids(bytes: &[u8]) {
    // As in a search, which scans instead if a list is long.
    let lists = [1, 2].into_iter().flat_map(|version| RowIds::decode(version, bytes));
    lists.filter(|ids| ids.len() < 10_000).for_each(|ids| drop(ids.append_to(&mut Vec::new())));
}

fn read_block(bytes: Bytes) -> Result<()> {
    let block = Block::decode(bytes)?;
    for index in 0..block.len().min(100) {
        drop(block.handle(index));
        read_row_ids(block.entry(index)?.1);
    }
    Ok(())
}

pub fn btree_block(input: &[u8]) {
    for file in &*PAYLOADS {
        let index = Block::decode(part(file, footer(file).unwrap().index).unwrap()).unwrap();
        let block = part(file, index.handle(0).unwrap().1).unwrap();
        for checked in variants(&block[..block.len() - 4], input) {
            drop(read_block(with_checksum(&checked, u32::to_le_bytes).into()));
        }
    }
    read_row_ids(input);
    drop(btree::decode_nulls(&with_checksum(input, u32::to_le_bytes)));
}

pub fn btree_file(input: &[u8]) {
    let read = |file: Bytes| {
        let footer = footer(&file)?;
        footer.nulls.map(|at| btree::decode_nulls(&part(&file, at)?)).transpose()?;
        let index = Block::decode(part(&file, footer.index)?)?;
        (0..index.len()).try_for_each(|number| read_block(part(&file, index.handle(number)?.1)?))
    };
    for file in PAYLOADS.iter().flat_map(|file| variants(file, input)) {
        drop(read(file.into()));
    }
}

pub fn btree_meta(input: &[u8]) {
    let keys = [&[1; 8][..], &[2; 10]].map(Bytes::copy_from_slice);
    for bytes in variants(&KeyBounds { keys: Some(keys), has_nulls: true }.encode(), input) {
        let sources = btree::SourceMeta(&bytes);
        assert!(sources.level().is_some() || bytes.len() < 8);
        let keys = KeyBounds::decode(&bytes).ok().and_then(|bounds| bounds.keys);
        for key in keys.into_iter().flatten().chain([bytes.into()]) {
            let kinds = scalar_kinds().filter(btree::is_indexable);
            kinds.for_each(|kind| show(btree::decode_key(&kind, key.clone()), &kind));
        }
    }
}

#[test]
fn no_bytes_make_a_decoder_panic() {
    for target in [binary_row, deletion_vector, hash_index, btree_block, btree_file, btree_meta] {
        headwater_noise::check(500, target);
    }
}
