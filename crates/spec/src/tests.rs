//! The byte formats, against values that Java gives and against arbitrary input.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array};
use proptest::prelude::*;

use super::deletion_vector::{self, DeletionVector};
use super::manifest::avro;
use super::*;

fn field(kind: TypeKind) -> DataField {
    DataField::new(0, "c", kind.nullable())
}

fn typed_value() -> impl Strategy<Value = (DataField, Datum)> {
    let timestamp = |precision| TypeKind::Timestamp { precision, local_zone: false };
    let decimal = |precision| TypeKind::Decimal { precision, scale: 1 };
    let present = prop_oneof![
        any::<bool>().prop_map(|v| (TypeKind::Boolean, Datum::Int(v.into()))),
        any::<i8>().prop_map(|v| (TypeKind::TinyInt, Datum::Int(v.into()))),
        any::<i16>().prop_map(|v| (TypeKind::SmallInt, Datum::Int(v.into()))),
        any::<i32>().prop_map(|v| (TypeKind::Date, Datum::Int(v.into()))),
        any::<i64>().prop_map(|v| (TypeKind::BigInt, Datum::Int(v))),
        any::<u32>().prop_map(|v| (TypeKind::Float, Datum::float(f32::from_bits(v).into()))),
        any::<u64>().prop_map(|v| (TypeKind::Double, Datum::float(f64::from_bits(v)))),
        any::<i32>().prop_map(move |v| (decimal(18), Datum::Decimal(v.into()))),
        (any::<i128>(), 2..128)
            .prop_map(move |(v, shift)| (decimal(38), Datum::Decimal(v >> shift))),
        (0..=9_u8, any::<i64>())
            .prop_map(move |(precision, v)| (timestamp(precision), Datum::Int(v))),
        "[a-zé]{0,20}".prop_map(|v| (TypeKind::STRING, Datum::bytes(v))),
    ];
    (present, 0..6)
        .prop_map(|((kind, value), die)| (field(kind), if die == 0 { Datum::Null } else { value }))
}

#[test]
fn int_keys_hash_to_the_buckets_that_java_gives() {
    let keys: ArrayRef = Arc::new(Int32Array::from(vec![1, 2, 3]));
    let hashes = hash::hash_rows(&[field(TypeKind::Int)], &[keys]).unwrap();
    assert_eq!(hashes, [1465514398, 1340390384, -771300025]);
    let buckets: Vec<_> = hashes.iter().map(|hash| hash::bucket_of(*hash, 16)).collect();
    assert_eq!(buckets, [14, 0, 9]);
}

/// They follow from the records' Rust types, so a change to one of those would change the format.
#[test]
fn the_avro_schemas_stay_as_they_are() {
    let schemas = [&avro::MANIFEST_LIST, &avro::MANIFEST, &avro::INDEX_MANIFEST];
    let checksums = schemas.map(|of| crc32fast::hash(of.as_ref().unwrap().json().as_bytes()));
    assert_eq!(checksums, [0x2fc9e9d7, 0x9817046c, 0x4427a1fa]);
}

#[test]
fn types_survive_their_json() {
    let json = r#"{"type":"MAP NOT NULL","key":"DECIMAL(10, 2) NOT NULL","value":{"type":"ROW","fields":[{"id":3,"name":"at","type":"TIMESTAMP(3) WITH LOCAL TIME ZONE"}]}}"#;
    let parsed: DataType = serde_json::from_str(json).unwrap();
    assert_eq!(serde_json::to_string(&parsed).unwrap(), json);
}

proptest! {
    #![proptest_config(headwater_noise::seeded(256))]

    #[test]
    fn binary_rows_give_back_their_values(row in prop::collection::vec(typed_value(), 0..70)) {
        let (fields, values): (Vec<_>, Vec<_>) = row.into_iter().unzip();
        prop_assert_eq!(BinaryRow::encode(&fields, &values).decode(&fields).unwrap(), values);
    }

    #[test]
    fn a_column_hashes_as_its_values_do((field, value) in typed_value()) {
        let column = Datum::to_array(field.kind(), [&value]).unwrap();
        let fields = [field];
        prop_assert_eq!(hash::hash_rows(&fields, &[column]).unwrap(), [hash::hash_values(&fields, &[value])]);
    }

    #[test]
    fn a_deletion_vector_is_read_whole_or_refused(
        rows in prop::collection::vec(0..200_000_u32, 1..200),
        bitmap64: bool,
        damaged: prop::sample::Index,
    ) {
        let (vector, mut file) = (DeletionVector::from_iter(rows), Vec::new());
        deletion_vector::append(&mut file, &vector, bitmap64).unwrap();
        prop_assert_eq!(deletion_vector::decode(&file).unwrap(), vector);
        let position = damaged.index(file.len());
        prop_assert!(deletion_vector::decode(&file[..position]).is_err());
        file[position] ^= 0x10;
        prop_assert!(deletion_vector::decode(&file).is_err());
    }
}
