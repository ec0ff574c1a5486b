"""`headwater ingest`: CSV against DataFusion's `COPY`, JSON into a realtime table, and memory."""

import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from .. import install, steps, turns
from ..data import Dataset, derive, query
from ..engines import BARE, ENGINES, REALTIME, scratch, start_peer
from ..engines.headwater import Headwater
from ..engines.process import peak_memory
from ..report import RunError, Section
from ..settings import Settings
from ..tables import SCAN, Table, literal


def run(settings: Settings) -> Iterator[Section]:
    section = Section(f"Ingest at scale {settings.scale:g}")
    data = Dataset("orders", settings.scale, upserts=0)
    larger = Dataset("orders", settings.scale * 10, upserts=0)
    append = replace(data.table, key=[])
    cases = [
        ("append table", BARE, append, "csv"),
        ("key table", BARE, data.table, "csv"),
        ("realtime table", REALTIME, data.table, "json"),
    ]
    for _ in range(settings.repeats):
        for subject, engine, table, text_format in cases:
            if settings.chosen(engine):
                with section.attempt(subject):
                    for suffix, source in [("", data), (", 10 times the input", larger)]:
                        seconds, memory = _ingest(engine, table, source, text_format)
                        section.record(subject, text_format + suffix, seconds)
                        section.record(subject, "peak memory" + suffix, memory, "MiB")
        if settings.chosen("parquet"):
            with section.attempt("parquet"):
                section.record("parquet", "csv", _copy(data))

    for subject in ["append table", "key table"]:
        section.judge(section.get(subject, "csv"), 1.5, section.get("parquet", "csv"))
    section.judge(section.get("realtime table", "json"), 2, section.get("key table", "csv"))
    for subject, *_ in cases:
        grown = section.get(subject, "peak memory, 10 times the input")
        section.judge(grown, None, section.get(subject, "peak memory"))
    yield section


def _as_text(data: Dataset, text_format: str) -> Path:
    return derive(f"orders.{text_format}", f"FROM {literal(data.file)}")


def _ingest(name: str, table: Table, data: Dataset, text_format: str) -> tuple[float, int | None]:
    """The time and peak memory of the whole command. JSON arrives on standard input."""
    file = _as_text(data, text_format)
    expected = query(SCAN.format(data.state([])))
    source = ["-", "--input-format", "json"] if text_format == "json" else [str(file)]
    with scratch() as folder:
        with closing(Headwater(folder, ENGINES[name])) as engine:
            engine.create(table)
        command = [str(install.headwater()), "--warehouse", str(folder), "ingest", table.name]
        result = _watch(command + source, file)
        with closing(Headwater(folder, ENGINES[name])) as engine:
            steps.check("the scan", engine.scan(table.name).rows, expected)
    return result


def _watch(command: list[str], stdin: Path) -> tuple[float, int | None]:
    peaks: list[int | None] = []
    ended = threading.Event()

    def sample(pid: int) -> None:
        while not ended.wait(0.01):
            peaks.append(peak_memory(pid))

    turns.give_way()
    started = time.perf_counter()
    with (
        stdin.open("rb") as lines,
        subprocess.Popen(
            command, stdin=lines, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True
        ) as child,
    ):
        threading.Thread(target=sample, args=[child.pid], daemon=True).start()
        _, errors = child.communicate()
    seconds = time.perf_counter() - started
    ended.set()
    if child.returncode != 0:
        raise RunError(f"ingest ended with status {child.returncode}: {errors.strip()}")
    return seconds, max(filter(None, peaks), default=None)


def _copy(data: Dataset) -> float:
    """DataFusion's time from the same CSV to Parquet, given the types so that it infers none."""
    columns = ", ".join(f"{name} {kind}" for name, kind in data.table.columns.items())
    source = literal(_as_text(data, "csv"))
    with start_peer("parquet") as engine:
        engine.call(
            "sql",
            statement=f"CREATE EXTERNAL TABLE source ({columns}) STORED AS CSV LOCATION {source}"
            " OPTIONS ('format.has_header' 'true')",
        )
        engine.call("copy", table="warmup", source="(SELECT * FROM source LIMIT 10)")
        seconds = engine.call("copy", table="orders", source="source").seconds
        engine.call("register", table="orders")
        steps.check("the scan", engine.scan("orders").rows, query(SCAN.format(data.state([]))))
    return seconds
