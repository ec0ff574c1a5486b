"""DuckDB with a DuckLake whose catalog is a DuckDB file."""

from pathlib import Path

import duckdb
import duckdb_extension_ducklake

from ..tables import SCAN, Table, Value, literal, select
from .server import Batches, Server


class DuckLake(Server):
    def __init__(self) -> None:
        super().__init__()
        self._db = duckdb.connect(config={"autoinstall_known_extensions": False})
        package = Path(duckdb_extension_ducklake.__file__).parent
        self._db.execute(f"LOAD {literal(next(package.rglob('*.duckdb_extension')))}")
        catalog = literal(f"ducklake:{self.path('catalog.ducklake')}")
        self._db.execute(f"ATTACH {catalog} AS lake (DATA_PATH {literal(self.path('data'))})")
        self._db.execute("USE lake")
        self._db.execute("SET parquet_metadata_cache = true")

    def prepare(self, table: Table) -> None:
        columns = ", ".join(f"{name} {kind}" for name, kind in table.columns.items())
        self._db.execute(f"CREATE TABLE {table.name} ({columns})")
        if table.partition:
            names = ", ".join(table.partition)
            self._db.execute(f"ALTER TABLE {table.name} SET PARTITIONED BY ({names})")

    def load(self, table: str, file: str) -> None:
        self._db.execute(f"INSERT INTO {table} FROM {literal(file)}")

    def upsert(self, table: str, file: str) -> None:
        same_key = self.tables[table].key_join("t", "s")
        self._db.execute(
            f"MERGE INTO {table} t USING {literal(file)} s ON {same_key}"
            " WHEN MATCHED THEN UPDATE WHEN NOT MATCHED THEN INSERT"
        )

    def insert(self, table: str, row: list[Value]) -> None:
        self._db.execute(f"INSERT INTO {table} VALUES ({', '.join(map(literal, row))})")

    def scan(self, table: str) -> Batches:
        return self._query(SCAN.format(table))

    def lookup(self, table: str, where: dict[str, Value]) -> Batches:
        return self._query(select(table, where))

    def _query(self, sql: str) -> Batches:
        return self._db.execute(sql).to_arrow_table().to_batches()


if __name__ == "__main__":
    DuckLake().serve()
