"""Lance through `pylance`, with BTree indexes on the key and the secondary column."""

import lance

from ..tables import SCAN, SECONDARY, Table, Value, condition
from .server import Batches, Server


class Lance(Server):
    def __init__(self) -> None:
        super().__init__()
        self._open: dict[str, lance.LanceDataset] = {}

    def prepare(self, table: Table) -> None:
        empty = self.schemas[table.name].empty_table()
        self._open[table.name] = lance.write_dataset(empty, self.path(table.name))

    def load(self, table: str, file: str) -> None:
        self._open[table].insert(self.read(table, file))

    def index(self, table: str) -> None:
        for column in [*self.tables[table].key, SECONDARY]:
            self._open[table].create_scalar_index(column, "BTREE")

    def upsert(self, table: str, file: str) -> None:
        merge = self._open[table].merge_insert(self.tables[table].key)
        merge = merge.when_matched_update_all().when_not_matched_insert_all()
        # For batches of this size, a hash join is several times quicker than probing the index.
        merge.use_index(False).execute(self.read(table, file).read_all())

    def insert(self, table: str, row: list[Value]) -> None:
        self._open[table].insert(self.one_row(table, row))

    def scan(self, table: str) -> Batches:
        query = self._open[table].sql(SCAN.format(table)).table_name(table)
        return query.build().to_batch_records()

    def lookup(self, table: str, where: dict[str, Value]) -> Batches:
        return self._open[table].to_table(filter=condition(where)).to_batches()


if __name__ == "__main__":
    Lance().serve()
