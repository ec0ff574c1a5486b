//! An indexed table and a plain one take the same random statements, and give the same answers.

use headwater::Headwater;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::assert_index_scan;
use crate::model::seeds;
use crate::stores::TestStore;
use crate::support::rows;

const FLOATS: &[&str] = &["-inf", "-1.5", "-0.0", "0.0", "1e-30", "2.25", "inf", "NaN", "-NaN"];
const STRINGS: &[&str] =
    &["", "a", "ab", "ab%", "b", "é", "\u{FFFD}", "😀", "a prefix that is long"];
const WIDE: &str = "999999999999999999999999999999999999.99";

/// Every indexable type, with awkward values as text.
#[rustfmt::skip]
const TYPES: &[(&str, &[&str])] = &[
    ("BOOLEAN", &["false", "true"]),
    ("TINYINT", &["-128", "-1", "0", "1", "127"]),
    ("SMALLINT", &["-32768", "-1", "0", "255", "256", "32767"]),
    ("INT", &["-2147483648", "-1", "0", "255", "256", "2147483647"]),
    ("BIGINT", &["-9223372036854775808", "-1", "0", "4294967296", "9223372036854775807"]),
    ("FLOAT", FLOATS),
    ("DOUBLE", FLOATS),
    ("DECIMAL(18, 2)", &["-9999999999999999.99", "-0.01", "0", "2.56", "9999999999999999.99"]),
    ("DECIMAL(38, 2)", &["-99999999999999999999999.99", "-1.29", "-1.28", "0", "1.27", "1.28", WIDE]),
    ("CHAR(30)", STRINGS),
    ("STRING", STRINGS),
    ("DATE", &["0001-01-01", "1969-12-31", "1970-01-01", "9999-12-31"]),
    ("TIME(3)", &["00:00:00", "00:00:00.256", "23:59:59.999"]),
    ("TIMESTAMP(3)", &["1969-12-31 23:59:59.999", "1970-01-01 00:00:00", "2200-01-01 00:00:00.001"]),
    ("TIMESTAMP(6)", &["1969-12-31 23:59:59.999001", "1969-12-31 23:59:59.999999", "2024-02-29 01:02:03"]),
    ("TIMESTAMP(9) WITH LOCAL TIME ZONE",
        &["1969-12-31 23:59:59.999999999Z", "1970-01-01 00:00:00.000000127Z", "1970-01-01 00:00:00.000000128Z"]),
];

/// Random SQL over `(id, a, b)`, where `a` and `b` have one of the types.
struct Generator {
    random: StdRng,
    /// The values, as expressions of the columns' Arrow type.
    values: Vec<String>,
    is_string: bool,
}

impl Generator {
    fn value(&mut self) -> String {
        self.values.choose(&mut self.random).unwrap().clone()
    }

    fn filter(&mut self, depth: u32) -> String {
        let column = ["a", "b"].choose(&mut self.random).unwrap();
        let not = ["", "NOT "].choose(&mut self.random).unwrap();
        let operators = ["=", "=", "<>", "<", "<=", ">", ">=", "IS DISTINCT FROM"];
        let operator = operators.choose(&mut self.random).unwrap();
        match self.random.random_range(0..if depth > 0 { 11 } else { 7 }) {
            0 => format!("{column} IS {not}NULL"),
            1 => {
                let list: Vec<_> =
                    (0..self.random.random_range(1..6)).map(|_| self.value()).collect();
                format!("{column} {not}IN ({})", list.join(", "))
            }
            2 => format!("{column} {not}BETWEEN {} AND {}", self.value(), self.value()),
            3 if self.is_string => {
                format!("{column} {not}LIKE '{}%'", STRINGS.choose(&mut self.random).unwrap())
            }
            3..7 => format!("({column} {operator} {})", self.value()),
            7 => format!("(id < 20 AND {})", self.filter(depth - 1)),
            8 => format!("{not}({} AND {})", self.filter(depth - 1), self.filter(depth - 1)),
            _ => format!("{not}({} OR {})", self.filter(depth - 1), self.filter(depth - 1)),
        }
    }

    fn insert(&mut self, count: usize) -> String {
        let row = |_| {
            format!("({}, {}, {})", self.random.random_range(0..40), self.value(), self.value())
        };
        format!("INSERT INTO {{t}} VALUES {}", (0..count).map(row).collect::<Vec<_>>().join(", "))
    }

    fn statement(&mut self) -> String {
        match self.random.random_range(0..8) {
            0 => format!("DELETE FROM {{t}} WHERE id % 3 = 0 AND {}", self.filter(0)),
            1 | 2 => format!("UPDATE {{t}} SET a = {} WHERE {}", self.value(), self.filter(1)),
            3 => "CALL compact('{t}')".to_owned(),
            _ => self.insert(6),
        }
    }
}

async fn on_both(db: &Headwater, sql: &str) -> [Vec<String>; 2] {
    [rows(db, &sql.replace("{t}", "indexed")).await, rows(db, &sql.replace("{t}", "plain")).await]
}

async fn check_type(sql_type: &str, texts: &[&str], seed: u64) {
    let db = TestStore::default().connect().await;
    let create = format!("CREATE TABLE {{t}} (id INT PRIMARY KEY, a {sql_type}, b {sql_type})");
    let indexed = format!(
        "{create} WITH ('bucket' = '2', 'deletion-vectors.enabled' = 'true', 'target-file-row-num' = '7',
           'pk-btree.index.columns' = 'a,b', 'btree-index.block-size' = '{} b')",
        [1, 40, 4096][seed as usize % 3],
    );
    rows(&db, &indexed.replace("{t}", "indexed")).await;
    rows(&db, &format!("{create} WITH ('bucket' = '1')").replace("{t}", "plain")).await;

    let schema = db.sql("SELECT a FROM plain").await.unwrap().schema().clone();
    let cast = |text: String| format!("arrow_cast({text}, '{}')", schema.field(0).data_type());
    let literals = texts.iter().map(|text| format!("'{text}'")).chain(["NULL".to_owned()]);
    let (random, values) = (StdRng::seed_from_u64(seed), literals.map(cast).collect());
    let mut generator = Generator { random, values, is_string: texts == STRINGS };

    let mut history = vec![generator.insert(30)];
    for _ in 0..4 {
        on_both(&db, history.last().unwrap()).await;
        for _ in 0..4 {
            let query = format!("SELECT * FROM {{t}} WHERE {} ORDER BY id", generator.filter(2));
            let [found, expected] = on_both(&db, &query).await;
            assert_eq!(found, expected, "{sql_type}, seed {seed}: {query} after {history:#?}");
        }
        history.push(generator.statement());
    }
    let filter = format!("WHERE a = {}", generator.values[0]);
    let count = rows(&db, &format!("SELECT count(*) FROM plain {filter}")).await.concat();
    let selected = format!("rows_selected={count}");
    assert_index_scan(&db, &format!("SELECT * FROM indexed {filter}"), &[&selected]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn index_and_scan_agree_on_every_type() {
    for seed in seeds() {
        let checks = (0..).zip(TYPES).map(|(index, (sql_type, texts))| {
            tokio::spawn(check_type(sql_type, texts, seed * 1000 + index))
        });
        futures::future::try_join_all(checks).await.unwrap();
    }
}
