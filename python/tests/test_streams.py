"""The change feed, the writer and `ingest`."""

import threading

import headwater
import pytest


@pytest.fixture
def db(db):
    db.sql("CREATE TABLE t (id BIGINT PRIMARY KEY, status STRING DEFAULT 'new')")
    return db


def rows(db, table="t"):
    return db.sql(f"SELECT * FROM {table} ORDER BY 1").fetchall()


def changed(change):
    return [row[:4] for row in change.rows()]


def test_a_checkpoint_moves_once_a_commit_has_been_dealt_with(db):
    db.write("t", {"id": [1]})
    db.sql("UPDATE t SET status = 'paid'; CALL compact('t'); DELETE FROM t")
    for change in db.changes("t", checkpoint="billing"):
        if change.snapshot_id == 2:
            break
        assert change.columns == ["id", "status", "_change", "_snapshot_id", "_commit_time"]
        assert changed(change) == [(1, "new", "+I", 1)]
    assert [changed(change) for change in db.changes("t", checkpoint="billing")] == [
        [(1, "new", "-U", 2), (1, "paid", "+U", 2)],
        [(1, "paid", "-D", 4)],
    ]
    assert list(db.changes("t", checkpoint="billing")) == []
    db.sql("CALL create_tag('t', 'second', 2)")
    assert [change.snapshot_id for change in db.changes("t", since="second")] == [4]


def test_a_new_reader_gets_the_whole_table_if_its_start_has_expired(db):
    for id in range(3):
        db.write("t", {"id": [id]})
    db.sql("CALL expire_snapshots('t', retain_max => 1, retain_min => 1)")
    [whole] = db.changes("t", checkpoint="late")
    assert whole.columns[-1] == "_commit_time"
    assert sorted(changed(whole)) == [(id, "new", "+I", 3) for id in range(3)]
    db.write("t", {"id": [3]})
    assert [change.snapshot_id for change in db.changes("t", checkpoint="late")] == [4]


def test_following_waits_for_a_commit_and_notices_a_rollback(db):
    feed = db.changes("t", follow=True)
    threading.Timer(0.1, db.write, ["t", {"id": [1]}]).start()
    assert next(feed).snapshot_id == 1
    db.write("t", {"id": [2]})
    assert next(feed).snapshot_id == 2
    db.sql("CALL rollback('t', 1)")
    with pytest.raises(headwater.Error, match="undone by a rollback"):
        next(feed)
    with pytest.raises(headwater.NotFoundError):
        db.changes("missing")


def test_a_writer_stores_its_offsets_with_its_rows(db):
    with db.writer("t", source="queue") as writer:
        assert writer.offset is None
        writer.write({"ID": [1, 2]}, offset=41)
        writer.write({"id": [1]}, kinds=["-D"], offsets={3: 7})
        with pytest.raises(headwater.ConstraintError, match="column 'id'"):
            writer.write({"id": [0.5]}, offset=42)
        with pytest.raises(headwater.ProgrammingError, match="must be higher"):
            writer.write({"id": [9]}, offset=41)
        assert rows(db) == []
    with pytest.raises(headwater.InterfaceError):
        writer.commit()

    again = db.writer("t", source="queue")
    assert (again.offset, again.offsets, rows(db)) == (41, {"3": 7}, [(2, "new")])
    again.write({"id": [3]}, offset=42)
    again.commit()
    again.write({"id": [4]}, offset=43)
    with pytest.raises(KeyError), again:
        raise KeyError
    assert (db.writer("t", source="queue").offset, len(rows(db))) == (42, 2)


def test_ingest_takes_the_command_s_flags_as_keywords(db, tmp_path):
    file, rejects = tmp_path / "-orders.csv", tmp_path / "bad.csv"
    file.write_text("Order Id;Total\n1;1,5\n2;-\n")
    flags = {"offset_column": "order_id", "null_value": "-", "decimal_mark": "comma"}
    create = {"create": True, "primary_key": ["order_id"], "table_option": {"write-only": True}}
    assert db.ingest("u", file, **flags, **create).rows == 2
    assert rows(db, "u") == [(1, 1.5), (2, None)]
    file.write_text("Order Id;Total\n2;0\n3;much\n4;2\n")
    assert db.ingest("u", file, rejects=rejects, **flags)[:3] == (1, 1, 1)
    with pytest.raises(headwater.ProgrammingError, match="--colour"):
        db.ingest("u", file, colour="red")
    with pytest.raises(headwater.Error, match=r"missing.csv"):
        db.ingest("u", tmp_path / "missing.csv")
    with pytest.raises(headwater.Error, match="end the transaction"), db.transaction():
        db.ingest("u", file)
