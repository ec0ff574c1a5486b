"""Delta Lake through `deltalake`, queried by its embedded DataFusion."""

from deltalake import DeltaTable, QueryBuilder, write_deltalake

from ..tables import SCAN, Table, Value, select
from .server import Batches, Server


class Delta(Server):
    def __init__(self) -> None:
        super().__init__()
        self._open: dict[str, DeltaTable] = {}
        self._sessions: dict[tuple[str, int], QueryBuilder] = {}

    def prepare(self, table: Table) -> None:
        self._open[table.name] = DeltaTable.create(
            self.path(table.name),
            self.schemas[table.name],
            partition_by=table.partition or None,
            configuration=table.options,
        )

    def load(self, table: str, file: str) -> None:
        write_deltalake(self._open[table], self.read(table, file), mode="append")

    def upsert(self, table: str, file: str) -> None:
        # Given the whole source, Delta can skip target files by the source's key range.
        merge = self._open[table].merge(
            self.read(table, file).read_all(),
            self.tables[table].key_join("t", "s"),
            source_alias="s",
            target_alias="t",
            streamed_exec=False,
        )
        merge.when_matched_update_all().when_not_matched_insert_all().execute()

    def insert(self, table: str, row: list[Value]) -> None:
        write_deltalake(self._open[table], self.one_row(table, row), mode="append")

    def scan(self, table: str) -> Batches:
        return self._query(table, SCAN.format(table))

    def lookup(self, table: str, where: dict[str, Value]) -> Batches:
        return self._query(table, select(table, where))

    def drain(self, table: str) -> None:
        for _ in self._session(table).execute(f"SELECT * FROM {table}"):
            pass

    def last_changes(self, table: str) -> Batches:
        """The change feed of the latest commit."""
        delta = self._open[table]
        columns = [*self.tables[table].columns, "_change_type"]
        return list(delta.load_cdf(starting_version=delta.version(), columns=columns))

    def _query(self, table: str, sql: str) -> Batches:
        return list(self._session(table).execute(sql))

    def _session(self, table: str) -> QueryBuilder:
        """A session sees the version that it was given, so each version has its own."""
        version = (table, self._open[table].version())
        if version not in self._sessions:
            self._sessions = {version: QueryBuilder().register(table, self._open[table])}
        return self._sessions[version]


if __name__ == "__main__":
    Delta().serve()
