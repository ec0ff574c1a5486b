//! What each type accepts, and what it refuses.

use arrow::datatypes::{DataType, Field, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use headwater_spec::map_type;
use proptest::prelude::*;

use super::Mismatch::{Malformed, OutOfRange, TooLong, TooPrecise};
use super::*;
use crate::rows::{Cell, Cells, Kind, Values};
use crate::schema::ValueType;
use crate::tests::support::{BIGINT, DATE, DOUBLE, PRICE, varchar};
use crate::{DecimalMark, EpochUnit};

const POINT: Notation = Notation {
    mark: Some(DecimalMark::Point),
    order: None,
    epoch: None,
    zone: None,
    rounds: false,
};

fn convert(notation: Notation, to: &ValueType, texts: &[&str]) -> Vec<Result<String, Mismatch>> {
    let mut cells = Cells::default();
    texts.iter().for_each(|text| cells.push(&Cell::new(Kind::Text, *text)));
    let converter = Converter { notation, drops_unknown: false };
    let Converted { array, bad_cells } = converter.convert(&Values::Cells(cells), to).unwrap();
    assert_eq!((array.data_type(), array.len()), (&to.arrow, texts.len()));
    let options = FormatOptions::new().with_null("NULL");
    let formatter = ArrayFormatter::try_new(&array, &options).unwrap();
    let outcome = |row| match bad_cells.iter().find(|bad| bad.row == row) {
        Some(bad) => Err(bad.mismatch.clone()),
        None => Ok(formatter.value(row).to_string()),
    };
    (0..texts.len()).map(outcome).collect()
}

/// Converts all the texts as one column.
#[track_caller]
fn check(to: impl Into<ValueType>, cases: &[(&str, Result<&str, Mismatch>)]) {
    let texts: Vec<_> = cases.iter().map(|(text, _)| *text).collect();
    for ((text, expected), found) in cases.iter().zip(convert(POINT, &to.into(), &texts)) {
        assert_eq!(found, expected.clone().map(str::to_owned), "{text}");
    }
}

fn because<T>(reason: &str) -> Result<T, Mismatch> {
    Err(Mismatch::other(reason))
}

#[test]
fn a_query_rounds_what_ingest_refuses() {
    let rounded = |to: DataType, texts: &[&str]| {
        convert(Notation { rounds: true, ..POINT }, &to.into(), texts)
    };
    let prices = rounded(PRICE, &["1.005", "-1.005", "1.0049", "1e-90", "99999999.995"]);
    let ok = |text: &str| Ok(text.to_owned());
    assert_eq!(prices, [ok("1.01"), ok("-1.01"), ok("1.00"), ok("0.00"), Err(OutOfRange)]);
    let floats = rounded(DataType::Float32, &["0.123456789", "1e39"]);
    assert_eq!(floats, [ok("0.12345679"), Err(OutOfRange)]);
    assert_eq!(rounded(DataType::Int32, &["2.5"]), [Err(TooPrecise)]);
}

#[test]
fn integers() {
    check(DataType::Int8, &[("-128", Ok("-128")), ("128", Err(OutOfRange))]);
    let cases = [
        (" +007 ", Ok("7")),
        ("12.0", Ok("12")),
        ("1.2E+03", Ok("1200")),
        ("1,234,567", Ok("1234567")),
        ("5-", Ok("-5")),
        ("0e999", Ok("0")),
        ("12.5", Err(TooPrecise)),
        ("9223372036854775808", Err(OutOfRange)),
        ("1e999", Err(OutOfRange)),
        ("1,23", Err(Malformed)),
        ("0,123", Err(Malformed)),
        ("", Err(Malformed)),
        ("-", Err(Malformed)),
        ("--5", Err(Malformed)),
        ("n/a", Err(Malformed)),
    ];
    check(BIGINT, &cases);
}

#[test]
fn decimals() {
    let cases = [
        ("99999999.99", Ok("99999999.99")),
        ("1.500000000000000000000000000000000000000000", Ok("1.50")),
        ("-.5", Ok("-0.50")),
        ("1e-2", Ok("0.01")),
        ("100000000", Err(OutOfRange)),
        ("1.005", Err(TooPrecise)),
        ("NaN", Err(Malformed)),
        ("$5", Err(Malformed)),
    ];
    check(PRICE, &cases);
}

#[test]
fn floats_give_back_the_digits_that_they_were_given() {
    let cases = [
        ("0.1", Ok("0.1")),
        ("0.10000000000000001", Ok("0.1")),
        ("0.30000000000000004", Ok("0.30000000000000004")),
        ("5e-324", Ok("5e-324")),
        ("-inf", Ok("-inf")),
        ("NaN", Ok("NaN")),
        ("9007199254740993", Err(TooPrecise)),
        ("1e-400", Err(TooPrecise)),
        ("1e400", Err(OutOfRange)),
    ];
    check(DOUBLE, &cases);
    let cases = [("0.1", Ok("0.1")), ("16777217", Err(TooPrecise)), ("1e39", Err(OutOfRange))];
    check(DataType::Float32, &cases);
}

#[test]
fn booleans_strings_and_bytes() {
    check(DataType::Boolean, &[("TRUE", Ok("true")), ("n", Ok("false")), ("2", Err(Malformed))]);
    check(varchar(2), &[("日本", Ok("日本")), ("abc", Err(TooLong))]);
    let cases = [
        ("\\xDEAD", Ok("dead")),
        ("010203", Err(TooLong)),
        ("abc", because("is not bytes in hexadecimal")),
    ];
    check(ValueType { max_length: Some(2), ..DataType::Binary.into() }, &cases);
}

#[test]
fn dates_and_times() {
    let cases = [
        ("0001-01-01", Ok("0001-01-01")),
        ("05/05/2024", Ok("2024-05-05")),
        ("2023-02-29", Err(Malformed)),
        ("2024-01-311", Err(Malformed)),
        ("2024-01-31 10:00", because("has a time of day, which DATE would lose")),
    ];
    check(DATE, &cases);
    let cases = [
        ("12:05 am", Ok("00:05:00")),
        ("9:05:01.25PM", Ok("21:05:01.250")),
        ("10:00:00.0001", Err(TooPrecise)),
        ("24:00", Err(Malformed)),
        ("10:00+01", because("has a time zone, which TIME would lose")),
    ];
    check(DataType::Time32(TimeUnit::Millisecond), &cases);
}

#[test]
fn timestamps() {
    let noon = Ok("2024-01-31T12:00:00Z");
    let cases = [
        ("2024-01-31 12:00", noon.clone()),
        ("2024-01-31T12:00:00.000Z", noon.clone()),
        ("2024-01-31T17:30:00+05:30", noon.clone()),
        ("2024-01-31 07:00:00 -0500", noon.clone()),
        ("Jan 31, 2024, 12:00 PM UTC", noon.clone()),
        ("31.01.2024 13:00 GMT+01", noon),
        ("2024-01-31T12:00:00.5", Err(TooPrecise)),
        ("2024-01-31 12:00 EST", Err(Malformed)),
    ];
    check(ValueType::timestamp(0, true), &cases);
    let cases = [
        ("1969-12-31 23:59:59.000000001", Ok("1969-12-31T23:59:59.000000001")),
        ("9999-12-31", Err(OutOfRange)),
    ];
    check(ValueType::timestamp(9, false), &cases);
}

#[test]
fn a_count_since_1970_needs_its_unit() {
    let to = ValueType::timestamp(3, false);
    let read = |epoch| convert(Notation { epoch, ..POINT }, &to, &["1700000000.5"]).remove(0);
    assert_eq!(read(Some(EpochUnit::S)).unwrap(), "2023-11-14T22:13:20.500");
    assert_eq!(read(Some(EpochUnit::Ms)), Err(TooPrecise));
    assert!(read(None).unwrap_err().explain(&to).contains("--epoch-unit"));
}

#[test]
fn a_bad_part_of_a_nested_value_makes_its_row_bad() {
    let unknown = "has the field \"c\", which the column lacks. --ignore-unknown drops it";
    let not_a_number = || because("is not a value of type BIGINT");
    let cases = [
        ("[]", Ok("[]")),
        ("[[1], [\"x\"]]", not_a_number()),
        ("[[2, null], null]", Ok("[[2, NULL], NULL]")),
        ("5", because("is not a JSON array")),
    ];
    check(DataType::new_list(DataType::new_list(BIGINT, true), true), &cases);
    let cases = [
        (r#"{"x": "a", "1": "b"}"#, not_a_number()),
        (r#"[[2, "c"]]"#, Ok("{2: c}")),
        ("{}", Ok("{}")),
    ];
    check(map_type(BIGINT, DataType::Utf8), &cases);
    let cases = [
        (r#"{"c": 1}"#, because(unknown)),
        (r#"{"B": "2024-01-31"}"#, Ok("{a: NULL, b: 2024-01-31}")),
        (r#"{"a": true}"#, not_a_number()),
    ];
    let fields = vec![Field::new("a", BIGINT, true), Field::new("b", DATE, true)];
    check(DataType::Struct(fields.into()), &cases);
}

proptest! {
    #[test]
    fn any_float_that_a_program_prints_is_read_back(double: f64, single: f32) {
        for text in [format!("{double}"), format!("{double:e}"), format!("{double:.16e}")] {
            prop_assert_eq!(number::float(&text, POINT), Ok(double));
        }
        prop_assert_eq!(number::float(&single.to_string(), POINT), Ok(single));
    }

    #[test]
    fn no_text_causes_a_panic(text in r#"[0-9]{0,45}[-+−0-9.,:/eETZ é()\[\]{}"]{0,24}"#) {
        let nested = map_type(DOUBLE, DataType::new_list(DATE, true));
        for to in [BIGINT, DOUBLE, PRICE, DATE, ValueType::timestamp(9, true).arrow, nested] {
            let dated = format!("2024-01-31 1:00:{text}");
            let notation = Notation { epoch: Some(EpochUnit::S), ..Notation::default() };
            convert(notation, &to.into(), &[&text, &dated]);
        }
    }
}
