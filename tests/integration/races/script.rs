//! Statements that change a table as a whole, and the writers and readers beside them.

use headwater::{Error, ErrorKind};
use itertools::Itertools;
use parking_lot::Mutex;

use super::model::{Effect, Ids, Statement, has_an_order};
use crate::support::is_in_doubt;

const TABLES: [&str; 2] = ["t", "u"];
/// An odd id has this much added to its value, which then does not fit a narrowed column.
const LARGE: u64 = 5_000_000_000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Writer,
    Reader,
    /// Renames, drops, creates and replaces.
    Owner,
    /// Rolls back, fast-forwards and alters.
    Historian,
}

pub const PARTS: [Part; 5] =
    [Part::Writer, Part::Writer, Part::Reader, Part::Owner, Part::Historian];

/// One connection, on whatever store.
pub trait Client {
    /// `None` if the statement was cut short.
    async fn execute(&mut self, sql: &str) -> Option<Result<Vec<String>, Error>>;
    async fn pause(&mut self);
    fn below(&mut self, bound: u32) -> u32;
}

pub struct Script {
    /// What follows `CREATE TABLE t`.
    layout: String,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    clock: usize,
    statements: Vec<Statement>,
    /// When each rollback and fast-forward began and ended.
    rewinds: Vec<(usize, usize)>,
    lines: Vec<String>,
}

impl Script {
    pub fn new(seed: u64, is_realtime: bool) -> Self {
        let keyed = "'primary-key' = 'id', 'bucket' = '1'";
        let vectors = format!("{keyed}, 'deletion-vectors.enabled' = 'true'");
        let options = ["'bucket' = '-1'", keyed, &vectors][seed as usize % 3];
        let layout = format!("WITH ({options}, 'realtime.enabled' = '{is_realtime}')");
        Self { layout, log: Mutex::default() }
    }

    pub async fn begin(&self, client: &mut impl Client) {
        self.must(self.create(client, "t").await);
    }

    pub async fn play(&self, client: &mut impl Client, part: Part) {
        let turns =
            if part == Part::Owner { 2 } else { 3 + 3 * usize::from(part != Part::Historian) };
        for _ in 0..turns {
            client.pause().await;
            let table = TABLES[usize::from(client.below(5) == 0)];
            let other = TABLES[usize::from(table == "t")];
            match (part, client.below(6)) {
                (Part::Writer, 0..2) => self.transact(client, table).await,
                (Part::Writer, _) => self.insert(client, table, "").await,
                (Part::Reader, _) => self.read(client, table).await,
                (Part::Owner, 0..2) => self.rename(client, table, other).await,
                (Part::Owner, 2) => self.replace(client, table).await,
                (Part::Owner, 3) => self.create(client, other).await,
                (Part::Owner, _) => self.recreate(client, table).await,
                (Part::Historian, 0..2) => self.roll_back(client, table).await,
                (Part::Historian, 2..4) => self.fast_forward(client, table).await,
                (Part::Historian, _) => self.alter(client, table).await,
            };
        }
    }

    /// Once the others have ended, each name takes a table that works, and gives it up again.
    pub async fn end(&self, client: &mut impl Client) {
        for table in TABLES {
            let create = format!("CREATE TABLE IF NOT EXISTS {table} (id BIGINT, v BIGINT)");
            self.must(self.run(client, table, &create, Some(Effect::CreateIfAbsent)).await);
            self.must(self.read(client, table).await);
            let id = self.tick() as u32 * 2;
            self.must(self.insert_id(client, table, "", id).await);
            self.must(self.run(client, table, &format!("CALL verify('{table}')"), None).await);
            self.must(self.read(client, table).await);
            self.must(
                self.run(client, table, &format!("DROP TABLE {table}"), Some(Effect::Drop)).await,
            );
        }
        let log = &mut *self.log.lock();
        // A query that lists snapshots while a rollback deletes them may read one in between.
        log.statements.retain(|statement| {
            let meets = |(start, end): &_| statement.start < *end && Some(*start) < statement.end;
            !matches!(statement.effect, Effect::Read(_)) || !log.rewinds.iter().any(meets)
        });
        assert!(has_an_order(&log.statements), "no order explains\n{}", log.lines.join("\n"));
    }

    fn must<T>(&self, outcome: Option<T>) {
        assert!(outcome.is_some(), "the last one failed:\n{}", self.log.lock().lines.join("\n"));
    }

    async fn insert(
        &self,
        client: &mut impl Client,
        table: &'static str,
        branch: &str,
    ) -> Option<()> {
        let id = self.tick() as u32 * 2 + u32::from(client.below(6) == 0);
        self.insert_id(client, table, branch, id).await
    }

    async fn insert_id(
        &self,
        client: &mut impl Client,
        table: &'static str,
        branch: &str,
        id: u32,
    ) -> Option<()> {
        let target =
            if branch.is_empty() { table.into() } else { format!("{table}$branch_{branch}") };
        let sql = format!("INSERT INTO {target} (id, v) VALUES ({id}, {})", value(id));
        let effect = Effect::Insert { branch: branch.into(), ids: [id].into() };
        self.run(client, table, &sql, Some(effect)).await
    }

    /// Two inserts that land together or not at all.
    async fn transact(&self, client: &mut impl Client, table: &'static str) -> Option<()> {
        let ids = [(); 2].map(|()| self.tick() as u32 * 2 + u32::from(client.below(9) == 0));
        let insert = |id| format!("INSERT INTO {table} (id, v) VALUES ({id}, {})", value(id));
        for sql in ["BEGIN".to_owned()].into_iter().chain(ids.map(insert)) {
            if self.run(client, table, &sql, None).await.is_none() {
                self.run(client, table, "ROLLBACK", None).await;
                return None;
            }
        }
        client.pause().await;
        let effect = Effect::Insert { branch: String::new(), ids: ids.into() };
        self.run(client, table, "COMMIT", Some(effect)).await
    }

