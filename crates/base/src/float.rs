//! Floats as PostgreSQL writes them.

use std::fmt::{Display, LowerExp};

/// The shortest text that reads back the same, with an exponent from `10^digits` on.
pub fn float_text<F: Display + LowerExp>(value: F, digits: u32) -> String {
    let text = format!("{value:e}");
    match text.split_once('e').and_then(|(head, tail)| Some((head, tail.parse::<i32>().ok()?))) {
        Some((_, exponent)) if (-4..digits as i32).contains(&exponent) => value.to_string(),
        Some((head, exponent)) => format!("{head}e{exponent:+03}"),
        None => text.replace("inf", "Infinity"),
    }
}
