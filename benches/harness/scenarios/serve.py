"""`headwater serve` under pgbench: beside PostgreSQL, and with 500 connections for a long time."""

import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from statistics import mean

from .. import data, servers, steps
from ..report import RunError, Section
from ..servers import HEADWATER, POSTGRES, Server
from ..settings import Settings
from ..tables import SCAN, literal, select

SECONDS = 20
CONNECTIONS = 500
# TPC-H uses 8 of each 32 keys.
DRAW = "\\set n random(1, :rows)\n\\set key :n / 8 * 32 + :n % 8\n"


def _lookup(table: str) -> str:
    """`\\gset` fails unless there is exactly one row."""
    return DRAW + f"SELECT * FROM {table} WHERE o_orderkey = :key \\gset"


def _upsert(table: str, orders: data.Dataset) -> str:
    values = ":key, :n, 'U', 1.50, '1999-01-01', '1-URGENT', 'Clerk#000000001', 0, 'a new comment'"
    others = (name for name in orders.table.columns if name not in orders.table.key)
    changes = ", ".join(f"{name} = excluded.{name}" for name in others)
    conflict = f"ON CONFLICT (o_orderkey) DO UPDATE SET {changes}"
    return DRAW + f"INSERT INTO {table} VALUES ({values}) {conflict};"


def _load(server: Server, name: str, orders: data.Dataset, tables: dict[str, bool]) -> None:
    """`tables` says of each whether it is a realtime table."""
    file = data.derive("orders.csv", f"FROM {literal(orders.file)}")
    for table, is_realtime in tables.items():
        options = {"realtime.enabled": "true"} if is_realtime and name == HEADWATER else {}
        create = replace(orders.table, name=table, options=options).create_statement()
        copy = f"\\copy {table} FROM {literal(file)} (FORMAT csv, HEADER)"
        settle = [f"VACUUM ANALYZE {table}", "CHECKPOINT"]
        if name == HEADWATER:
            settle = [f"CALL flush('{table}')"] * is_realtime + [f"CALL maintain('{table}')"]
        server.sql(create.replace("STRING", "TEXT"), copy, *settle)


def _check_upserts(server: Server, table: str, orders: data.Dataset) -> None:
    key = "o_custkey / 8 * 32 + o_custkey % 8"
    counts = f"count(*), count(*) FILTER (WHERE o_orderstatus = 'U' AND o_orderkey <> {key})"
    found = server.sql(f"SELECT {counts}, max(o_orderstatus) FROM {table}")
    steps.check("the upserts", found, [[str(orders.rows), "0", "U"]])


def run(settings: Settings) -> Iterator[Section]:
    orders = data.Dataset("orders", settings.scale, upserts=0)
    section = Section(
        f"Serving {orders.rows:,} rows, as the time for each transaction of all clients"
    )
    for _ in range(settings.repeats):
        for name, start in [(HEADWATER, servers.headwater), (POSTGRES, servers.postgres)]:
            with section.attempt(name), start() as server:
                _load(server, name, orders, {"orders": False, "live": True})
                for measure, seconds in _measure(server, orders, settings):
                    section.record(name, measure, seconds)
    limits = {"key lookup": 1 / 0.3, "upsert": 1 / 0.5, "scan": 1 / 3}
    for measure in section.units:
        ours, theirs = section.get(HEADWATER, measure), section.get(POSTGRES, measure)
        section.judge(ours, limits.get(measure), theirs)
    yield section


def _measure(
    server: Server, orders: data.Dataset, settings: Settings
) -> Iterator[tuple[str, float]]:
    def timed(script: str, clients: int = 8, length: str = f"--time={SECONDS}") -> float:
        return server.pgbench({script: 1}, f"--client={clients}", length, f"-Drows={orders.rows}")

    answers, scan = orders.answers([], settings.lookups), SCAN.format("orders")
    steps.check("the scan", server.sql(scan), answers.scan)
    found = server.sql(*(select("orders", case.where) for case in answers.key))
    steps.check("the lookups", found, [row for case in answers.key for row in case.rows])
    timed(_lookup("orders"), length="--time=5")
    yield "key lookup", timed(_lookup("orders"))
    yield "scan", timed(scan, length="--transactions=4")
    yield "scan, one client", timed(scan, 1, "--transactions=8")
    with ThreadPoolExecutor() as pool:
        scans = pool.submit(timed, scan, 1)
        yield "key lookup beside a scan", timed(_lookup("orders"))
        scans.result()
    yield "upsert", timed(_upsert("live", orders))
    _check_upserts(server, "live", orders)
    yield "key lookup after the upserts", timed(_lookup("live"))


def soak(settings: Settings) -> Iterator[Section]:
    orders = data.Dataset("orders", settings.scale, upserts=0)
    section = Section(f"{CONNECTIONS} connections under mixed load for {settings.minutes} minutes")
    with section.attempt(HEADWATER), servers.headwater() as server:
        _load(server, HEADWATER, orders, {"orders": False, "live": True})
        samples = _sample_memory(server, orders, 60 * settings.minutes)
        for table in ["orders", "live"]:
            _check_upserts(server, table, orders)
        for part in range(6):
            own = samples[len(samples) * part // 6 : len(samples) * (part + 1) // 6]
            section.record(HEADWATER, f"mean memory, sixth {part + 1}", mean(own), "MiB")
        section.record(HEADWATER, "peak memory", max(samples), "MiB")
    first, last = (section.get(HEADWATER, f"mean memory, sixth {part}") for part in (2, 6))
    section.judge(last, 1.1, first)
    yield section


def _sample_memory(server: Server, orders: data.Dataset, seconds: int) -> list[int]:
    ranged = (
        DRAW
        + "SELECT count(*), max(o_comment) FROM live WHERE o_orderkey BETWEEN :key AND :key + 999;"
    )
    planned = DRAW + "SELECT o_totalprice * 2 FROM live WHERE o_orderkey = :key;"
    in_transaction = f"BEGIN;\n{_upsert('live', orders)}\n{_lookup('live')}\nCOMMIT;"
    mix = {
        _lookup("orders"): 3000,
        _lookup("live"): 3000,
        _upsert("live", orders): 3000,
        planned: 500,
        _upsert("orders", orders): 40,
        in_transaction: 10,
        ranged: 2,
        SCAN.format("orders"): 1,
    }
    flags = [f"--time={seconds}", f"-Drows={orders.rows}", "--max-tries=20"]
    samples = []
    with ThreadPoolExecutor() as pool:
        held = pool.submit(server.pgbench, mix, f"--client={CONNECTIONS}", "--rate=500", *flags)
        passing = pool.submit(server.pgbench, {planned: 1}, "--connect", "--rate=2", *flags)
        while not held.done():
            samples.append(server.own_memory())
            time.sleep(1)
        passing.result()
        if held.result() > 1 / 450:
            raise RunError(f"it kept up {1 / held.result():.0f} of 500 transactions a second")
    return samples
