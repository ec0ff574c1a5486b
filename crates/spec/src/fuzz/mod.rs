//! Feeds any bytes to each decoder. The crate in `fuzz/` has libFuzzer do the same.

mod metadata;
mod rows;
