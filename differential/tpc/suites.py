"""The two benchmarks. Their rows and their queries come from DuckDB's extensions at run time."""

from collections.abc import Iterator
from importlib import resources
from typing import Any, NamedTuple

import duckdb

from ..engines import duck


class Suite(NamedTuple):
    extension: str
    generator: str
    # The key of each table whose first column is not its key.
    keys: dict[str, list[str]]

    def generate(self, scale: float) -> Any:
        """A connection to DuckDB that has the tables."""
        package = resources.files(f"duckdb_extension_{self.extension}")
        file = package / f"extensions/v{duckdb.__version__}/{self.extension}.duckdb_extension"
        connection = duck.connect()
        connection.execute(f"LOAD '{file}'; CALL {self.generator}(sf = {scale})")
        return connection

    def queries(self, connection: Any) -> Iterator[tuple[int, str]]:
        for number, text in connection.execute(f"FROM {self.extension}_queries()").fetchall():
            yield number, text.strip().removesuffix(";").strip()


SUITES = {
    "h": Suite(
        "tpch",
        "dbgen",
        {"lineitem": ["l_orderkey", "l_linenumber"], "partsupp": ["ps_partkey", "ps_suppkey"]},
    ),
    "ds": Suite(
        "tpcds",
        "dsdgen",
        {
            "catalog_returns": ["cr_item_sk", "cr_order_number"],
            "catalog_sales": ["cs_item_sk", "cs_order_number"],
            "inventory": ["inv_date_sk", "inv_item_sk", "inv_warehouse_sk"],
            "store_returns": ["sr_item_sk", "sr_ticket_number"],
            "store_sales": ["ss_item_sk", "ss_ticket_number"],
            "web_returns": ["wr_item_sk", "wr_order_number"],
            "web_sales": ["ws_item_sk", "ws_order_number"],
        },
    ),
}