    async fn read(&self, client: &mut impl Client, table: &'static str) -> Option<()> {
        let (sql, effect) = (format!("SELECT id, v FROM {table}"), Effect::Read(Ids::new()));
        self.run(client, table, &sql, Some(effect)).await
    }

    async fn rename(
        &self,
        client: &mut impl Client,
        from: &'static str,
        to: &'static str,
    ) -> Option<()> {
        for (from, to) in [(from, to), (to, from)] {
            let sql = format!("ALTER TABLE {from} RENAME TO {to}");
            self.run(client, from, &sql, Some(Effect::Rename(to))).await?;
            client.pause().await;
        }
        Some(())
    }

    async fn create(&self, client: &mut impl Client, table: &'static str) -> Option<()> {
        let (definition, ids) = self.definition(table);
        self.run(client, table, &format!("CREATE {definition}"), Some(Effect::Create(ids))).await
    }

    async fn replace(&self, client: &mut impl Client, table: &'static str) -> Option<()> {
        let (definition, ids) = self.definition(table);
        let sql = format!("CREATE OR REPLACE {definition}");
        self.run(client, table, &sql, Some(Effect::Replace(ids))).await
    }

    fn definition(&self, table: &str) -> (String, Ids) {
        let id = self.tick() as u32 * 2;
        let row = format!("CAST({id} AS BIGINT) AS id, CAST({id} AS BIGINT) AS v");
        (format!("TABLE {table} {} AS SELECT {row}", self.layout), [id].into())
    }

    async fn recreate(&self, client: &mut impl Client, table: &'static str) -> Option<()> {
        self.run(client, table, &format!("DROP TABLE {table}"), Some(Effect::Drop)).await;
        self.create(client, table).await
    }

    async fn tag(&self, client: &mut impl Client, table: &'static str) -> Option<String> {
        let tag = format!("v{}", self.tick());
        let sql = format!("CALL create_tag('{table}', '{tag}')");
        self.run(client, table, &sql, Some(copy("", &tag))).await?;
        client.pause().await;
        Some(tag)
    }

    async fn roll_back(&self, client: &mut impl Client, table: &'static str) -> Option<()> {
        let tag = self.tag(client, table).await?;
        self.run(
            client,
            table,
            &format!("CALL rollback('{table}', tag => '{tag}')"),
            Some(copy(&tag, "")),
        )
        .await
    }

    async fn fast_forward(&self, client: &mut impl Client, table: &'static str) -> Option<()> {
        let tag = self.tag(client, table).await?;
        let branch = format!("of_{tag}");
        let create = format!("CALL create_branch('{table}', '{branch}', '{tag}')");
        self.run(client, table, &create, Some(copy(&tag, &branch))).await?;
        self.insert(client, table, &branch).await;
        let sql = format!("CALL fast_forward('{table}', '{branch}')");
        self.run(client, table, &sql, Some(copy(&branch, ""))).await
    }

    async fn alter(&self, client: &mut impl Client, table: &'static str) -> Option<()> {
        let add = format!("ADD COLUMN c{} INT", self.tick());
        let changes = [
            "ALTER COLUMN v TYPE INT",
            "ALTER COLUMN v TYPE INT",
            "ALTER COLUMN v TYPE BIGINT",
            &add,
            &format!("{add} DEFAULT 1"),
        ];
        let change = changes[client.below(5) as usize];
        self.run(client, table, &format!("ALTER TABLE {table} {change}"), None).await
    }

    /// `Some` if it succeeded.
    async fn run(
        &self,
        client: &mut impl Client,
        table: &'static str,
        sql: &str,
        mut effect: Option<Effect>,
    ) -> Option<()> {
        let start = self.tick();
        let outcome = client.execute(sql).await;
        let end = self.tick();
        let log = &mut *self.log.lock();
        log.lines.push(format!("{start:>3}..{end:<3} {sql} => {outcome:?}"));
        if matches!(&effect, Some(Effect::Copy { to, .. }) if to.is_empty()) {
            log.rewinds.push((start, end));
        }
        let end = match outcome {
            Some(Ok(rows)) => {
                if let Some(Effect::Read(ids)) = &mut effect {
                    *ids = rows.iter().map(|row| checked_id(row)).collect();
                    assert_eq!(ids.len(), rows.len(), "a row is there twice: {rows:?}");
                }
                Some(end)
            }
            Some(Err(error)) => {
                let is_fair = ![ErrorKind::Internal, ErrorKind::Corrupt].contains(&error.kind());
                // A statement that does not hold the lock may find its files gone.
                let is_fair = is_fair || error.to_string().contains("while this statement ran");
                assert!(is_fair, "the last one blames the table:\n{}", log.lines.join("\n"));
                if !is_in_doubt(&error) {
                    return None;
                }
                None
            }
            None => None,
        };
        let effect = effect.filter(|effect| end.is_some() || !matches!(effect, Effect::Read(_)));
        log.statements.extend(effect.map(|effect| Statement { table, effect, start, end }));
        end.map(drop)
    }

    fn tick(&self) -> usize {
        let clock = &mut self.log.lock().clock;
        *clock += 1;
        *clock
    }
}

fn copy(from: &str, to: &str) -> Effect {
    Effect::Copy { from: from.into(), to: to.into() }
}

fn value(id: u32) -> u64 {
    u64::from(id) + u64::from(id % 2) * LARGE
}

fn checked_id(row: &str) -> u32 {
    let (id, v) = row.split(' ').collect_tuple().unwrap();
    let id = id.parse().unwrap();
    assert_eq!(v, value(id).to_string(), "the value of {id} has changed");
    id
}
