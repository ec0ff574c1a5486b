//! Tables as sets of ids, and a search for an order of statements that explains what each saw.
//!
//! A statement takes effect at one moment between its start and its end. One that failed has no
//! effect, and one whose fate is unknown has its effect at any later time, or never.

use std::collections::{BTreeMap, BTreeSet, HashSet};

pub type Ids = BTreeSet<u32>;

/// The rows of main, which is called "", and of each tag and branch.
type Table = BTreeMap<String, Ids>;
type Warehouse = BTreeMap<&'static str, Table>;

#[derive(Debug, Clone)]
pub enum Effect {
    Insert {
        branch: String,
        ids: Ids,
    },
    /// A tag, a branch, a rollback or a fast-forward.
    Copy {
        from: String,
        to: String,
    },
    Rename(&'static str),
    Drop,
    Create(Ids),
    CreateIfAbsent,
    /// `CREATE OR REPLACE`, which keeps the tags and branches.
    Replace(Ids),
    Read(Ids),
}

#[derive(Debug, Clone)]
pub struct Statement {
    pub table: &'static str,
    pub effect: Effect,
    pub start: usize,
    /// `None` if its fate is unknown.
    pub end: Option<usize>,
}

impl Statement {
    /// The warehouse afterwards, if the statement can succeed on this one.
    fn apply(&self, before: &Warehouse) -> Option<Warehouse> {
        let mut after = before.clone();
        let with_rows = |ids: Ids| Table::from([(String::new(), ids)]);
        match &self.effect {
            Effect::Insert { branch, ids } => {
                after.get_mut(self.table)?.get_mut(branch)?.extend(ids)
            }
            Effect::Copy { from, to } => {
                let table = after.get_mut(self.table)?;
                table.insert(to.clone(), table.get(from)?.clone());
            }
            Effect::Rename(to) => {
                let table = after.remove(self.table)?;
                after.insert(to, table).is_none().then_some(())?;
            }
            // It also succeeds on what a statement that was cut short has left.
            Effect::Drop => _ = after.remove(self.table),
            Effect::Create(ids) => {
                after.insert(self.table, with_rows(ids.clone())).is_none().then_some(())?
            }
            Effect::CreateIfAbsent => _ = after.entry(self.table).or_insert(with_rows(Ids::new())),
            Effect::Replace(ids) => {
                after.entry(self.table).or_default().extend(with_rows(ids.clone()))
            }
            Effect::Read(ids) => (after.get(self.table)?[""] == *ids).then_some(())?,
        }
        Some(after)
    }
}

pub fn has_an_order(statements: &[Statement]) -> bool {
    assert!(statements.len() < 128);
    let (mut seen, mut open) = (HashSet::new(), vec![(0_u128, Warehouse::new())]);
    while let Some((done, warehouse)) = open.pop() {
        let left = || statements.iter().enumerate().filter(|(at, _)| done & 1 << at == 0);
        let Some(first_end) = left().filter_map(|(_, statement)| statement.end).min() else {
            return true;
        };
        for (at, statement) in left().filter(|(_, statement)| statement.start < first_end) {
            let next = statement.apply(&warehouse).map(|after| (done | 1 << at, after));
            open.extend(next.filter(|next| seen.insert(next.clone())));
        }
    }
    false
}

#[test]
fn a_lost_insert_has_no_order() {
    let at = |start, end, effect| Statement { table: "t", effect, start, end: Some(end) };
    let insert = Effect::Insert { branch: String::new(), ids: [1].into() };
    let story = |read_start| {
        let read = at(read_start, 6, Effect::Read(Ids::new()));
        [at(0, 1, Effect::CreateIfAbsent), at(2, 4, insert.clone()), read]
    };
    assert!(has_an_order(&story(3)) && !has_an_order(&story(5)));
}
