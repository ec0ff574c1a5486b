"""The same input gives the same rows, whichever engine writes, merges or compacts it."""

import random

import pytest
from modes import VECTORS

from engines.tables import Table
from engines.values import bag

DRAW = {
    "INT": lambda r: r.randint(1, 4),
    "BIGINT": lambda r: r.randint(-(10**12), 10**12),
    "DOUBLE": lambda r: r.choice([0.5, 2.0, -4.0]),
    "DECIMAL(12, 2)": lambda r: f"{r.randint(1, 99)}.25",
    "STRING": lambda r: r.choice(["ash", "elm", "oak", "yew"]),
    "BOOLEAN": lambda r: r.random() < 0.5,
    "DATE": lambda r: f"2024-01-{r.randint(10, 28)}",
    "ARRAY<INT>": lambda r: [r.randint(0, 9), r.randint(0, 9)],
    "MAP<STRING, INT>": lambda r: [[r.choice("abc"), r.randint(0, 9)]],
}


def keyed(columns, options):
    return Table({"id": "INT"} | columns, key=("id",), options={"bucket": "1"} | options)


def aggregating(*functions):
    columns = {f"c{i}": sql for i, (_, sql) in enumerate(functions)}
    options = {f"fields.c{i}.aggregate-function": name for i, (name, _) in enumerate(functions)}
    return keyed(columns, {"merge-engine": "aggregation"} | options)


PLAIN = {"v": "STRING", "rev": "INT", "w": "BIGINT"}
PARTIAL = {"merge-engine": "partial-update"}
GROUPED = PARTIAL | {"fields.rev.sequence-group": "v"}
SUMS = aggregating(("sum", "BIGINT"), ("sum", "DECIMAL(12, 2)"), ("product", "DOUBLE"))
POSITIONS = ["first_value", "first_non_null_value", "last_value", "last_non_null_value"]

ENGINES = {
    "deduplicate": keyed(PLAIN, {}),
    "sequence_field": keyed(PLAIN, {"sequence.field": "rev"}),
    "two_sequence_fields": keyed(PLAIN, {"sequence.field": "rev,v"}),
    "first_row": keyed(PLAIN, {"merge-engine": "first-row"}),
    "partial_update": keyed(PLAIN, PARTIAL),
    "partial_update_vectors": keyed(PLAIN, PARTIAL | VECTORS),
    "sequence_group": keyed(PLAIN, GROUPED),
    "sum_product": SUMS,
    "sum_product_vectors": SUMS.with_options(VECTORS),
    "min_max": aggregating(("min", "INT"), ("max", "STRING"), ("max", "DATE"), ("min", "DOUBLE")),
    "first_last": aggregating(*((name, "STRING") for name in POSITIONS)),
    "listagg": aggregating(("listagg", "STRING")),
    "booleans": aggregating(("bool_and", "BOOLEAN"), ("bool_or", "BOOLEAN")),
    "collections": aggregating(("collect", "ARRAY<INT>"), ("merge_map", "MAP<STRING, INT>")),
}

RETRACTING = {
    "deduplicate": ENGINES["deduplicate"],
    "sequence_field": ENGINES["sequence_field"],
    "ignore_delete": keyed(PLAIN, {"ignore-delete": "true"}),
    "remove_on_delete": keyed(PLAIN, PARTIAL | {"partial-update.remove-record-on-delete": "true"}),
    "sequence_group": ENGINES["sequence_group"],
    "sum_product": SUMS,
    "last_values": aggregating(("last_value", "STRING"), ("last_non_null_value", "STRING")),
    "ignore_retract": aggregating(("max", "INT"), ("sum", "INT")).with_options(
        {"fields.c0.ignore-retract": "true"}
    ),
}


def random_commits(table, count):
    """Commits of few keys, so that keys repeat within a commit and between commits."""
    draw = random.Random(7)
    types = list(table.columns.values())[1:]

    def row():
        return [
            draw.randrange(8),
            *(DRAW[t](draw) if draw.random() < 0.75 else None for t in types),
        ]

    return [[row() for _ in range(10)] for _ in range(count)]


@pytest.mark.parametrize("engine", ENGINES)
def test_same_input_gives_same_rows(headwater, java, engine):
    ours, theirs, shared = (ENGINES[engine].named(n) for n in ("ours", "theirs", "shared"))
    commits = random_commits(ours, 4)
    java.create(theirs)
    java.insert(theirs, *commits)
    expected = bag(java.read(theirs))
    assert len(expected) == 8
    assert bag(headwater.read(theirs)) == expected

    headwater.create(ours)
    headwater.insert(ours, *commits)
    assert bag(headwater.read(ours)) == expected
    assert bag(java.read(ours)) == expected

    java.create(shared)
    for writer, rows in zip([java, headwater, java, headwater], commits, strict=True):
        writer.insert(shared, rows)
    headwater.compact(shared)
    assert bag(java.read(shared)) == expected


@pytest.mark.parametrize("engine", RETRACTING)
def test_retractions_from_java(headwater, java, engine):
    table = RETRACTING[engine]
    draw = random.Random(11)
    first, *later = random_commits(table, 4)
    java.create(table)
    java.insert(table, first)
    kinds = ["+I", "+U", "+I", "-U", "-D"]
    java.write(table, *([[draw.choice(kinds), row] for row in rows] for rows in later))
    expected = bag(java.read(table))
    assert expected
    assert bag(headwater.read(table)) == expected
    headwater.compact(table)
    assert bag(java.read(table)) == expected


def test_row_kind_field(pair):
    writer, reader = pair
    table = keyed({"op": "STRING", "n": "INT"}, {"rowkind.field": "op"})
    writer.create(table)
    writer.insert(table, [[1, "+I", 1], [2, "+I", 1]], [[1, "-D", 1], [2, "-U", 1], [2, "+U", 2]])
    assert reader.read(table) == [[2, "+U", 2]]


@pytest.mark.parametrize("lookup", [VECTORS, {"changelog-producer": "lookup"}])
def test_retraction_before_any_row(headwater, java, lookup):
    """A lookup folds a key's only version too, so what it takes back is not forgotten."""
    options = {"merge-engine": "aggregation", "fields.n.aggregate-function": "sum"}
    table = keyed({"op": "STRING", "n": "INT"}, options | {"rowkind.field": "op"} | lookup)
    for engine, own in [(java, table.named("theirs")), (headwater, table.named("ours"))]:
        engine.create(own)
        engine.insert(own, [[1, "-U", 3], [2, "-D", 4]])
        engine.compact(own)
        engine.insert(own, [[1, "+U", 5]])
        for reader in (java, headwater):
            assert bag(reader.read(own)) == bag([[1, "+U", 2], [2, None, -4]])
