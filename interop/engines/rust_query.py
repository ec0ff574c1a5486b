"""Runs one query in pypaimon-rust and writes an Arrow stream to standard output."""

import sys

import pyarrow as pa
from pypaimon_rust.datafusion import SQLContext


def main(warehouse: str, query: str) -> None:
    context = SQLContext()
    context.register_catalog("paimon", {"warehouse": warehouse})
    batches = context.sql(query)
    schema = batches[0].schema if batches else pa.schema([])
    with pa.ipc.new_stream(sys.stdout.buffer, schema) as stream:
        for batch in batches:
            stream.write_batch(batch)


if __name__ == "__main__":
    main(*sys.argv[1:])
