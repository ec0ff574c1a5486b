//! Paimon tables inside an application's own DataFusion context: `cargo run --example embed`.

use std::error::Error;
use std::sync::Arc;

use headwater::datafusion::arrow::array::{ArrayRef, Float64Array, Int32Array, RecordBatch};
use headwater::datafusion::prelude::{SessionContext, col, lit};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    // The application's context, with a table of its own.
    let context = SessionContext::new();
    let readings = RecordBatch::try_from_iter([
        ("sensor", Arc::new(Int32Array::from(vec![1, 2, 1])) as ArrayRef),
        ("celsius", Arc::new(Float64Array::from(vec![20.5, 18.0, 21.5]))),
    ])?;
    context.register_batch("readings", readings)?;

    let folder = tempfile::tempdir()?;
    let warehouse = folder.path().display().to_string();
    let db = headwater::install(&context, warehouse).await?;

    // The context makes, writes and reads Paimon tables, in SQL or as data frames.
    context.sql("CREATE TABLE latest (sensor INT PRIMARY KEY, celsius DOUBLE)").await?;
    context.sql("INSERT INTO latest SELECT * FROM readings").await?.collect().await?;
    context.table("latest").await?.filter(col("celsius").gt(lit(20.0)))?.show().await?;

    context.sql("SELECT * FROM compact('latest')").await?.show().await?;

    // What DataFusion's parser or planner would refuse goes through `Headwater::sql`.
    db.sql("ALTER TABLE latest ADD COLUMN unit STRING DEFAULT 'C'").await?;
    Ok(db.close().await?)
}
