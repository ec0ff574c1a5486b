#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| headwater_fuzz::row_targets::deletion_vector(input));
