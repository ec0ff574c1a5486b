//! Keeps a replica of a table, and a running sum over it, exact while the table changes.
//!
//! `cargo run --example replica -- ./warehouse` changes some accounts, brings both up to date and
//! prints the sums, twenty times over. Kill it at any point and start it again: no change is lost,
//! and none is applied twice.

use headwater::{Headwater, Result};

#[tokio::main]
async fn main() -> Result<()> {
    let db = Headwater::open(std::env::args().nth(1).unwrap_or("./warehouse".into())).await?;
    run_script(&db, include_str!("setup.sql")).await?;
    let accounts = db.changes("accounts").await?;
    for checkpoint in ["replica", "totals"] {
        if accounts.checkpoint(checkpoint).await?.is_none() {
            accounts.save_checkpoint(checkpoint, 0).await?;
        }
    }

    for _ in 0..20 {
        let round = accounts.latest_snapshot().await?;
        db.sql(&format!(
            "INSERT INTO accounts SELECT (value * 7 + {round}) % 50, 'r' || ((value + {round}) % 3), \
             value * {round} FROM range(10)"
        ))
        .await?;
        db.sql(&format!("DELETE FROM accounts WHERE id = {round} % 50")).await?;

        run_script(&db, include_str!("sync.sql")).await?;
        db.sql(
            "SELECT (SELECT sum(balance) FROM accounts) AS accounts, \
             (SELECT sum(balance) FROM replica) AS replica, \
             (SELECT sum(balance) FROM totals) AS totals",
        )
        .await?
        .show()
        .await?;
    }
    Ok(())
}

async fn run_script(db: &Headwater, script: &str) -> Result<()> {
    for statement in script.split_terminator(";\n") {
        db.sql(statement).await?;
    }
    Ok(())
}
