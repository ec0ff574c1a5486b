"""The forms of TPC-H `orders` that the workload runs on."""

from dataclasses import dataclass

# A number in (0, 1] that is fixed for an order and an upsert, so all runs draw the same keys.
_UNIFORM = "((hash(source_key * 1000003 + {upsert}) % 1000000007 + 1) / 1000000007)"


@dataclass(frozen=True)
class Shape:
    """DuckDB expressions over `orders`, in which `source_key` is the original `o_orderkey`."""

    description: str
    columns: str = "*"
    key: tuple[str, ...] = ("o_orderkey",)
    partition: tuple[str, ...] = ()
    order: str = "source_key"
    # An upsert rewrites the 1% of rows for which this is lowest.
    draw: str = _UNIFORM
    scale_factor: float = 1


def _filler(index: int) -> str:
    number = f"hash(source_key * 101 + {index})"
    kinds = [
        f"({number} % 1000)::INTEGER",
        f"({number} >> 24)::BIGINT",
        f"'label ' || {number} % 50",
    ]
    return f"{kinds[index % len(kinds)]} AS extra_{index}"


SHAPES = {
    "orders": Shape("as generated"),
    "string-key": Shape(
        "a string key", columns="* REPLACE (printf('order-%012d', o_orderkey) AS o_orderkey)"
    ),
    "composite-key": Shape(
        "keyed by clerk and order", key=("o_clerk", "o_orderkey"), order="o_clerk, source_key"
    ),
    "random-order": Shape("loaded in random order", order="hash(source_key)"),
    # Weighted sampling: an order's chance is inversely proportional to its age (Zipf's law).
    "skewed": Shape(
        "updates favour the newest keys",
        draw=f"-ln({_UNIFORM}) * ((SELECT max(source_key) FROM shaped) + 1 - source_key)",
    ),
    "wide": Shape(
        "100 columns, a tenth of the rows",
        columns=", ".join(["*", *map(_filler, range(91))]),
        scale_factor=0.1,
    ),
    "partitioned": Shape(
        "1,000 partitions",
        columns="*, (hash(source_key) % 1000)::INTEGER AS o_part",
        key=("o_part", "o_orderkey"),
        partition=("o_part",),
    ),
}
