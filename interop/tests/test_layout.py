"""Java beside the layout that headwater chooses, rescales and converts by itself."""

import pytest

from engines.tables import EngineError, Table, Where
from engines.values import bag

BARE = Table({"id": "INT", "v": "INT"}, key=("id",))
SUMS = {"merge-engine": "aggregation", "fields.v.aggregate-function": "sum"}
CONSENT = "ALTER TABLE t SET TBLPROPERTIES ('commit.other-engines.quiet-period' = '0 s')"
INDEX = "CREATE INDEX ON t (v)"


def rows(keys, value):
    return [[key, value] for key in keys]


def buckets(headwater):
    stored = headwater.query("SELECT value FROM t$options WHERE key = 'bucket'")
    return int(stored[0]["value"]) if stored else None


def test_java_goes_on_writing_a_table_that_was_rescaled(headwater, java):
    headwater.create(BARE.with_options({"rescale.max-bucket-size": "4 kb"}))
    headwater.insert(BARE, rows(range(10), 0))
    headwater.create_tag(BARE, "small")
    headwater.insert(BARE, rows(range(1000), 1))
    assert buckets(headwater) > 1

    java.insert(BARE, rows(range(990, 1010), 2))
    expected = bag(rows(range(990), 1) + rows(range(990, 1010), 2))
    assert bag(java.read(BARE)) == expected
    assert bag(headwater.read(BARE)) == expected
    for key in range(10):
        assert java.read(BARE, Where("id", "=", [key]), "small") == [[key, 0]]


def test_a_table_that_java_writes_is_not_rescaled(headwater, java):
    headwater.create(BARE.with_options({"rescale.max-bucket-size": "4 kb"}))
    java.insert(BARE, rows(range(10), 0))
    assert "CALL rescale('default.t', " in headwater.warnings(
        "INSERT INTO t SELECT value, value AS v FROM range(1000)"
    )
    assert buckets(headwater) == 1
    java.insert(BARE, rows(range(10), 2))


@pytest.mark.parametrize("indexed", [False, True], ids=["bare", "vectors"])
def test_java_sees_every_acknowledged_row_after_a_kill(headwater, java, indexed):
    headwater.create(BARE.with_options({"deletion-vectors.enabled": "true"} if indexed else {}))
    expected = {}
    for attempt in range(3):
        commits = [rows(range(n, 300, 3 + attempt), 100 * attempt + n) for n in range(9)]
        headwater.killed().insert(BARE, *commits)
        expected |= {row[0]: row for commit in commits for row in commit}
        assert bag(java.read(BARE)) == bag(expected.values())


def test_nothing_is_converted_while_java_writes(headwater, java):
    java.create(BARE)
    java.insert(BARE, rows(range(10), 0))
    headwater.insert(BARE, rows(range(5), 1))
    with pytest.raises(EngineError, match="another engine committed snapshot 1"):
        headwater.run(INDEX)
    assert buckets(headwater) is None


@pytest.mark.parametrize("conversion", ["vectors", "indexed"])
@pytest.mark.parametrize(
    "options",
    [{}, {"bucket": "2"}, {"dynamic-bucket.target-row-num": "7"}, SUMS],
    ids=["defaults", "fixed", "dynamic", "sums"],
)
def test_java_reads_the_tags_from_before_a_conversion(headwater, java, options, conversion):
    table, tags = BARE.with_options(options), {}
    java.create(table)
    for number in range(4):
        java.insert(table, rows(range(3 * number, 20 + number), number + 1))
        if number == 1:
            java.compact(table)
        java.create_tag(table, f"v{number}")
        tags[f"v{number}"] = java.read(table)
    last = java.latest_snapshot(table)

    vectors = "ALTER TABLE t SET TBLPROPERTIES ('deletion-vectors.enabled' = 'true')"
    headwater.run(CONSENT, INDEX if conversion == "indexed" else vectors)
    headwater.call("create_tag", table, tag="late", snapshot=last)
    tags["late"] = tags["v3"]
    assert bag(java.read(table)) == bag(tags["v3"])

    def check_tags():
        for tag, expected in tags.items():
            assert bag(java.read(table, version=tag)) == bag(expected), tag
            assert bag(headwater.read(table, version=tag)) == bag(expected), tag
            for row in expected[::5]:
                assert java.read(table, Where("id", "=", row[:1]), tag) == [row], tag

    check_tags()
    java.insert(table, rows(range(15, 30), 9))
    java.compact(table)
    java.expire(table)
    check_tags()
    headwater.call("delete_tag", table, tag="v1")
    del tags["v1"]
    check_tags()
    assert bag(java.read(table)) == bag(headwater.read(table))
    headwater.verify(table)
