#![allow(dead_code, unused_imports)]
mod error;
mod format;
mod metadata;
mod storage;
