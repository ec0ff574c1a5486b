"""PEP 249, transactions, and threads that share a connection."""

import threading
from concurrent.futures import ThreadPoolExecutor, wait

import headwater
import pandas as pd
import polars as pl
import pytest


@pytest.fixture
def db(db):
    db.sql("CREATE TABLE t (id INT PRIMARY KEY, total DECIMAL(10, 2) CHECK (total >= 0))")
    return db


def ids(db):
    return [id for (id,) in db.sql("SELECT id FROM t ORDER BY id").rows()]


def commits(db):
    return db.sql("SELECT count(*) FROM t$snapshots WHERE commit_kind = 'APPEND'").fetchone()[0]


def test_a_cursor_describes_counts_and_fetches(db):
    assert (headwater.apilevel, headwater.threadsafety, headwater.paramstyle) == ("2.0", 2, "qmark")
    with db.cursor() as cursor:
        cursor.execute("INSERT INTO t VALUES (1, 1), (2, 2), (3, 3), (4, ?)", [4])
        assert (cursor.rowcount, cursor.description) == (4, None)
        with pytest.raises(headwater.ProgrammingError):
            cursor.fetchone()
        cursor.execute("SELECT * FROM t ORDER BY id")
        assert cursor.description[1] == ("total", "DECIMAL", None, None, 10, 2, None)
        assert cursor.description[0][1] == headwater.NUMBER != headwater.STRING
        assert (cursor.fetchone(), cursor.fetchmany(), next(cursor)) == ((1, 1), [(2, 2)], (3, 3))
        assert (cursor.fetchall(), cursor.fetchall(), cursor.fetchone()) == ([(4, 4)], [], None)
        assert cursor.execute("SELECT count(*) AS count FROM t").fetchall() == [(4,)]
        assert cursor.fetchall() == []
        assert cursor.execute("DELETE FROM t WHERE id = 1 RETURNING id").fetchall() == [(1,)]
    with pytest.raises(headwater.InterfaceError):
        cursor.execute("SELECT 1")


@pytest.mark.filterwarnings("ignore:pandas only supports")
def test_pandas_and_polars_read_through_the_connection(db):
    db.sql("INSERT INTO t VALUES (1, 1.5), (2, 2.5), (3, 3.5)")
    query = "SELECT * FROM t WHERE id > ? ORDER BY id"
    assert pd.read_sql(query, db, params=[1]).values.tolist() == [[2, 2.5], [3, 3.5]]
    assert [len(chunk) for chunk in pd.read_sql(query, db, params=(0,), chunksize=2)] == [2, 1]
    assert pl.read_database("SELECT id FROM t ORDER BY id", db)["id"].to_list() == [1, 2, 3]
    with pytest.raises((pd.errors.DatabaseError, headwater.NotFoundError), match="not found"):
        pd.read_sql("SELECT * FROM missing", db)


def test_executemany_is_one_commit_or_none(db):
    insert = "INSERT INTO t VALUES (?, ?)"
    assert db.executemany(insert, ((id, 1) for id in [1, 2, 2])).rowcount == 3
    assert (ids(db), commits(db)) == ([1, 2], 1)
    for bad in [(4, -1), (4, object()), (4,)]:
        with pytest.raises(headwater.Error):
            db.executemany(insert, [(3, 1), bad])
    assert (ids(db), db.in_transaction) == ([1, 2], False)
    db.executemany("UPDATE t SET total = total + :n WHERE id = :id", [{"id": 1, "n": 1}] * 2)
    assert db.executemany(insert, []).rowcount == 0
    assert (db.sql("SELECT max(total) FROM t").fetchone(), commits(db)) == ((3,), 2)


def test_a_transaction_commits_or_rolls_back_whole(db):
    other = db.session()
    with db.transaction():
        db.write("t", {"id": [1]})
        db.executemany("INSERT INTO t VALUES (?, 0)", [[2], [3]])
        assert (ids(db), ids(other)) == ([1, 2, 3], [])
    assert (ids(other), commits(db)) == ([1, 2, 3], 1)
    db.begin()
    db.execute("DELETE FROM t")
    db.write("t", {"id": [4]})
    db.rollback()
    with pytest.raises(KeyError), db.transaction():
        raise KeyError(db.sql("DELETE FROM t"))
    db.begin()
    db.write("t", {"id": [5]})
    with pytest.raises(headwater.ConstraintError):
        db.write("t", {"id": [6], "total": [-1]})
    with pytest.raises(headwater.Error):
        db.commit()
    assert (ids(db), db.in_transaction) == ([1, 2, 3], False)


