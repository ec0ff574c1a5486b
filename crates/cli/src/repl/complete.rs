//! What the word at the cursor may become. Names are looked up at each Tab, so they are current.

use std::sync::Arc;

use datafusion::catalog::CatalogProvider;
use headwater::Headwater;
use itertools::Itertools;

use super::commands::procedures;
use super::highlight::{KEYWORDS, is_keyword, is_word};

/// Whether a table's name follows this word, which is in lower case.
fn precedes_table(word: &str) -> bool {
    let words = r"\d \d+ copy describe from into join overwrite table truncate update using";
    words.split(' ').contains(word)
}

/// Where the word starts, and the texts that may replace it.
pub async fn complete(db: &Headwater, input: &str, cursor: usize) -> (usize, Vec<String>) {
    let start = input[..cursor].trim_end_matches(is_word).len();
    let (before, typed) = (&input[..start], &input[start..cursor]);
    let before = before.rsplit(';').next().unwrap_or_default().to_lowercase();
    let qualifier =
        before.strip_suffix('.').map(|rest| &rest[rest.trim_end_matches(is_word).len()..]);
    let unqualified = before.trim_end_matches(|c| is_word(c) || c == '.');
    let previous = unqualified.split_whitespace().next_back().unwrap_or_default();
    let tables = || tables(db, qualifier);

    let names = match (previous, before.trim_start().strip_prefix("call ")) {
        ("call" | "\\h", _) => {
            procedures(db).await.into_iter().flatten().map(|one| one.name).collect()
        }
        (_, Some(_)) if previous.ends_with('\'') => tables(),
        (_, Some(call)) => arguments(db, call).await,
        ("use" | "database", _) => databases(db),
        _ if precedes_table(previous) || previous.ends_with("('") => tables(),
        _ if qualifier.is_some() || typed.is_empty() => columns(db, input).await,
        _ => [columns(db, input).await, functions(db), keywords(typed)].concat(),
    };
    let typed = typed.to_lowercase();
    let fits = |name: &String| name.trim_start_matches('"').to_lowercase().starts_with(&typed);
    (start, names.into_iter().filter(fits).sorted().dedup().collect())
}

/// A name as it has to be written.
fn quoted(name: &str) -> String {
    let is_plain = name.chars().all(|c| is_word(c) && !c.is_uppercase())
        && !name.starts_with(|c: char| c.is_ascii_digit())
        && !is_keyword(name);
    if is_plain { name.to_owned() } else { format!("\"{}\"", name.replace('"', "\"\"")) }
}

/// The warehouse, and the current database.
fn catalog(db: &Headwater) -> Option<(Arc<dyn CatalogProvider>, String)> {
    let names = db.context().copied_config().options().catalog.clone();
    Some((db.context().catalog(&names.default_catalog)?, names.default_schema))
}

fn databases(db: &Headwater) -> Vec<String> {
    let names = catalog(db).map(|(catalog, _)| catalog.schema_names()).unwrap_or_default();
    names.iter().map(|name| quoted(name)).collect()
}

/// Those of one database, or else all that may stand for a table.
fn tables(db: &Headwater, database: Option<&str>) -> Vec<String> {
    let schema =
        catalog(db).and_then(|(catalog, current)| catalog.schema(database.unwrap_or(&current)));
    let names = schema.map(|schema| schema.table_names()).unwrap_or_default();
    let mut names = names.iter().map(|name| quoted(name)).collect_vec();
    if database.is_none() {
        names.extend(databases(db).into_iter().map(|name| name + "."));
        names.extend(db.context().state().table_functions().keys().map(|name| format!("{name}(")));
    }
    names
}

/// The columns of every table that the input names, before or after the cursor.
async fn columns(db: &Headwater, input: &str) -> Vec<String> {
    let words =
        input.split(|c| !is_word(c) && c != '.' && c != '"').filter(|word| !word.is_empty());
    let may_precede = |word: &str| {
        let word = word.to_lowercase();
        precedes_table(&word) || word == "on" || word.starts_with("change")
    };
    let named = words.tuple_windows().filter(|(before, _)| may_precede(before));
    let named = named.map(|(_, table)| table).unique().collect_vec();
    let mut names = Vec::new();
    for table in named {
        if let Ok(table) = db.context().table_provider(table).await {
            names.extend(table.schema().fields().iter().map(|field| quoted(field.name())));
        }
    }
    names
}

/// The named arguments of the procedure with which `call` starts.
async fn arguments(db: &Headwater, call: &str) -> Vec<String> {
    let name = call.split('(').next().unwrap_or_default().trim().trim_start_matches("sys.");
    let procedure = procedures(db).await.into_iter().flatten().find(|one| one.name == name);
    let arguments = procedure.map(|one| one.arguments).unwrap_or_default();
    arguments.split_terminator(", ").map(|argument| format!("{argument} => ")).collect()
}

fn functions(db: &Headwater) -> Vec<String> {
    let state = db.context().state();
    let names = state.scalar_functions().keys().chain(state.aggregate_functions().keys());
    names.chain(state.window_functions().keys()).map(|name| format!("{name}(")).collect()
}

/// In the case in which the word was begun.
fn keywords(typed: &str) -> Vec<String> {
    let spell =
        if typed.starts_with(char::is_lowercase) { str::to_lowercase } else { str::to_uppercase };
    KEYWORDS.split(' ').map(spell).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn tables_columns_and_procedures_are_completed() {
        let folder = tempfile::tempdir().unwrap();
        let db = Headwater::open(folder.path().to_str().unwrap()).await.unwrap();
        for sql in [
            "CREATE TABLE orders (id INT, customer STRING, \"Größe\" INT)",
            "CREATE DATABASE shop",
            "CREATE TABLE shop.visits (visitor STRING)",
        ] {
            db.sql(sql).await.unwrap();
        }
        for (input, expected) in [
            ("SELECT * FROM ord|", "orders"),
            ("SELECT * FROM sh|", "shop."),
            ("\\d shop.|", "visits"),
            ("SELECT cust| FROM orders", "customer"),
            ("SELECT grö| FROM orders", "\"Größe\""),
            ("SELECT v.vis| FROM shop.visits v", "visitor"),
            ("UPDATE orders\nSET |", "\"Größe\" customer id"),
            ("SELECT * FROM changes_since('o|", "orders"),
            ("SELECT cust| FROM changes_since('orders', 1)", "customer"),
            ("SELECT 1; call sys.create_|", "create_branch create_tag"),
            ("\\h resc|", "rescale"),
            ("CALL compact('ord|", "orders"),
            ("CALL rescale('orders', b|", "bucket_num => "),
            ("USE s|", "shop"),
            ("sel|", "select"),
            ("SELECT nothing| FROM missing", ""),
        ] {
            let (_, found) = complete(&db, &input.replace('|', ""), input.find('|').unwrap()).await;
            assert_eq!(found.join(" "), expected, "{input}");
        }
    }
}
