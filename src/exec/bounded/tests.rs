//! Operators under tiny pools give what DataFusion's own give with no limit.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::arrow::util::display::array_value_to_string;
use datafusion::common::{JoinType, NullEquality};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::TaskContext;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::{BinaryExpr, Column};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExecBuilder, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::{Partitioning, PhysicalExpr, collect};
use datafusion::prelude::SessionConfig;
use itertools::Itertools;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::bounded;
use crate::plans::Plan;

const JOIN_TYPES: [JoinType; 10] = {
    use JoinType::*;
    [Inner, Left, Right, Full, LeftSemi, RightSemi, LeftAnti, RightAnti, LeftMark, RightMark]
};

fn column(name: &str) -> Arc<dyn PhysicalExpr> {
    Arc::new(Column::new(name, ["key", "id", "text"].iter().position(|n| *n == name).unwrap()))
}

fn rows(random: &mut StdRng, most: i64, partitions: usize) -> Plan {
    let count = *[0, 3, most, most, most].choose(random).unwrap();
    exactly(random, count, most, partitions)
}

/// Keys below `most` that may be NULL or often the same, distinct ids, and text that may be wide.
fn exactly(random: &mut StdRng, count: i64, most: i64, partitions: usize) -> Plan {
    let [nulls, skew] = [(); 2].map(|()| *[0.0, 0.0, 0.2].choose(random).unwrap());
    let width = *[1, 20, 300].choose(random).unwrap();
    let mut key = |_| {
        let key = if random.random_bool(skew) { 7 } else { random.random_range(0..most) };
        (!random.random_bool(nulls)).then_some(key)
    };
    let text = |id| format!("{id:0width$}");
    let all = RecordBatch::try_from_iter_with_nullable([
        ("key", Arc::new(Int64Array::from_iter((0..count).map(&mut key))) as ArrayRef, true),
        ("id", Arc::new(Int64Array::from_iter_values(0..count)), false),
        ("text", Arc::new(StringViewArray::from_iter_values((0..count).map(text))), true),
    ])
    .unwrap();
    let mut shares = vec![Vec::new(); partitions];
    for start in (0..all.num_rows()).step_by(25) {
        let batch = all.slice(start, 25.min(all.num_rows() - start));
        shares[random.random_range(0..partitions)].push(batch);
    }
    MemorySourceConfig::try_new_exec(&shares, all.schema(), None).unwrap()
}

fn hashed(input: Plan) -> Plan {
    Arc::new(RepartitionExec::try_new(input, Partitioning::Hash(vec![column("key")], 3)).unwrap())
}

fn sorted_by(name: &str, input: Plan) -> SortExec {
    let order = [name, "id"].map(|name| PhysicalSortExpr::new_default(column(name)));
    SortExec::new(order.into(), input)
}

fn join(seed: u64) -> Plan {
    let random = &mut StdRng::seed_from_u64(seed);
    let join_type = JOIN_TYPES[seed as usize % JOIN_TYPES.len()];
    let ids = Schema::new(["a", "b"].map(|name| Field::new(name, DataType::Int64, false)).to_vec());
    let [a, b] = [("a", 0), ("b", 1)].map(|(name, at)| Arc::new(Column::new(name, at)));
    let sides = JoinFilter::build_column_indices(vec![1], vec![1]);
    let filter = JoinFilter::new(Arc::new(BinaryExpr::new(a, Operator::Lt, b)), sides, ids.into());
    let (left, right, mode) = match seed / 10 % 4 {
        0 => {
            (hashed(rows(random, 200, 2)), hashed(rows(random, 200, 2)), PartitionMode::Partitioned)
        }
        1 | 2 => (rows(random, 200, 1), rows(random, 200, 3), PartitionMode::CollectLeft),
        _ => {
            let (left, right) = (rows(random, 60, 1), rows(random, 30, 3));
            return match join_type {
                JoinType::Inner if random.random() => Arc::new(CrossJoinExec::new(left, right)),
                _ => Arc::new(
                    NestedLoopJoinExec::try_new(left, right, Some(filter), &join_type, None)
                        .unwrap(),
                ),
            };
        }
    };
    let is_null_aware = join_type == JoinType::LeftAnti && seed / 10 % 4 == 1;
    let nulls = match !is_null_aware && random.random_bool(0.3) {
        true => NullEquality::NullEqualsNull,
        false => NullEquality::NullEqualsNothing,
    };
    HashJoinExecBuilder::new(left, right, vec![(column("key"), column("key"))], join_type)
        .with_partition_mode(mode)
        .with_filter(Some(filter).filter(|_| !is_null_aware && random.random()))
        .with_null_equality(nulls)
        .with_null_aware(is_null_aware)
        .with_projection(
            [None, None, Some(vec![]), Some(vec![2, 0])].choose(random).unwrap().clone(),
        )
        .build_exec()
        .unwrap()
}

