//! Damaged and made-up bytes give errors that name the file: never a panic or a wrong answer.

use std::fs;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use headwater_base::{ErrorKind, Result};
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use super::footer::Footer;
use super::*;
use crate::pin::{Owner, Pin};
use crate::testing::{self, assert_names, key, run, temporary};
use crate::{Pair, Root, Run, STRIDE, Sources};

const NAME: &str = "somewhere/file";

fn parse(bytes: &[u8]) -> Result<Arc<MappedFile>> {
    static OWNER: LazyLock<Arc<Owner>> =
        LazyLock::new(|| Owner::create(tempfile::tempdir().unwrap().path()).unwrap());
    MappedFile::from_bytes(bytes.to_vec().into(), NAME.into(), Pin::new(&OWNER)).map(Arc::new)
}

/// A file with good checksums around blocks that may be nonsense.
fn forge(blocks: &[Vec<u8>], entries: usize, kind: Kind) -> Vec<u8> {
    let (mut bytes, mut directory) = (Vec::new(), Vec::new());
    for (number, block) in blocks.iter().enumerate() {
        bytes.extend(block);
        directory.extend((bytes.len() as u64).to_le_bytes());
        directory.extend(block_checksum(number, block).to_le_bytes());
    }
    let (id, targets, directory_checksum) =
        (Id::fresh(), Targets::default(), crc32fast::hash(&directory));
    let footer = Footer { id, targets, entries, directory_checksum, kind };
    [bytes, directory, footer.encode()].concat()
}

/// The same file with a few bytes of its blocks changed, and its checksums made good again.
fn mutate(file: &MappedFile, rng: &mut StdRng) -> Vec<u8> {
    let mut blocks: Vec<_> =
        (0..file.blocks()).map(|number| file.block_bytes(number).unwrap().to_vec()).collect();
    for _ in 0..rng.random_range(1..4) {
        let block = &mut blocks[rng.random_range(0..file.blocks())];
        let at = rng.random_range(0..=block.len());
        match rng.random_range(0..4) {
            0 => block.truncate(at),
            1 => block.iter_mut().skip(at).take(8).for_each(|byte| *byte = 0xff),
            _ => block.iter_mut().skip(at).take(1).for_each(|byte| *byte = rng.random()),
        }
    }
    forge(&blocks, file.entries(), file.kind())
}

#[test]
fn version_1_of_a_run_has_these_bytes() {
    let (_folder, catalog) = temporary();
    let run = Run::write(&catalog, [("a", "xy"), ("bc", "")]).unwrap();
    let block = b"\x04\x01\0\0\0\x03\0\0\0\x05\0\0\0\x05\0\0\0abcxy";
    let directory = [&22u64.to_le_bytes()[..], &crc32fast::hash(block).to_le_bytes()].concat();
    let fields = [
        &run.id().0.as_bytes()[..],
        &[0; 48],
        &2u64.to_le_bytes(),
        &crc32fast::hash(&directory).to_le_bytes(),
        b"\x01\0\0\0\x10\0\0\0",
    ]
    .concat();
    let checksum = crc32fast::hash(&fields).to_le_bytes();
    let expected = [&block[..], &directory, &fields, &checksum, b"\x01\0\0\0HWTRCOLA"].concat();
    assert_eq!(fs::read(run.path()).unwrap(), expected);
    assert!(fs::metadata(run.path()).unwrap().permissions().readonly());
}

#[test]
fn version_1_of_an_index_has_this_group() {
    let (folder, catalog) = temporary();
    let [native, secondary] = ["b", "a"].map(|key| Run::write(&catalog, [(key, "")]).unwrap());
    let root = Root::build(&catalog, Sources::new().native(&native).secondary(&secondary)).unwrap();
    let name = Kind::Index.file_name(root.id().unwrap());
    let bytes = fs::read(folder.path().join("files").join(name)).unwrap();
    let stream = |count| [0, 0, 0, 0, 0, 0, 0, 0, count];
    let ends = b"\x03\x1b\0\0\0\x1c\0\0\0\x1d\0\0\0";
    assert!(bytes.starts_with(&[&ends[..], &stream(1), &stream(0), &stream(1), b"aa"].concat()));
}

