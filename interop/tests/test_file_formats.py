"""ORC tables, compression codecs, and layouts that options change."""

import pytest
from modes import MODES, Model, batch
from samples import NESTED, SCALARS, short_name

from engines.tables import EngineError, Table
from engines.values import bag

ORC = {"file.format": "orc"}
ALL_TYPES = SCALARS | NESTED


@pytest.mark.parametrize("sql", ALL_TYPES, ids=short_name)
def test_orc_value(headwater, java, sql):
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
