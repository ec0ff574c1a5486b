"""Generates the inputs, once, and works out the right answers with DuckDB, which is not timed."""

import hashlib
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import duckdb

from .install import CACHE, progress
from .shapes import SHAPES
from .tables import SCAN, SECONDARY, Rows, Table, Value, cell, literal, select

_SQL_TYPES = {"VARCHAR": "STRING", "INTEGER": "INT"}


def _connect() -> duckdb.DuckDBPyConnection:
    spill = str(CACHE / "spill")
    return duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": spill})


def query(sql: str) -> Rows:
    with _connect() as db:
        return [[cell(value) for value in row] for row in db.execute(sql).fetchall()]


def columns(file: Path) -> dict[str, str]:
    """The columns of a Parquet file, with Paimon's names for their types."""
    described = query(f"DESCRIBE FROM {literal(file)}")
    return {name: _SQL_TYPES.get(kind, kind) for name, kind, *_ in described}


def tpch(table: str, scale: float) -> Path:
    """One TPC-H table as `tpchgen-cli` writes it."""
    file = CACHE / "data" / f"tpch-{scale:g}" / f"{table}.parquet"
    if not file.exists():
        progress(f"generating {table} at scale {scale:g}")
        staging = file.parent / "staging"
        generator = Path(sys.executable).with_name("tpchgen-cli")
        flags = [f"--scale-factor={scale:g}", f"--tables={table}", f"--output-dir={staging}"]
        subprocess.run([generator, "parquet", "--quiet", "--overwrite", *flags], check=True)
        (staging / file.name).rename(file)
    return file


def derive(name: str, sql: str) -> Path:
    """The result of a query, in a file of the format that `name` ends with."""
    digest = hashlib.sha256(sql.encode()).hexdigest()[:12]
    file = CACHE / "data" / "derived" / f"{digest}-{name}"
    if not file.exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        partial = file.with_name(f"partial-{file.name}")
        query(f"COPY ({sql}) TO {literal(partial)}")
        partial.rename(file)
    return file


@dataclass(frozen=True)
class Lookup:
    where: dict[str, Value]
    rows: Rows


@dataclass(frozen=True)
class Answers:
    """The queries to ask of one state of the table, with their results."""

    scan: Rows
    key: list[Lookup]
    secondary: list[Lookup]


class Dataset:
    """`orders` in one shape: a file to load, files to upsert, and the right answers."""

    def __init__(self, shape: str, scale: float, upserts: int) -> None:
        self._shape = SHAPES[shape]
        source = tpch("orders", scale * self._shape.scale_factor)
        self._shaped = (
            f"WITH shaped AS (SELECT {self._shape.columns}"
            f" FROM (SELECT *, o_orderkey AS source_key FROM {literal(source)}))"
        )
        self.rows = int(query(f"SELECT count(*) FROM {literal(source)}")[0][0])
        self.file = derive(
            f"{shape}.parquet",
            f"{self._shaped} SELECT * EXCLUDE source_key FROM shaped ORDER BY {self._shape.order}",
        )
        self.table = Table(
            "orders", columns(self.file), list(self._shape.key), list(self._shape.partition)
        )
        self.upserts = [self.upsert(n + 1, max(1, self.rows // 100)) for n in range(upserts)]

    def upsert(self, number: int, rows: int) -> Path:
        """New values, different for each `number`, for some keys in random order."""
        return derive(
            f"upsert-{number}.parquet",
            f"{self._shaped} SELECT * EXCLUDE source_key REPLACE ("
            f" (o_totalprice + {number})::DECIMAL(15, 2) AS o_totalprice,"
            f" 'v{number} ' || o_comment AS o_comment)"
            f" FROM shaped ORDER BY {self._shape.draw.format(upsert=number)}, source_key"
            f" LIMIT {rows}",
        )

    def state(self, upserts: list[Path]) -> str:
        """A relation that holds the table after these upserts."""
        if not upserts:
            return literal(self.file)
        key = ", ".join(self.table.key)
        versions = " UNION ALL ".join(
            f"SELECT *, {n} AS n FROM {literal(file)}" for n, file in enumerate(upserts)
        )
        return (
            f"(WITH latest AS (SELECT * EXCLUDE n FROM ({versions})"
            f" QUALIFY n = max(n) OVER (PARTITION BY {key}))"
            f" FROM {literal(self.file)} ANTI JOIN latest USING ({key}) UNION ALL FROM latest)"
        )

    def answers(self, upserts: list[Path], lookups: int) -> Answers:
        """The answers after these upserts. Each state is asked about other rows."""
        state = self.state(upserts)
        return Answers(
            scan=query(SCAN.format(state)),
            key=self._lookups(state, self.table.key, lookups, seed=len(upserts)),
            secondary=self._lookups(state, [SECONDARY], lookups, seed=len(upserts)),
        )

    def _lookups(self, state: str, by: list[str], count: int, seed: int) -> list[Lookup]:
        names = ", ".join(by)
        with _connect() as db:
            db.execute(
                f"CREATE TABLE drawn AS SELECT {names} FROM {literal(self.file)} GROUP BY {names}"
                f" ORDER BY hash(concat('lookup {seed} ', {names})) LIMIT {count}"
            )
            db.execute(f"CREATE TABLE found AS FROM {state} SEMI JOIN drawn USING ({names})")
            lookups = []
            for values in db.execute("FROM drawn").fetchall():
                where = dict(zip(by, values, strict=True))
                rows = db.execute(select("found", where)).fetchall()
                lookups.append(Lookup(where, [[cell(value) for value in row] for row in rows]))
            return lookups