#[test]
fn every_flipped_byte_is_noticed_and_never_changes_an_answer() {
    let (_folder, catalog) = temporary();
    let bytes = fs::read(run(&catalog, 0..40, "value").path()).unwrap();
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << (at % 8);
        let verified = parse(&damaged).and_then(|file| {
            let run = Run::new(file.clone());
            for number in 0..40 {
                if let Ok(found) = run.get(&key(number)) {
                    assert_eq!(found.unwrap().value, "value");
                }
            }
            file.verify()
        });
        assert!(verified.unwrap_err().to_string().contains(NAME), "byte {at}");
    }
}

#[test]
fn every_truncation_is_noticed() {
    let (_folder, catalog) = temporary();
    let bytes = fs::read(run(&catalog, 0..20, "value").path()).unwrap();
    for cut in 1..=bytes.len() {
        for part in [&bytes[cut..], &bytes[..bytes.len() - cut]] {
            let error = parse(part).and_then(|file| file.verify()).unwrap_err();
            assert_names(&error, ErrorKind::Corrupt, Path::new(NAME));
        }
    }
}

#[test]
fn arbitrary_bytes_are_refused() {
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..2000 {
        let mut bytes: Vec<u8> = (0..rng.random_range(0..200)).map(|_| rng.random()).collect();
        if let Some(block) = Block::parse(&bytes, Path::new(NAME)) {
            (0..=block.len()).for_each(|slot| drop(block.get(slot)));
        }
        if rng.random() {
            bytes.extend(b"\x01\0\0\0HWTRCOLA");
        }
        assert_names(&parse(&bytes).unwrap_err(), ErrorKind::Corrupt, Path::new(NAME));
    }
}

#[test]
fn a_huge_length_is_refused_before_anything_is_allocated() {
    for entries in [STRIDE, usize::MAX / 2, usize::MAX] {
        let error = parse(&forge(&[], entries, Kind::Run)).unwrap_err();
        assert_names(&error, ErrorKind::Corrupt, Path::new(NAME));
    }
}

#[test]
fn a_later_version_is_unsupported_rather_than_damaged() {
    let error = parse(b"anything\x02\0\0\0HWTRCOLA").unwrap_err();
    assert_names(&error, ErrorKind::Unsupported, Path::new(NAME));
}

#[test]
fn nonsense_under_good_checksums_never_panics() {
    let (folder, catalog) = temporary();
    let [native, secondary, deep] = [2, 3, 1].map(|step| run(&catalog, (0..60).step_by(step), "v"));
    let main = testing::root_of(&catalog, &deep).head().unwrap().clone();
    let sources = Sources::new().native(&native).main(&main).secondary(&secondary);
    let root = Root::build(&catalog, sources.clone()).unwrap();
    let [top, middle] = [0, 1].map(|depth| {
        let name = Kind::Index.file_name(root.head().unwrap().chain().nth(depth).unwrap().id());
        parse(&fs::read(folder.path().join("files").join(name)).unwrap()).unwrap()
    });
    let records = parse(&fs::read(native.path()).unwrap()).unwrap();

    let mut rng = StdRng::seed_from_u64(2);
    let mut refused = 0;
    for round in 0..900 {
        let mut files = [records.clone(), middle.clone(), top.clone()];
        files[round % 3] = parse(&mutate(&files[round % 3], &mut rng)).unwrap();
        let [records, middle, top] = files;
        let middle = Pair::new(middle, sources.clone().native(&Run::new(records))).unwrap();
        let root = Root::from_head(Pair::new(top, Sources::new().main(&middle)).unwrap()).unwrap();
        (0..60).step_by(5).for_each(|number| root.lookup(&key(number)).for_each(drop));
        root.scan().into_iter().flatten().for_each(drop);
        refused += usize::from(root.verify().is_err());
    }
    assert!(refused > 700, "only {refused} forgeries were refused");
}
