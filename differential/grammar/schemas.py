"""Draws tables of every kind, and changes to their columns."""

from dataclasses import replace
from random import Random

from ..model import types
from ..model.steps import Alter
from ..model.tables import Column, Table
from ..model.types import Type
from . import pools

# Few, so that they repeat between tables.
NAMES = ["a", "b", "c", "d", "e", "k", "v", "w", "x", "y"]
_KEYS = [types.INT] * 4 + [types.BIGINT] * 4
_KEYS += [types.SMALLINT, types.TEXT, types.DATE, types.TIMESTAMP, Type("decimal", 10, 2)]
_PARTITIONS = [types.INT, types.INT, types.TEXT, types.DATE, types.BOOLEAN]
_ENGINES = ["deduplicate"] * 7 + ["partial-update", "aggregation", "first-row"]
_FUNCTIONS = {
    "int": ["sum", "sum", "min", "max"],
    "decimal": ["sum", "min", "max"],
    "text": ["min", "max"],
    "date": ["min", "max"],
    "boolean": ["bool_and", "bool_or"],
}
_SYNONYMS = {
    types.REAL: ["FLOAT"],
    types.TEXT: ["STRING"],
    types.BYTES: ["VARBINARY(2)", "BINARY(2)"],
    types.TIMESTAMP: ["TIMESTAMP"],
    types.TIMESTAMPTZ: ["TIMESTAMPTZ", "TIMESTAMP_LTZ(6)"],
    Type("decimal", 10, 0): ["DECIMAL"],
    Type("decimal", 38, 18): ["NUMERIC"],
    Type("map"): ["MULTISET<STRING>"],
}
_TUNING = {
    "metadata.stats-mode": ["none", "counts", "full", "truncate(2)"],
    "num-sorted-run.compaction-trigger": ["2", "3"],
    "source.split.target-size": ["1 kb"],
    "parquet.enable.dictionary": ["true", "false"],
}
_LARGE_TUNING = {
    "file.block-size": ["2 kb", "16 kb"],
    "parquet.page.size": ["256 b", "2 kb"],
    "target-file-row-num": ["400", "1500"],
}


def table(rng: Random, name: str, large: bool) -> Table:
    keyed = rng.random() < 0.6
    first = rng.choice(_KEYS[:8] if large else _KEYS)
    ids = [pools.ordinary(rng, first) for _ in range(16)]
    columns = [Column("id", first, ids, required=keyed)]
    names = rng.sample(NAMES, rng.randint(2, 6))
    key, partition = ["id"] * keyed, []
    if rng.random() < 0.35:
        of = rng.choice(_PARTITIONS)
        columns.append(Column(names.pop(), of, pools.pool(rng, of, False)[:3], required=keyed))
        key += [columns[-1].name] * keyed
        partition = [columns[-1].name] if rng.random() < 0.8 else []
    columns += [_column(rng, each, rng.random() < 0.1) for each in names]

    options = _key_options(rng, columns, key) if keyed else _append_options(rng)
    if options.get("merge-engine") == "aggregation":
        columns = [each if each.name in key else _aggregated(rng, each) for each in columns]
    if rng.random() < 0.15:
        options["realtime.enabled"] = "true"
    for chance, tuning in ((0.1, _TUNING), (0.6 * large, _LARGE_TUNING)):
        options |= {k: rng.choice(values) for k, values in tuning.items() if rng.random() < chance}
    if rng.random() < 0.3:
        rng.shuffle(columns)
    return Table(name, columns, key, partition, options)


def alter(rng: Random, target: Table) -> Alter | None:
    unused = [name for name in NAMES if name not in target.names]
    pinned = target.fixed | {"id", target.options.get("pk-btree.index.columns")}
    free = [each for each in target.columns if each.name not in pinned and not each.function]
    change = rng.choice(["add", "add", "drop", "rename", "widen", "widen"])
    if change == "add" and unused:
        return Alter(target.name, None, _column(rng, rng.choice(unused), False), rng.random() < 0.3)
    if not free:
        return None
    old = rng.choice(free)
    if change == "drop" and len(free) > 1:
        return Alter(target.name, old.name, None)
    if change == "rename" and unused:
        return Alter(target.name, old.name, replace(old, name=rng.choice(unused)))
    wider = _wider(rng, old.type)
    return Alter(target.name, old.name, replace(old, type=wider, synonym="")) if wider else None


def _column(rng: Random, name: str, required: bool) -> Column:
    of = pools.column_type(rng)
    pool = pools.pool(rng, of, extreme=rng.random() < (0.6 if of.kind in types.FLOATS else 0.3))
    synonym = rng.choice(_SYNONYMS.get(of, [""])) if rng.random() < 0.4 else ""
    return Column(name, of, pool, required and of.kind not in types.NESTED, synonym=synonym)


def _aggregated(rng: Random, column: Column) -> Column:
    of_any_type = [rng.choice(["first_value", "first_non_null_value"]), "last_value", ""]
    function = rng.choice([*_FUNCTIONS.get(column.type.kind, []), *of_any_type])
    if function != "sum":
        return replace(column, function=function)
    of = types.BIGINT if column.type.kind == "int" else Type("decimal", 18, 2)
    return replace(column, type=of, pool=pools.pool(rng, of, False), function=function, synonym="")


def _append_options(rng: Random) -> dict[str, str]:
    if rng.random() < 0.3:
        return {"bucket": str(rng.randint(1, 4)), "bucket-key": "id"}
    return {"deletion-vectors.enabled": "true"} if rng.random() < 0.4 else {}


def _key_options(rng: Random, columns: list[Column], key: list[str]) -> dict[str, str]:
    """Adds a column to `columns` if an option needs one."""
    options = {}
    if rng.random() < 0.7:
        options["bucket"] = str(rng.randint(1, 4))
    elif rng.random() < 0.5:
        options["dynamic-bucket.target-row-num"] = "900"
    engine = rng.choice(_ENGINES)
    if engine != "deduplicate":
        options["merge-engine"] = engine
    elif rng.random() < 0.15:
        columns.append(Column("seq", types.INT, range(4), required=True))
        options["sequence.field"] = "seq"
    if engine == "partial-update" and rng.random() < 0.5:
        options["partial-update.remove-record-on-delete"] = "true"
    producers = ["lookup"] if engine == "first-row" else ["lookup", "input", "full-compaction"]
    if engine != "first-row" and rng.random() < 0.35:
        options["deletion-vectors.enabled"] = "true"
        producers.remove("full-compaction")
        unfit = types.NESTED | {"bytes"}
        fit = [
            each.name for each in columns if each.name not in key and each.type.kind not in unfit
        ]
        if "bucket" in options and fit and rng.random() < 0.6:
            options["pk-btree.index.columns"] = rng.choice(fit)
    if rng.random() < 0.2:
        options["changelog-producer"] = rng.choice(producers)
    return options


def _wider(rng: Random, of: Type) -> Type | None:
    match of:
        case Type("int", 64):
            return Type("decimal", 22, 2)
        case Type("int", bits):
            return rng.choice([Type("int", bits * 2), types.BIGINT])
        case Type("decimal", digits, scale) if digits <= 34:
            return Type("decimal", digits + 4, scale + rng.choice([0, 2]))
        case Type("real"):
            return types.DOUBLE
        case Type("text", length) if length:
            return types.TEXT
        case Type("timestamp", digits) if digits < 6:
            return types.TIMESTAMP
    return None
