"""One table per way of storing rows, and a model of what such a table holds."""

from engines.tables import Table, Where

COLUMNS = {"part": "STRING", "id": "INT", "n": "BIGINT"}
VECTORS = {"deletion-vectors.enabled": "true"}
VECTORS_64 = VECTORS | {"deletion-vectors.bitmap64": "true"}
DYNAMIC = {"dynamic-bucket.target-row-num": "8"}
BUCKETED_APPEND = {"bucket": "2", "bucket-key": "id"}


def key_table(options):
    return Table(COLUMNS, key=("part", "id"), partition=("part",), options=options)


def append_table(options):
    return Table(COLUMNS, partition=("part",), options={"compaction.min.file-num": "2"} | options)


MODES = {
    "fixed": key_table({"bucket": "3"}),
    "unpartitioned": Table(COLUMNS, key=("id", "part"), options={"bucket": "2"}),
    "bucket_key": Table(COLUMNS, key=("part", "id"), options={"bucket": "2", "bucket-key": "id"}),
    "dynamic": key_table(DYNAMIC),
    "vectors": key_table({"bucket": "2"} | VECTORS),
    "vectors_64": key_table({"bucket": "2"} | VECTORS_64),
    "dynamic_vectors": key_table(DYNAMIC | VECTORS),
    "append": append_table({}),
    "append_bucketed": append_table(BUCKETED_APPEND),
    "append_vectors": append_table(VECTORS),
    "append_vectors_64": append_table(VECTORS_64),
}


def batch(ids, n):
    return [["ab"[i % 2], i, n] for i in ids]


def java_can_delete(table):
    return bool(table.key) or "deletion-vectors.enabled" in table.options


class Model:
    """Makes each change through an engine, and keeps the rows that the table should then hold."""

    def __init__(self, table):
        self.table = table
        self.rows = []

    def insert(self, engine, rows):
        engine.insert(self.table, rows)
        if self.table.key:
            self._forget({row[1] for row in rows})
        self.rows = self.rows + rows

    def delete(self, engine, ids):
        engine.delete(self.table, Where("id", "IN", ids))
        self._forget(ids)

    def _forget(self, ids):
        self.rows = [row for row in self.rows if row[1] not in ids]
