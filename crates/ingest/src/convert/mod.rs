//! Gives values the type of their column, and new columns the type of their values.

mod converter;
mod infer;
mod mismatch;
mod notation;
mod number;
mod scalar;
mod temporal;
#[cfg(test)]
mod tests;
mod widen;

pub use self::converter::Converter;
pub use self::infer::Guesses;
pub use self::mismatch::{BadCell, Converted, Mismatch};
pub use self::notation::{Notation, Zone};
pub use self::number::Numeral;
pub use self::temporal::{Moment, TimeOfDay};
pub use self::widen::widened;
