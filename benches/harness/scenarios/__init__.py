"""The scenarios by name. Each yields its sections of the report as it finishes them."""

from collections.abc import Callable, Iterator

from ..report import Section
from ..settings import Settings
from . import (
    changes,
    expiry,
    history,
    ingest,
    memory,
    processes,
    python,
    realtime,
    scale,
    serve,
    shapes,
    statements,
    tpch,
    workers,
    workload,
)

SCENARIOS: dict[str, Callable[[Settings], Iterator[Section]]] = {
    "workload": workload.run,
    "shapes": shapes.run,
    "python": python.run,
    "realtime": realtime.run,
    "processes": processes.run,
    "changes": changes.run,
    "statements": statements.run,
    "ingest": ingest.run,
    "tpch": tpch.run,
    "history": history.run,
    "expiry": expiry.run,
    "scale": scale.run,
    "memory": memory.run,
    "workers": workers.run,
    "serve": serve.run,
    "soak": serve.soak,
}
