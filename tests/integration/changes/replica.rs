//! The statements of `examples/replica`, in a process that is killed while it runs them.

use std::io::{BufRead, BufReader, Write};
use std::time::Instant;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::shell::shell;
use crate::support::{TestWarehouse, rows, run};

const SETUP: &str = include_str!("../../../examples/replica/setup.sql");
const SYNC: &str = include_str!("../../../examples/replica/sync.sql");
const ROUNDS: u32 = 16;

#[tokio::test(flavor = "multi_thread")]
async fn a_replica_and_a_running_sum_stay_exact_when_their_job_is_killed() {
    let warehouse = TestWarehouse::new();
    let db = warehouse.connect().await;
    run(&db, SETUP).await;
    run(
        &db,
        "CALL save_checkpoint('accounts', 'replica'); CALL save_checkpoint('accounts', 'totals')",
    )
    .await;
    let mut random = StdRng::seed_from_u64(6);
    let mut whole_run = std::time::Duration::ZERO;
    for round in 0..ROUNDS {
        let (shift, gone) = (random.random_range(0..30), random.random_range(0..7));
        let upsert = format!(
            "SELECT value + {shift}, 'r' || ((value + {round}) % 3), value * {round} FROM range(9)"
        );
        run(
            &db,
            &format!("INSERT INTO accounts {upsert}; DELETE FROM accounts WHERE id % 7 = {gone}"),
        )
        .await;

        let mut job = shell(&warehouse, &["-q"]).spawn().unwrap();
        write!(job.stdin.as_mut().unwrap(), "SELECT 1;\n{SYNC}").unwrap();
        let mut output = BufReader::new(job.stdout.take().unwrap());
        output.read_line(&mut String::new()).unwrap();
        // The kills are spread over the time that the last whole run took.
        std::thread::sleep(whole_run * round / ROUNDS);
        job.kill().unwrap();
        assert_eq!(String::from_utf8_lossy(&job.wait_with_output().unwrap().stderr), "");

        let started = Instant::now();
        run(&db, SYNC).await;
        whole_run = started.elapsed();
        assert_eq!(
            rows(&db, "SELECT * FROM replica ORDER BY id").await,
            rows(&db, "SELECT * FROM accounts ORDER BY id").await
        );
        assert_eq!(
            rows(&db, "SELECT * FROM totals WHERE balance <> 0 ORDER BY 1").await,
            rows(
                &db,
                "SELECT region, sum(balance) b FROM accounts GROUP BY 1 HAVING b <> 0 ORDER BY 1"
            )
            .await
        );
    }
}
