"""Starts headwater's workers on loopback, for a shell to send its queries to."""

import os
import secrets
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def worker(warehouse: Path) -> Iterator[str]:
    """The URL of a new worker."""
    warehouse.mkdir(exist_ok=True)
    # The shells that are started after it inherit this.
    os.environ.setdefault("HEADWATER_WORKER_TOKEN", secrets.token_hex())
    command = [os.environ["HEADWATER"], "--warehouse", str(warehouse), "worker"]
    with subprocess.Popen(
        [*command, "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdout
        try:
            yield process.stdout.readline().split()[-1]
        finally:
            process.kill()
