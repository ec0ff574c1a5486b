"""Loads, upserts, deletes from and compacts TPC-H `orders` with the headwater shell.

Before and after the compaction, headwater, Java, pypaimon and pypaimon-rust must each return the
rows that the same changes give when they are made in memory. Start it with `interop/run --orders`.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
import pyarrow.parquet as pq

from engines.headwater import Headwater
from engines.java import Java, Jvm, start_jvm
from engines.python import PyPaimon
from engines.rust import PaimonRust
from engines.sql import quoted
from engines.tables import Table

ORDERS = Table(
    name="orders",
    columns={
        "o_orderkey": "BIGINT",
        "o_custkey": "BIGINT",
        "o_orderstatus": "STRING",
        "o_totalprice": "DECIMAL(15, 2)",
        "o_orderdate": "DATE",
        "o_orderpriority": "STRING",
        "o_clerk": "STRING",
        "o_shippriority": "INT",
        "o_comment": "STRING",
    },
    key=("o_orderkey",),
    options={"bucket": "4"},
)
UPSERTED_STATUS = "U"
DELETED_PRIORITY = "5-LOW"


@contextmanager
def timed(step: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    print(f"{step:<42}{time.perf_counter() - start:8.2f} s", flush=True)


def generate(scale: float, folder: Path) -> Path:
    generator = Path(sys.executable).with_name("tpchgen-cli")
    flags = [f"--scale-factor={scale}", "--tables=orders", f"--output-dir={folder}"]
    subprocess.run([generator, "parquet", *flags], check=True)
    return folder / "orders.parquet"


def change_table(headwater: Headwater, source: Path) -> None:
    file = quoted(str(source))
    upserted = ", ".join(
        f"'{UPSERTED_STATUS}' AS {name}" if name == "o_orderstatus" else name
        for name in ORDERS.columns
    )
    headwater.create(ORDERS)
    with timed("load"):
        headwater.run(f"INSERT INTO orders SELECT * FROM {file}")
    with timed("upsert a seventh"):
        headwater.run(f"INSERT INTO orders SELECT {upserted} FROM {file} WHERE o_orderkey % 7 = 0")
    with timed("delete by priority"):
        headwater.run(f"DELETE FROM orders WHERE o_orderpriority = '{DELETED_PRIORITY}'")


def expected_rows(source: Path) -> pa.Table:
    orders = comparable(pq.read_table(source))
    keys = orders["o_orderkey"]
    upserted = pc.equal(pc.multiply(pc.divide(keys, 7), 7), keys)
    status = pc.if_else(upserted, UPSERTED_STATUS, orders["o_orderstatus"])
    position = orders.schema.get_field_index("o_orderstatus")
    orders = orders.set_column(position, "o_orderstatus", status)
    return orders.filter(pc.field("o_orderpriority") != DELETED_PRIORITY)


def comparable(rows: pa.Table) -> pa.Table:
    """The rows in key order, with all but the key as text, whichever types the engine chose."""
    types = {name: pa.int64() if name in ORDERS.key else pa.string() for name in ORDERS.columns}
    columns = {name: rows[name].cast(kind) for name, kind in types.items()}
    return pa.table(columns).sort_by("o_orderkey")


def readers(jvm: Jvm, warehouse: Path, scratch: Path) -> dict[str, Callable[[], pa.Table]]:
    def headwater() -> pa.Table:
        path = scratch / "headwater.parquet"
        Headwater(warehouse).run(f"COPY (SELECT * FROM orders) TO {quoted(str(path))}")
        return pq.read_table(path)

    def java() -> pa.Table:
        path = scratch / "java.jsonl"
        Java(jvm, warehouse).export(ORDERS, path)
        # Left to itself, the parser takes a date for a timestamp.
        options = pyarrow.json.ParseOptions(pa.schema({"o_orderdate": pa.string()}))
        return pyarrow.json.read_json(path, parse_options=options)

    return {
        "headwater": headwater,
        "Java": java,
        "pypaimon": lambda: PyPaimon(warehouse).read_arrow(ORDERS),
        "pypaimon-rust": lambda: PaimonRust(warehouse).read_arrow(ORDERS),
    }


def run(jvm: Jvm, scale: float, scratch: Path) -> list[str]:
    """Runs the job in an empty folder and returns the reads that gave wrong rows."""
    warehouse = scratch / "warehouse"
    source = generate(scale, scratch)
    expected = expected_rows(source)
    print(f"expecting {expected.num_rows:,} rows")

    def wrong_reads(stage: str) -> Iterator[str]:
        for engine, read in readers(jvm, warehouse, scratch).items():
            with timed(f"read by {engine} {stage}"):
                rows = read()
            if not comparable(rows).equals(expected):
                yield f"{engine} {stage}: its {rows.num_rows:,} rows are not the expected ones"

    headwater = Headwater(warehouse)
    change_table(headwater, source)
    wrong = list(wrong_reads("before compaction"))
    with timed("compact"):
        headwater.compact(ORDERS)
    return wrong + list(wrong_reads("after compaction"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1, help="TPC-H scale factor (default: 1)")
    scale = parser.parse_args().scale
    with start_jvm() as jvm, tempfile.TemporaryDirectory() as scratch:
        wrong = run(jvm, scale, Path(scratch))
    if wrong:
        sys.exit("\n".join(wrong))
    print("all four engines returned the expected rows")


if __name__ == "__main__":
    main()
