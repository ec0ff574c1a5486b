//! Change data capture: differences, changelogs, checkpoints and following a table.

mod checkpoints;
mod cost;
mod follow;
mod histories;
mod replica;
