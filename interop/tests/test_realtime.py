"""Java reads what a flush commits, and its upkeep makes no row appear twice or vanish."""

import pytest
from modes import MODES, Model, batch

from engines.values import bag


@pytest.mark.parametrize("kind", ["fixed", "dynamic_vectors", "append_vectors"])
def test_offsets_survive_java_compaction_and_expiry(headwater, java, kind):
    table = MODES[kind].with_options({"realtime.enabled": "true"})
    model = Model(table)
    headwater.create(table)
    for round_number in range(2):
        model.insert(headwater, batch(range(round_number * 10, 30), round_number))
        headwater.call("flush", table)
    assert bag(java.read(table)) == bag(model.rows)

    model.insert(java, batch(range(40, 45), 2))
    flushed = list(model.rows)
    model.insert(headwater, batch(range(5, 50), 3))
    java.compact(table)
    java.expire(table)
    assert bag(java.read(table)) == bag(flushed)
    assert bag(headwater.read(table)) == bag(model.rows)

    headwater.call("flush", table)
    java.expire(table)
    assert len(java.snapshots(table)) == 1
    for engine in (headwater, java):
        assert bag(engine.read(table)) == bag(model.rows)