def test_a_table_that_a_transaction_makes_appears_with_it(db):
    with db.transaction():
        db.write("u", {"id": [1]}, primary_key="id")
        db.write("u", {"id": [1, 2]})
        with pytest.raises(headwater.NotFoundError):
            db.session().sql("SELECT * FROM u")
    assert db.sql("SELECT count(*) FROM u").fetchone() == (2,)


def test_a_conflict_has_its_own_class(db):
    db.begin()
    db.sql("INSERT INTO t SELECT count(*), 0 FROM t")
    db.session().write("t", {"id": [7]})
    with pytest.raises(headwater.ConflictError):
        db.commit()
    assert ids(db) == [7]


def test_without_autocommit_nothing_counts_before_commit(db, warehouse):
    manual = headwater.connect(warehouse, autocommit=False)
    manual.execute("INSERT INTO t VALUES (1, 0)")
    manual.rollback()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(manual.executemany, "INSERT INTO t VALUES (?, 0)", [[2]]).result()
    assert ids(db) == []
    manual.commit()
    manual.write("t", {"id": [3]})
    manual.close()
    with headwater.connect(warehouse, autocommit=False) as manual:
        manual.write("t", {"id": [4]})
    assert ids(db) == [2, 4]


def test_a_rollback_that_comes_too_late_says_so(db):
    db.rollback()
    db.execute("INSERT INTO t VALUES (1, 0)")
    with pytest.warns(headwater.Warning, match="committed already"):
        db.rollback()


def test_threads_share_a_connection(db):
    def work(number):
        db.write("t", {"id": [number]})
        db.executemany("INSERT INTO t VALUES (?, 0)", [[100 + number], [200 + number]])
        with db.transaction():
            db.sql("INSERT INTO t VALUES (?, 0)", [300 + number])
            db.rollback()
        return db.sql("SELECT id FROM t WHERE id = ?", [number]).fetchall()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [[(number,)] for number in range(8)]
    assert ids(db) == [base + number for base in (0, 100, 200) for number in range(8)]


def test_a_rollback_undoes_no_write_of_another_thread(db):
    with ThreadPoolExecutor(1) as pool:
        db.sql("/* by hand */ begin")
        db.write("t", {"id": [1]})
        other = pool.submit(db.write, "t", {"id": [2]})
        assert not wait([other], timeout=0.3).done
        db.rollback()
        assert other.result() == 1
    assert ids(db) == [2]


def test_a_thread_does_not_wait_for_ever_for_an_idle_transaction(db):
    with (
        db.transaction(),
        ThreadPoolExecutor(1) as pool,
        pytest.raises(headwater.ConflictError, match="left a transaction open"),
    ):
        pool.submit(ids, db).result()


def test_a_closed_connection_says_so(db):
    session, cursor, kept = db.session(), db.cursor(), db.sql("SELECT 1")
    begun = threading.Thread(target=db.sql, args=["BEGIN; INSERT INTO t VALUES (1, 0)"])
    begun.start()
    begun.join()
    db.close()
    db.close()
    for use in [db.cursor, db.commit, lambda: ids(session), lambda: cursor.execute("SELECT 1")]:
        with pytest.raises(headwater.InterfaceError, match="closed"):
            use()
    assert kept.fetchall() == [(1,)]


def test_a_read_only_connection_writes_nothing(db, warehouse):
    with headwater.connect(warehouse, read_only=True) as reader:
        for table in "tu":
            with pytest.raises(headwater.Error, match=r"read.only"):
                reader.write(table, {"id": [1]})
        reader.register("r", {"id": [1]})
        assert reader.sql("SELECT * FROM r LEFT JOIN t USING (id)").fetchall() == [(1, None)]
