"""SQLAlchemy's reflection and ORM, and pandas through it."""

from datetime import date, datetime
from decimal import Decimal

import pandas as pd
import pytest
import sqlalchemy as sa
from sqlalchemy import orm


@pytest.fixture(params=["psycopg", "psycopg2"])
def engine(request, server):
    engine = sa.create_engine(server.url.replace("postgresql", f"postgresql+{request.param}"))
    yield engine
    engine.dispose()


def test_reflects(engine, shop):
    inspector = sa.inspect(engine)
    assert inspector.default_schema_name == "default"
    assert inspector.get_schema_names() == ["archive", "default"]
    assert inspector.get_table_names() == ["orders"]
    assert inspector.get_table_names("archive") == ["Old Orders"]
    assert inspector.get_view_names() == ["large"]
    assert inspector.get_view_definition("large").startswith("SELECT id, total")
    assert not inspector.has_table("nowhere")

    orders = sa.Table("orders", sa.MetaData(), autoload_with=engine)
    assert [(c.name, str(c.type), c.nullable) for c in orders.columns] == [
        ("region", "VARCHAR(8)", False),
        ("id", "BIGINT", False),
        ("total", "NUMERIC(10, 2)", True),
        ("placed", "TIMESTAMP", True),
        ("tags", "ARRAY", True),
        ("place", "JSON", True),
        ("customer", "INTEGER", False),
    ]
    assert orders.primary_key.columns.keys() == ["id", "region"]
    assert [index.columns.keys() for index in orders.indexes] == [["customer"]]
    assert (orders.comment, orders.c.customer.comment) == ("what was sold", "who pays")
    assert [c["sqltext"] for c in inspector.get_check_constraints("orders")] == ["total >= 0"]
    assert [c["name"] for c in inspector.get_columns("large")] == ["id", "total"]


@pytest.mark.parametrize("method", [None, "multi"])
def test_pandas_writes_and_reads(engine, method):
    frame = pd.DataFrame(
        {
            "n": [1, 2, 3],
            "x": [0.1, None, 1e300],
            "s": ["O''Hara", None, "\\ é"],
            "b": [True, False, True],
            "at": pd.to_datetime(
                ["2026-01-05 09:30:00.000001", None, "1969-12-31 23:59:59.500000"]
            ),
            "day": [date(2026, 1, 5), date(1, 1, 1), None],
        }
    )
    frame["zoned"] = frame["at"].dt.tz_localize("UTC")
    frame.head(1).to_sql("t", engine, method=method)
    frame.to_sql("t", engine, if_exists="replace", method=method)
    read = pd.read_sql("SELECT * FROM t ORDER BY n", engine, index_col="index")
    pd.testing.assert_frame_equal(read, frame, check_names=False, check_index_type=False)
    frame.to_sql("t", engine, if_exists="append", method=method)
    assert sorted(pd.read_sql("t", engine)["n"]) == [1, 1, 2, 2, 3, 3]


def test_orm(engine):
    class Base(orm.DeclarativeBase):
        pass

    class Order(Base):
        __tablename__ = "orders"
        id = orm.mapped_column(sa.BigInteger, primary_key=True, autoincrement=False)
        total = orm.mapped_column(sa.Numeric(10, 2), index=True)
        placed = orm.mapped_column(sa.DateTime)

    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        session.add_all(
            Order(id=n, total=Decimal(n), placed=datetime(2026, 1, n)) for n in (1, 2, 3)
        )
        session.commit()
        session.get(Order, 2).total += Decimal("0.25")
        session.delete(session.get(Order, 3))
        session.commit()
        totals = session.scalars(sa.select(Order.total).order_by(Order.id).limit(5))
        assert list(totals) == [Decimal("1.00"), Decimal("2.25")]
    assert len(sa.inspect(engine).get_indexes("orders")) == 1
