//! The steps by which a key's versions are folded into one value.

use headwater_base::Result;

/// What to do to a key's accumulator, with the value in the given row.
#[derive(Debug, Clone, Copy)]
pub enum Step {
    Set(usize),
    Clear,
    Add(usize),
    /// The value comes before all that the accumulator holds.
    AddOlder(usize),
    Retract(usize),
    /// The key is complete.
    End,
}

/// Carries out the steps on accumulators of any type. `None` is NULL.
pub fn run<V>(
    steps: impl IntoIterator<Item = Step>,
    load: impl Fn(usize) -> Result<Option<V>>,
    add: impl Fn(Option<V>, Option<V>) -> Result<Option<V>>,
    retract: impl Fn(Option<V>, Option<V>) -> Result<Option<V>>,
) -> Result<Vec<Option<V>>> {
    let (mut results, mut held) = (Vec::new(), None);
    for step in steps {
        held = match step {
            Step::Set(row) => load(row)?,
            Step::Clear => None,
            Step::Add(row) => add(held, load(row)?)?,
            Step::AddOlder(row) => add(load(row)?, held)?,
            Step::Retract(row) => retract(held, load(row)?)?,
            Step::End => {
                results.push(held);
                None
            }
        };
    }
    Ok(results)
}
