"""ORC tables, compression codecs, and layouts that options change."""

import random

import pytest
from modes import MODES, Model, batch
from samples import NESTED, SCALARS, short_name

from engines.java import ZONE
from engines.tables import EngineError, Table
from engines.values import bag

ORC = {"file.format": "orc"}
ALL_TYPES = SCALARS | NESTED


@pytest.mark.parametrize("sql", ALL_TYPES, ids=short_name)
def test_orc_value(headwater, java, monkeypatch, sql):
    # For times before 1970, the statistics do not settle the JVM's zone.
    monkeypatch.setenv("TZ", ZONE)
    table = Table({"id": "INT", "v": sql}, options=ORC)
    java.create(table)
    java.insert(table, list(enumerate([*ALL_TYPES[sql], None])))
    assert bag(headwater.read(table)) == bag(java.read(table))


@pytest.mark.parametrize("mode", ["fixed", "vectors", "append", "append_vectors"])
def test_writing_to_an_orc_table(headwater, java, mode):
    table = MODES[mode].with_options(ORC)
    model = Model(table)
    java.create(table)
    model.insert(java, batch(range(30), 0))
    model.insert(headwater, batch(range(20, 40), 1))
    model.delete(headwater, [3, 25])
    model.insert(java, batch(range(35, 45), 2))
    assert bag(headwater.read(table)) == bag(model.rows)
    headwater.compact(table)
    assert bag(java.read(table)) == bag(model.rows)


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("file.compression", "snappy"),
        ("file.compression", "gzip"),
        ("file.compression", "lz4"),
        ("manifest.compression", "snappy"),
        ("metadata.stats-mode", "none"),
        ("metadata.stats-mode", "full"),
        ("fields.n.stats-mode", "none"),
        ("data-file.thin-mode", "true"),
        ("index-file-in-data-file-dir", "true"),
        ("bucket-function.type", "mod"),
    ],
)
def test_layout_option(headwater, java, option, value):
    table = MODES["vectors"].with_options({option: value})
    model = Model(table)
    java.create(table)
    for turn, writer in enumerate([java, headwater, java]):
        model.insert(writer, batch(range(turn * 10 - 15, turn * 10 + 15), turn))
    assert bag(headwater.read(table)) == bag(model.rows)
    assert bag(java.read(table)) == bag(model.rows)


def test_avro_data_files_are_refused_by_name(headwater, java):
    table = Table({"id": "INT"}, options={"file.format": "avro"})
    java.create(table)
    java.insert(table, [[1]])
    with pytest.raises(EngineError) as refusal:
        headwater.read(table)
    assert "avro" in str(refusal.value).lower()


def test_a_write_to_an_avro_table_with_vectors_commits_nothing(headwater, java):
    options = {"file.format": "avro", "deletion-vectors.enabled": "true", "bucket": "1"}
    table = Table({"id": "INT", "n": "INT"}, key=("id",), options=options)
    java.create(table)
    java.insert(table, [[1, 1]])
    before = java.latest_snapshot(table)
    with pytest.raises(EngineError, match="avro"):
        headwater.insert(table, [[1, 2]])
    assert java.latest_snapshot(table) == before


def test_orc_positions_across_stripes_and_batches(headwater, java):
    options = ORC | {"deletion-vectors.enabled": "true", "orc.stripe.row.count": "20000"}
    table = Table({"id": "INT", "v": "STRING"}, key=("id",), options=options | {"bucket": "1"})
    rows = {n: f"v{n}" for n in range(45_000)}
    java.create(table)
    java.insert(table, [[*row] for row in rows.items()])
    headwater.run("UPDATE t SET v = 'new' WHERE id IN (0, 8192, 19999, 20000, 44999)")
    headwater.run("DELETE FROM t WHERE id = 30000")
    rows |= dict.fromkeys([0, 8192, 19999, 20000, 44999], "new")
    del rows[30000]
    for engine in (headwater, java):
        assert dict(engine.read(table)) == rows


@pytest.mark.parametrize("file_format", ["parquet", "orc"])
@pytest.mark.parametrize("nested", [False, True], ids=["scalar", "nested"])
def test_nanoseconds_out_of_range_are_an_error(headwater, java, file_format, nested):
    far = "9999-12-31T00:00:00"
    column = "ARRAY<TIMESTAMP(9)>" if nested else "TIMESTAMP(9)"
    table = Table({"id": "INT", "v": column}, options={"file.format": file_format})
    java.create(table)
    java.insert(table, [[1, [far] if nested else far]])
    with pytest.raises(EngineError, match="1677 to 2262"):
        headwater.read(table)
    assert headwater.query("SELECT id FROM t") == [{"id": 1}]


@pytest.mark.parametrize("codec", ["zstd", "none"])
def test_a_damaged_orc_file_is_named(headwater, java, warehouse, codec):
    columns = {"id": "INT", "v": "STRING", "tags": "ARRAY<BIGINT>"}
    table = Table(columns, options=ORC | {"file.compression": codec})
    java.create(table)
    java.insert(table, [[n, f"v{n % 7}", [n, -n]] for n in range(200)])
    (file,) = warehouse.rglob("*.orc")
    whole = file.read_bytes()

    # With no checksum, a flip may also change a value or leave the rows as they are.
    errors, bits = [], random.Random(1).sample(range(8 * len(whole)), 30)
    for byte, bit in (divmod(position, 8) for position in bits):
        file.write_bytes(whole[:byte] + bytes([whole[byte] ^ 1 << bit]) + whole[byte + 1 :])
        try:
            headwater.run("SELECT * FROM t")
        except EngineError as error:
            errors.append(str(error))
    assert errors
    assert [error for error in errors if file.name not in error] == []

    for length in (len(whole) - 1, len(whole) // 2, 0):
        file.write_bytes(whole[:length])
        with pytest.raises(EngineError, match=file.name):
            headwater.read(table)
    file.unlink()
    with pytest.raises(EngineError, match=file.name):
        headwater.read(table)


def test_many_distinct_values_are_read_and_compacted_by_java(headwater, java):
    columns = {"id": "BIGINT", "s": "STRING", "b": "BYTES", "at": "TIMESTAMP(9)"}
    table = Table(columns, key=("id",), options={"bucket": "1"})
    headwater.create(table)
    values = "value, 's' || value, CAST('b' || value AS BYTEA), to_timestamp_nanos(value * 1000003)"
    headwater.run(*(f"INSERT INTO t SELECT {values} FROM range({n}, 9000, 2)" for n in (0, 1)))
    expected = bag(headwater.read(table))
    assert bag(java.read(table)) == expected
    java.compact(table)
    assert bag(headwater.read(table)) == expected


def test_a_changed_byte_in_a_page_of_javas_is_named(headwater, java, warehouse):
    table = Table({"id": "BIGINT"}, options={"file.compression": "uncompressed"})
    java.create(table)
    java.insert(table, [[n * n] for n in range(2000)])
    (file,) = warehouse.rglob("*.parquet")
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with pytest.raises(EngineError, match=file.name):
        headwater.read(table)
