//! Any bytes, as a COLA file, and as the blocks of a run and an index under good checksums.

use std::path::Path;
use std::sync::Arc;

use headwater_noise::variants;

use super::STRIDE;
use super::file::{FileWriter, Id, Kind, MappedFile, Targets};
use super::pin::{Owner, Pin};
use super::read::{Grouper, Pair, Root, Run, Sources, encode_records};

pub fn cola_file(input: &[u8]) {
    let folder = tempfile::tempdir().unwrap();
    let owner = Owner::create(folder.path()).unwrap();
    let write = |kind, block: &[u8], targets| {
        let (id, pin) = (Id::fresh(), Pin::new(&owner));
        let path = folder.path().join(id.to_string());
        let mut writer = FileWriter::create(id, kind, path, pin, false).unwrap();
        writer.append(block).unwrap();
        Arc::new(writer.finish(STRIDE, targets).unwrap())
    };
    let records: Vec<_> = (0..STRIDE as u8).map(|key| (vec![key], vec![7])).collect();
    let (mut block, mut group) = (Vec::new(), Vec::new());
    encode_records(records.iter(), &mut block).unwrap();
    let run = Run::new(write(Kind::Run, &block, Targets::default()));
    let keep = |bytes: &[u8]| {
        group = bytes.to_vec();
        Ok(())
    };
    Grouper::default().advance(&Sources::new().native(&run), usize::MAX, keep).unwrap();

    let read = |run: &Run, group: &[u8]| {
        let sources = Sources::new().native(run);
        let pair = Pair::new(write(Kind::Index, group, sources.targets()), sources).unwrap();
        let root = Root::from_head(pair).unwrap();
        (0..=STRIDE as u8).step_by(4).for_each(|key| root.lookup(&[key]).for_each(drop));
        root.scan().into_iter().flatten().for_each(drop);
        drop(root.verify());
    };
    for block in variants(&block, input) {
        read(&Run::new(write(Kind::Run, &block, Targets::default())), &group);
    }
    variants(&group, input).iter().for_each(|group| read(&run, group));
    for bytes in variants(&std::fs::read(run.path()).unwrap(), input) {
        open_and_verify(&folder.path().join(Id::fresh().to_string()), &bytes, &owner);
    }
}

fn open_and_verify(path: &Path, bytes: &[u8], owner: &Arc<Owner>) {
    std::fs::write(path, bytes).unwrap();
    drop(MappedFile::open(path.to_owned(), Pin::new(owner)).and_then(|file| file.verify()));
}
