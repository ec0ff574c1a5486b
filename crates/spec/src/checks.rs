//! Checks that schemas and decoders share. Each fails with the kind of error that suits it.

use headwater_base::{Error, Result};
use itertools::Itertools;

/// Refuses a request that breaks a rule.
pub fn require(holds: bool, message: impl FnOnce() -> String) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::invalid(message())) }
}

/// Refuses bytes that are not as their format has them.
pub fn well_formed(holds: bool, fault: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::malformed(fault)) }
}

/// Refuses a list that has a name twice.
pub fn no_repeats<'a>(list: &str, names: impl Iterator<Item = &'a String>) -> Result<()> {
    let twice = names.duplicates().next();
    twice.map_or(Ok(()), |name| Err(Error::invalid(format!("{list} has '{name}' twice"))))
}
