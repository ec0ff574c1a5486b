"""The connection as a catalog of datafusion-python."""

import datetime as dt

import datafusion
import pyarrow as pa
import pytest
from datafusion import col, lit, udf


@pytest.fixture
def ctx(db):
    db.sql("""
        CREATE TABLE t (day DATE, id BIGINT, "Note" STRING, price DECIMAL(10, 2), at TIMESTAMPTZ,
            PRIMARY KEY (day, id)) PARTITIONED BY (day);
        INSERT INTO t VALUES ('2024-01-01', 1, 'old', 1.5, NULL), ('2024-01-02', 2, NULL, 2, now());
        INSERT INTO t VALUES ('2024-01-01', 1, 'ash', 1.25, NULL);
        CREATE VIEW halves AS SELECT id, price / 2 AS half FROM t
    """)
    context = datafusion.SessionContext()
    context.register_catalog_provider("lake", db)
    return context


def rows(frame):
    return sorted(tuple(row.values()) for row in frame.to_pylist())


@pytest.mark.parametrize(
    "query",
    [
        "SELECT * FROM {}t",
        "SELECT count(*) FROM {}t",
        "SELECT id FROM {}t WHERE \"Note\" = 'old'",
        'SELECT id FROM {}t WHERE "Note" LIKE \'a%\' OR "Note" IS NULL',
        "SELECT id FROM {}t WHERE day > '2024-01-01' AND at > '2020-01-01'",
        "SELECT id FROM {}t WHERE upper(\"Note\") = 'ASH' AND price < 2",
        "SELECT id FROM {}t WHERE id NOT IN (2, 3, 4, 5) LIMIT 1",
        "SELECT a.id, b.id AS other FROM {0}t a JOIN {0}t b ON a.id < b.id",
        "SELECT * FROM {}halves WHERE id = 1",
        'SELECT count(*) FROM {}"t$snapshots"',
    ],
)
def test_the_host_gets_the_rows_that_we_do(db, ctx, query):
    assert rows(ctx.sql(query.format("lake.default."))) == sorted(db.sql(query.format("")).rows())


def test_filters_and_projections_reach_the_scan(db, ctx, warehouse):
    # The file of the other day cannot be read, so a query that works has not tried.
    for file in warehouse.glob("default.db/t/*/bucket-*/*.parquet"):
        if "19724" in str(file) or "2024-01-02" in str(file):
            file.unlink()
    table = ctx.table("lake.default.t")
    first_day = table.filter(col("day") == lit(dt.date(2024, 1, 1))).select("id")
    assert rows(first_day) == [(1,)]
    plan = first_day.execution_plan().display_indent()
    assert "HeadwaterScanExec" in plan
    assert "FilterExec" not in plan
    assert "ProjectionExec" not in plan
    with pytest.raises(Exception, match=r"\.parquet"):
        table.collect()


def test_the_host_s_own_functions_and_later_writes_work(db, ctx):
    is_odd = udf(lambda ids: pa.array(ids.to_numpy() % 2 == 1), [pa.int64()], pa.bool_(), "stable")
    odd = ctx.table("lake.default.t").filter(is_odd(col("id"))).select("id")
    assert rows(odd) == [(1,)]
    db.write("t", ctx.sql("SELECT day, id + 2 AS id FROM lake.default.t"))
    assert rows(odd) == [(1,), (3,)]


def test_it_lists_and_only_reads(db, ctx):
    assert ctx.catalog("lake").schema("default").names() == {"t", "halves"}
    for statement in [
        "DROP TABLE lake.default.t",
        "DELETE FROM lake.default.t",
        "INSERT INTO lake.default.t SELECT * FROM lake.default.t",
        "CREATE TABLE lake.default.u AS SELECT 1",
        "SELECT * FROM lake.default.missing",
    ]:
        with pytest.raises(Exception, match=r"only reads|not found|not supported|doesn't exist"):
            ctx.sql(statement).collect()
    assert db.sql("SELECT count(*) FROM t").fetchone() == (2,)
