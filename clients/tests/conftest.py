import pytest
from serving import Server


@pytest.fixture
def start(tmp_path):
    """Starts servers on one warehouse."""
    started = []

    def start(*flags, **more):
        started.append(Server(tmp_path, *flags, **more))
        return started[-1]

    yield start
    for server in started:
        server.stop()


@pytest.fixture
def server(start):
    return start()


@pytest.fixture
def db(server):
    with server.connect() as connection:
        yield connection


@pytest.fixture
def shop(db):
    """Something of each kind for a catalog to show."""
    db.execute(
        """
        CREATE TABLE orders (
            region VARCHAR(8), id BIGINT, total DECIMAL(10, 2) DEFAULT 0 CHECK (total >= 0),
            placed TIMESTAMP(3), tags ARRAY<STRING>, place ROW<city STRING>,
            customer INT NOT NULL COMMENT 'who pays', PRIMARY KEY (id, region)
        ) COMMENT 'what was sold';
        CREATE INDEX ON orders (customer);
        CREATE VIEW large AS SELECT id, total FROM orders WHERE total > 100;
        CREATE DATABASE archive;
        CREATE TABLE archive."Old Orders" (id INT)
        """
    )
