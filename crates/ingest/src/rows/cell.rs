//! One value as the input has it.

use std::borrow::Cow;

/// What the input says about a value, before a column gives it a type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// The row does not mention the field.
    Absent,
    /// A change event leaves the stored value as it is.
    Unchanged,
    Null,
    /// A change event's NULL, which is also how it leaves a large value of this type as it is.
    Unsure,
    /// A CSV field of only two quotes: the empty string in a column of text, and else NULL.
    Empty,
    /// A CSV field, which may spell any type.
    Text,
    String,
    /// A number as programs write it, with a decimal point.
    Number,
    Boolean,
    /// The text of a JSON array or object.
    Nested,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cell<'a> {
    pub kind: Kind,
    pub text: Cow<'a, str>,
}

impl<'a> Cell<'a> {
    pub const ABSENT: Self = Self { kind: Kind::Absent, text: Cow::Borrowed("") };
    pub const UNCHANGED: Self = Self { kind: Kind::Unchanged, text: Cow::Borrowed("") };
    pub const NULL: Self = Self { kind: Kind::Null, text: Cow::Borrowed("") };

    pub fn new(kind: Kind, text: impl Into<Cow<'a, str>>) -> Self {
        Self { kind, text: text.into() }
    }

    #[inline]
    pub fn has_value(&self) -> bool {
        use Kind as K;
        !matches!(self.kind, K::Absent | K::Unchanged | K::Null | K::Unsure | K::Empty)
    }
}