/// The rows as text, and whether the top operator spilled.
async fn run(plan: Plan, limit: Option<usize>, batch_rows: usize) -> (Vec<String>, bool) {
    let runtime = limit.iter().fold(RuntimeEnvBuilder::new(), |r, n| r.with_memory_limit(*n, 1.0));
    let (runtime, plan) = (runtime.build_arc().unwrap(), bounded(plan).unwrap());
    let config = SessionConfig::new().with_batch_size(batch_rows).with_target_partitions(3);
    let context = TaskContext::default().with_runtime(runtime).with_session_config(config);
    let batches = collect(Arc::clone(&plan), context.into()).await.unwrap();
    let rows = batches.iter().flat_map(|batch| {
        let cell = |column, row| array_value_to_string(column, row).unwrap();
        (0..batch.num_rows()).map(move |row| batch.columns().iter().map(|c| cell(c, row)).join(","))
    });
    (rows.collect(), plan.metrics().unwrap().spill_count().is_some_and(|files| files > 0))
}

#[tokio::test(flavor = "multi_thread")]
async fn every_join_gives_the_same_rows_in_any_memory() {
    let mut spilled = Vec::new();
    for seed in 0..240 {
        let expected = run(join(seed), None, 8192).await.0.into_iter().sorted().collect_vec();
        // With large batches, a small limit takes the rows for wide.
        let (limit, batch_rows) =
            [(2 << 10, 16), (40 << 10, 16), (1 << 20, 512)][(seed / 40 % 3) as usize];
        let (found, has_spilled) = run(join(seed), Some(limit), batch_rows).await;
        assert!(found.into_iter().sorted().eq(expected), "seed {seed}: {:?}", join(seed).name());
        spilled.extend(has_spilled.then_some(seed % 40));
    }
    assert!(spilled.iter().unique().count() >= 36, "{spilled:?}");
}

#[tokio::test]
async fn a_join_that_spills_keeps_the_order_of_its_right_input() {
    for seed in 0..12 {
        let plan = || {
            let random = &mut StdRng::seed_from_u64(seed);
            let (left, right) = (rows(random, 300, 1), sorted_by("text", rows(random, 300, 1)));
            let join_type =
                [JoinType::RightSemi, JoinType::RightAnti, JoinType::RightMark][seed as usize % 3];
            HashJoinExecBuilder::new(
                left,
                Arc::new(right),
                vec![(column("key"), column("key"))],
                join_type,
            )
            .with_partition_mode(PartitionMode::CollectLeft)
            .build_exec()
            .unwrap()
        };
        assert_eq!(
            run(plan(), Some(8 << 10), 16).await.0,
            run(plan(), None, 16).await.0,
            "seed {seed}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn sorts_and_their_merge_give_the_same_order_in_any_memory() {
    for seed in 0..20 {
        let plan = || {
            let input = hashed(rows(&mut StdRng::seed_from_u64(seed), 1000, 3));
            let fetch = [None, None, Some(5), Some(700)][seed as usize % 4];
            let sort = sorted_by("key", input).with_preserve_partitioning(true).with_fetch(fetch);
            let merge = SortPreservingMergeExec::new(sort.expr().clone(), Arc::new(sort));
            Arc::new(merge.with_fetch(fetch)) as Plan
        };
        let limit = [4 << 10, 100 << 10, 10 << 20][seed as usize % 3];
        assert_eq!(
            run(plan(), Some(limit), 32).await.0,
            run(plan(), None, 32).await.0,
            "seed {seed}"
        );
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_exchange_spills_for_a_reader_that_is_late() {
    let plan = bounded(hashed(exactly(&mut StdRng::seed_from_u64(0), 3000, 3000, 4))).unwrap();
    let runtime = RuntimeEnvBuilder::new().with_memory_limit(16 << 10, 1.0).build_arc().unwrap();
    let config = SessionConfig::new().with_batch_size(16);
    let context = TaskContext::default().with_runtime(Arc::clone(&runtime));
    let (context, mut count) = (Arc::new(context.with_session_config(config)), 0);
    for partition in 0..3 {
        let stream = plan.execute(partition, Arc::clone(&context)).unwrap();
        let batches = datafusion::physical_plan::common::collect(stream).await.unwrap();
        count += batches.iter().map(RecordBatch::num_rows).sum::<usize>();
    }
    assert_eq!(count, 3000);
    assert!(plan.metrics().unwrap().spilled_rows() > Some(1000));
}
