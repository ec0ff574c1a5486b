"""The engines by name, and how to start one on an empty folder."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .. import install
from .base import Engine
from .headwater import Headwater
from .peer import Peer

MERGED = {"bucket": "2"}
VECTORS = MERGED | {"deletion-vectors.enabled": "true"}
INDEXED = VECTORS | {"pk-btree.index.columns": "o_custkey"}
REALTIME = MERGED | {"realtime.enabled": "true"}

# Each engine, with the Paimon options of its key tables.
ENGINES: dict[str, dict[str, str]] = {
    "headwater-merged": MERGED,
    "headwater-vectors": VECTORS,
    "headwater-indexed": INDEXED,
    "headwater-realtime": REALTIME,
    "parquet": {},
    "paimon-rust": MERGED,
    "delta": {},
    "lance": {},
    "java-merged": MERGED,
    "java-indexed": INDEXED,
}
OURS = ["headwater-merged", "headwater-vectors", "headwater-indexed"]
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
        yield engine


@contextmanager
def start_peer(name: str) -> Iterator[Peer]:
    if name.startswith("java"):
        heap = ["-XX:+UseParallelGC", "-XX:MaxRAMPercentage=50"]
        command = ["java", *heap, "-cp", install.java_classpath(), "headwater.bench.Peer"]
    else:
        python = install.python("paimon-rust" if name == "paimon-rust" else "peers")
        command = [str(python), "-m", f"harness.peers.{name.replace('-', '_')}"]
    with scratch() as folder, closing(Peer(command, folder, ENGINES[name])) as engine:
        yield engine


@contextmanager
def start(name: str) -> Iterator[Engine]:
    with start_peer(name) if name in PEERS else start_headwater(name) as engine:
        yield engine
