use bytes::Bytes;
use headwater_base::Result;
use roaring::RoaringTreemap;

use super::*;

fn payload(codec: Codec) -> Bytes {
    let mut encoder = PayloadEncoder::new(600, codec);
    encoder.push_nulls(&[1000, 1001]);
    for number in 0..100 {
        let key = format!("a rather long key, number {number:03}");
        encoder.push(key.as_bytes(), &[number]).unwrap();
        encoder.push(key.as_bytes(), &[number + 100]).unwrap();
    }
    [encoder.take_output(), encoder.finish().unwrap().0].concat().into()
}

/// Every row id, in the order of the keys and with the nulls last.
fn ids_of(file: &Bytes) -> Result<Vec<u64>> {
    let part = |at: std::ops::Range<u64>| file.slice(at.start as usize..at.end as usize);
    let size = file.len() as u64;
    let footer = Footer::decode(&part(size - FOOTER_BYTES..size), size)?;
    let (index, mut ids) = (Block::decode(part(footer.index))?, Vec::new());
    for number in 0..index.len() {
        let block = Block::decode(part(index.handle(number)?.1))?;
        for entry in 0..block.len() {
            RowIds::decode(footer.version, block.entry(entry)?.1)?.append_to(&mut ids)?;
        }
    }
    ids.extend(footer.nulls.map(|at| decode_nulls(&part(at))).transpose()?.unwrap_or_default());
    Ok(ids)
}

#[test]
fn every_codec_gives_the_rows_back() {
    let expected: Vec<_> = (0..100).flat_map(|id| [id, id + 100]).chain([1000, 1001]).collect();
    assert_eq!(ids_of(&payload(Codec::None)).unwrap(), expected);
    for codec in [Codec::Zstd { level: 1 }, Codec::Lz4] {
        assert!(payload(codec).len() < payload(Codec::None).len() / 2);
        assert_eq!(ids_of(&payload(codec)).unwrap(), expected);
    }
}

#[test]
fn a_flipped_bit_never_gives_other_rows() {
    let file = payload(Codec::Lz4);
    let expected = ids_of(&file).unwrap();
    for position in 0..file.len() {
        let mut damaged = file.to_vec();
        damaged[position] ^= 1 << (position % 8);
        assert!(ids_of(&damaged.into()).ok().is_none_or(|ids| ids == expected), "{position}");
    }
}

#[test]
fn version_2_has_three_forms_of_list() {
    let mut bitmap = vec![2];
    RoaringTreemap::from_iter([3, 1 << 40]).serialize_into(&mut bitmap).unwrap();
    let forms: [(&[u8], &[u64]); 3] =
        [(&[0, 0x81, 1], &[129]), (&[1, 3, 5, 1, 10], &[5, 6, 16]), (&bitmap, &[3, 1 << 40])];
    for (bytes, expected) in forms {
        let mut ids = Vec::new();
        RowIds::decode(2, bytes).unwrap().append_to(&mut ids).unwrap();
        assert_eq!(ids, expected);
    }
}

#[test]
fn bounds_tell_the_empty_string_from_no_key() {
    for keys in [None, Some([Bytes::new(), Bytes::new()])] {
        let bounds = KeyBounds { keys, has_nulls: true };
        assert_eq!(KeyBounds::decode(&bounds.encode()).unwrap(), bounds);
    }
}

#[test]
fn source_names_are_in_modified_utf8() {
    let bytes = SourceMeta::encode(5, [("é😀", 7)].into_iter());
    let name = [0, 8, 0xC3, 0xA9, 0xED, 0xA0, 0xBD, 0xED, 0xB8, 0x80];
    assert_eq!(
        bytes,
        [&[0, 0, 0, 1, 0, 0, 0, 5, 0, 0, 0, 1], &name[..], &7_i64.to_be_bytes()].concat()
    );
}
