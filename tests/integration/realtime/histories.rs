//! Random statements and flushes on every kind of table, against the model.

use std::sync::Arc;

use headwater::Headwater;
use headwater::realtime::MemoryStoreFactory;
use rand::Rng;

use crate::model::{MODES, Mode, Model, seeds, table_rows};
use crate::support::{TestWarehouse, rows};

async fn check_history(mode: &'static Mode, seed: u64) {
    let warehouse = TestWarehouse::new();
    let in_memory = seed % 4 == 3;
    let mut db = match in_memory {
        true => {
            let factory = Arc::new(MemoryStoreFactory::default());
            Headwater::builder(warehouse.path()).realtime_store(factory).open().await.unwrap()
        }
        false => warehouse.connect().await,
    };
    let mut model = Model::new(mode, seed);
    let mut history =
        vec![mode.create_table_with("realtime.enabled=true realtime.store.stats-mode=full")];
    rows(&db, &history[0]).await;
    for step in 1..=30 {
        history.push(model.step(&db).await);
        if step == 30 || model.random.random_ratio(1, 5) {
            history.push("CALL flush('t')".to_owned());
            rows(&db, "CALL flush('t')").await;
        }
        if !in_memory && model.random.random_ratio(1, 8) {
            db = warehouse.connect().await;
        }
        let (filter, expected) = model.random_filter();
        let context =
            format!("{}, seed {seed}, where {filter}, after\n{};", mode.name, history.join(";\n"));
        assert_eq!(table_rows(&db, &format!("t WHERE {filter}")).await, expected, "{context}");
    }
    assert_eq!(table_rows(&db, "t").await, model.expected(|_| true), "{}", history.join(";\n"));
}

#[tokio::test(flavor = "multi_thread")]
async fn every_table_mode_agrees_with_the_model() {
    for seed in seeds() {
        let histories = (0..)
            .zip(MODES)
            .map(|(index, mode)| tokio::spawn(check_history(mode, seed * 1001 + index)));
        futures::future::try_join_all(histories).await.unwrap();
    }
}
