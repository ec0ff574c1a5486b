"""The engines by name, and how to start one on an empty folder."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .. import install
from ..tables import SECONDARY
from .base import Engine
from .headwater import Headwater
from .peer import Package, Peer

BARE, INDEXED, REALTIME = "headwater-bare", "headwater-indexed", "headwater-realtime"
OURS = [BARE, INDEXED]
# The Python package, each with the shell that does the same work.
PYTHON, PYTHON_ARROW = "headwater-python", "headwater-python-arrow"
PACKAGES = {PYTHON: BARE, "headwater-python-indexed": INDEXED, PYTHON_ARROW: BARE}
# Those that "the fastest peer" is chosen from.
RIVALS = ["paimon-rust", "delta", "lance", "ducklake"]

# The layout that our bare table stores, and what `CREATE INDEX` adds to that.
_BARE = {
    "bucket": "1",
    "compaction.size-ratio": "20",
    "file.compression": "snappy",
    "num-sorted-run.compaction-trigger": "6",
}
_INDEXED = _BARE | {
    "deletion-vectors.enabled": "true",
    "num-levels": "32",
    "pk-btree.index.columns": SECONDARY,
}

# Each engine, with the Paimon options of its key tables.
ENGINES: dict[str, dict[str, str]] = {
    BARE: {},
    INDEXED: {},
    REALTIME: {"realtime.enabled": "true"},
    **{name: {} for name in PACKAGES},
    "parquet": {},
    "paimon-rust": {"bucket": "2", "file.compression": "snappy"},
    "delta": {},
    "lance": {},
    "ducklake": {},
    "java-bare": _BARE,
    "java-indexed": _INDEXED,
}
PEERS = [name for name in ENGINES if not name.startswith("headwater")]


@contextmanager
def scratch() -> Iterator[Path]:
    """An empty folder in the cache. The system's own may be in memory, where a sync is free."""
    # Otherwise this engine's syncs would wait for what the one before it left unwritten.
    os.sync()
    with tempfile.TemporaryDirectory(prefix="scratch-", dir=install.CACHE) as folder:
        yield Path(folder)


@contextmanager
def start_headwater(name: str, *flags: str) -> Iterator[Headwater]:
    with scratch() as folder, closing(Headwater(folder, ENGINES[name], *flags)) as engine:
        engine.indexed = SECONDARY if name == INDEXED else None
        yield engine


@contextmanager
def start_peer(name: str) -> Iterator[Peer]:
    if name.startswith("java"):
        heap = ["-XX:+UseParallelGC", "-XX:MaxRAMPercentage=50"]
        command = ["java", *heap, "-cp", install.java_classpath(), "headwater.bench.Peer"]
    else:
        python = install.python(name if name in ("paimon-rust", "ducklake") else "peers")
        command = [str(python), "-m", f"harness.peers.{name.replace('-', '_')}"]
    with scratch() as folder, closing(Peer(command, folder, ENGINES[name])) as engine:
        yield engine


@contextmanager
def start_package(name: str) -> Iterator[Package]:
    module = "package_arrow" if name == PYTHON_ARROW else "package"
    command = [str(install.package()), "-m", f"harness.peers.{module}"]
    with scratch() as folder, closing(Package(command, folder, ENGINES[name])) as engine:
        engine.indexed = SECONDARY if PACKAGES[name] == INDEXED else None
        yield engine


@contextmanager
def start(name: str) -> Iterator[Engine]:
    starter = (
        start_peer if name in PEERS else start_package if name in PACKAGES else start_headwater
    )
    with starter(name) as engine:
        yield engine
