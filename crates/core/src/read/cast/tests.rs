use arrow::array::StringViewArray;
use headwater_spec::TypeKind::*;

use super::*;

const fn decimal(precision: u8, scale: u8) -> TypeKind {
    Decimal { precision, scale }
}

const fn timestamp(precision: u8) -> TypeKind {
    Timestamp { precision, local_zone: false }
}

/// The value after Java's cast, and whether the exact cast accepts it.
fn outcome(value: &str, from: &TypeKind, to: &TypeKind) -> Result<(String, bool)> {
    let text: ArrayRef = Arc::new(StringViewArray::from(vec![Some(value), None]));
    let values = convert(&text, &from.to_arrow())?;
    let result = cast(&values, from, to)?;
    assert_eq!(result.data_type(), &to.to_arrow());
    assert!(result.is_null(1));
    Ok((Datum::at(&result, 0)?.display(to)?, cast_exactly(&values, from, to).is_ok()))
}

#[test]
fn values_come_out_as_in_java() {
    let string = TypeKind::STRING;
    for (value, from, to, expected, is_exact) in [
        ("383", Int, TinyInt, "127", false),
        ("-128", BigInt, TinyInt, "-128", true),
        ("16777217", Int, Float, "16777216.0", false),
        ("-2.9", Double, Int, "-2", false),
        ("1e20", Double, Int, "2147483647", false),
        ("1e20", Double, SmallInt, "-1", false),
        ("NaN", Double, BigInt, "0", false),
        ("0.1", Double, Float, "0.1", false),
        ("1.005", Double, decimal(5, 2), "1.01", false),
        ("0.1", Float, decimal(5, 2), "0.10", true),
        ("-1.25", decimal(5, 2), decimal(5, 1), "-1.3", false),
        ("999.99", decimal(5, 2), decimal(4, 2), "null", false),
        ("-7.00", decimal(30, 2), Int, "-7", true),
        ("0.1", decimal(38, 20), Double, "0.1", true),
        ("true", Boolean, decimal(3, 1), "1.0", true),
        ("5", Int, Boolean, "true", false),
        ("1e10", Double, string.clone(), "1.0E10", true),
        ("1234", Int, VarChar(3), "123", false),
        ("żó", string.clone(), Char(3), "żó ", true),
        ("abc", string.clone(), Binary(2), "6162", false),
        ("010", string.clone(), Int, "10", true),
        ("-1.5", string.clone(), Int, "-1", false),
        ("1.5e1", string.clone(), decimal(4, 2), "15.00", true),
        ("0.005", string.clone(), decimal(4, 2), "0.01", false),
        ("9007199254740993", string.clone(), Double, "9007199254740992.0", false),
        ("Yes", string.clone(), Boolean, "true", true),
        ("2024-2-9", string.clone(), Date, "2024-02-09", true),
        ("2024-02-09 10:00:00", string.clone(), Date, "2024-02-09", false),
        ("10:30:00.25", string.clone(), Time(3), "10:30:00.250", true),
        (
            "1969-12-31 23:59:59.9999",
            string.clone(),
            timestamp(3),
            "1969-12-31T23:59:59.999",
            false,
        ),
        ("1969-12-31T23:59:59.5", timestamp(3), Date, "1969-12-31", false),
        ("1969-12-31T23:59:59.5", timestamp(3), BigInt, "-1", false),
        ("2024-02-29T10:00:00.5", timestamp(6), string, "2024-02-29 10:00:00.500000", true),
        ("2024-02-29T10:00:00.57", timestamp(6), timestamp(1), "2024-02-29T10:00:00.500", false),
        ("86400", Int, timestamp(6), "1970-01-02T00:00:00", true),
    ] {
        let found = outcome(value, &from, &to).unwrap();
        assert_eq!(found, (expected.to_owned(), is_exact), "{value} from {from} to {to}");
    }
}

#[test]
fn what_java_cannot_read_is_an_error() {
    for (value, to) in [
        (" 1", Int),
        ("128", TinyInt),
        ("", BigInt),
        ("inf", Double),
        ("1,5", decimal(5, 2)),
        ("on", Boolean),
        ("2023-02-29", Date),
        ("2024-02-29 10:00:00Z", timestamp(3)),
        ("9999-12-31", timestamp(9)),
    ] {
        assert!(outcome(value, &TypeKind::STRING, &to).is_err(), "{value} as {to}");
    }
}
