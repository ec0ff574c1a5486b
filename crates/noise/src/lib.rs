//! What the `fuzz` modules share. Each of their targets feeds any bytes to a decoder, and must
//! not panic. `cargo test` gives them seeded noise, and the crate in `fuzz/` gives them libFuzzer.

use proptest::collection::vec;
use proptest::prelude::any;
use proptest::prop_oneof;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};

/// Noise seldom gets past a magic number, so `input` is also taken as edits to a valid sample:
/// two bytes for a place and one for its new value. Any bytes left over cut the sample short.
pub fn variants(sample: &[u8], input: &[u8]) -> [Vec<u8>; 2] {
    let mut edited = sample.to_vec();
    let (edits, rest) = input.as_chunks();
    for [low, high, value] in edits {
        edited[usize::from(u16::from_le_bytes([*low, *high])) % sample.len()] = *value;
    }
    if let [low, high] = rest {
        edited.truncate(usize::from(u16::from_le_bytes([*low, *high])) % sample.len());
    }
    [input.to_vec(), edited]
}

/// The bytes with their CRC-32 behind them, as if a faulty writer had made them.
pub fn with_checksum(bytes: &[u8], encode: fn(u32) -> [u8; 4]) -> Vec<u8> {
    [bytes, &encode(crc32fast::hash(bytes))].concat()
}

/// Settings for a property test of this many cases, the same ones every time.
pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

/// Runs a target on `cases` inputs.
pub fn check(cases: u32, target: fn(&[u8])) {
    let byte = || prop_oneof![any::<u8>(), select(&[0, 1, 0x7F, 0x80, 0xFF][..])];
    let inputs = prop_oneof![vec(byte(), 0..10), vec(byte(), 0..200)];
    let outcome = TestRunner::new(seeded(cases)).run(&inputs, |input| {
        target(&input);
        Ok(())
    });
    outcome.unwrap();
}
