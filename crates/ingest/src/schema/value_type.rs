//! A column's type: the Arrow type that carries it, and the limits that Arrow cannot express.

use std::fmt::{self, Display};

use arrow::datatypes::{DataType, Field, FieldRef};
use headwater_base::quote::quoted;
use headwater_spec::{TypeKind, map_type, unit_digits};
use itertools::Itertools;

/// It displays as SQL.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ValueType {
    pub arrow: DataType,
    /// The most characters in a string, or bytes in a binary value. `None` sets no limit.
    pub max_length: Option<u32>,
    /// The declared digits of a second in a time or timestamp. `None` means those of Arrow's unit.
    pub precision: Option<u8>,
}

impl From<DataType> for ValueType {
    fn from(arrow: DataType) -> Self {
        Self { arrow, max_length: None, precision: None }
    }
}

impl ValueType {
    pub const STRING: Self = Self { arrow: DataType::Utf8View, max_length: None, precision: None };

    pub fn timestamp(precision: u8, zoned: bool) -> Self {
        let arrow = TypeKind::Timestamp { precision, local_zone: zoned }.to_arrow();
        Self { precision: Some(precision), ..arrow.into() }
    }

    /// The type of a new column for values of any Arrow type. What Paimon lacks is kept as text.
    pub fn holding(arrow: &DataType) -> Self {
        match stored(arrow) {
            DataType::Utf8 => Self::STRING,
            other => other.into(),
        }
    }

    /// The digits of a second that Arrow's unit counts.
    pub fn unit_digits(&self) -> u8 {
        let (DataType::Timestamp(unit, _) | DataType::Time32(unit)) = self.arrow else { return 0 };
        unit_digits(unit)
    }

    /// The digits of a second that the column keeps.
    pub fn kept_digits(&self) -> u8 {
        self.declared_digits().min(self.unit_digits())
    }

    pub fn declared_digits(&self) -> u8 {
        self.precision.unwrap_or_else(|| self.unit_digits())
    }

    /// Whether some values of the Arrow type do not fit.
    pub fn has_limit(&self) -> bool {
        self.max_length.is_some() || self.kept_digits() < self.unit_digits()
    }

    /// The type of a value inside an array, map or row.
    pub fn of(field: &Field) -> Self {
        field.data_type().clone().into()
    }

    /// The key and value of a map's entries.
    pub fn map_fields(entries: &Field) -> Option<(&FieldRef, &FieldRef)> {
        let DataType::Struct(pair) = entries.data_type() else { return None };
        pair.iter().collect_tuple()
    }
}

/// The Arrow type in which a table gives back such values, inside an array, map or row.
fn stored(arrow: &DataType) -> DataType {
    use DataType as A;
    let field = |of: &FieldRef| Field::new(of.name(), stored(of.data_type()), true);
    match arrow {
        A::UInt64 => A::Decimal128(20, 0),
        A::Dictionary(_, values) => stored(values),
        A::RunEndEncoded(_, values) => stored(values.data_type()),
        A::Decimal256(precision @ ..=38, scale @ 0..) => A::Decimal128(*precision, *scale),
        A::List(item)
        | A::LargeList(item)
        | A::FixedSizeList(item, _)
        | A::ListView(item)
        | A::LargeListView(item) => A::new_list(stored(item.data_type()), true),
        A::Struct(fields) => A::Struct(fields.iter().map(field).collect()),
        A::Map(entries, _) if let Some((key, value)) = ValueType::map_fields(entries) => {
            map_type(stored(key.data_type()), stored(value.data_type()))
        }
        _ => TypeKind::from_arrow(arrow).map_or(A::Utf8, |kind| kind.to_nested_arrow()),
    }
}

impl Display for ValueType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use DataType as A;
        let precision = self.declared_digits();
        match (&self.arrow, self.max_length) {
            (A::Utf8 | A::Utf8View, Some(length)) => TypeKind::VarChar(length).fmt(f),
            (A::Binary, Some(length)) => TypeKind::VarBinary(length).fmt(f),
            (A::Time32(_), _) => TypeKind::Time(precision).fmt(f),
            (A::Timestamp(_, zone), _) => {
                TypeKind::Timestamp { precision, local_zone: zone.is_some() }.fmt(f)
            }
            (A::List(item), _) => write!(f, "ARRAY<{}>", Self::of(item)),
            (A::Map(entries, _), _) if let Some((key, value)) = Self::map_fields(entries) => {
                write!(f, "MAP<{}, {}>", Self::of(key), Self::of(value))
            }
            (A::Struct(fields), _) => {
                let field = |of: &FieldRef| format!("{} {}", quoted(of.name()), Self::of(of));
                write!(f, "ROW<{}>", fields.iter().map(field).join(", "))
            }
            (other, _) if let Ok(kind) = TypeKind::from_arrow(other) => kind.fmt(f),
            (other, _) => other.fmt(f),
        }
    }
}
