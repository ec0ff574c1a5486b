"""A child process that is spoken to a line at a time."""

import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from ..report import RunError


def peak_memory(pid: int) -> int | None:
    """The most that a live process has had resident, in bytes, where the system tells.

    `getrusage` would not do: a child's figure there starts at that of its parent.
    """
    with suppress(OSError):
        for line in Path(f"/proc/{pid}/status").read_text().splitlines():
            if line.startswith("VmHWM:"):
                return int(line.split()[1]) * 1024
    return None


class Process:
    def __init__(self, command: Sequence[str | Path]) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 (lives until `close`)
        self._child = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors
        )
        assert self._child.stdin
        assert self._child.stdout
        self._input, self._output = self._child.stdin, self._child.stdout
        self.pid = self._child.pid

    def send(self, line: str) -> None:
        # A child that has ended is reported by `receive`, with its last words.
        with suppress(BrokenPipeError):
            self._input.write(line.encode() + b"\n")
            self._input.flush()

    def receive(self) -> str:
        if line := self._output.readline():
            return line.decode()
        status = self._child.wait()
        self._errors.seek(0)
        last_words = self._errors.read().decode(errors="replace").strip()[-2000:]
        raise RunError(f"exit status {status}: {last_words}")

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self._input.close()
        try:
            self._child.wait(timeout=30)
        except subprocess.TimeoutExpired:
            self._child.kill()
            self._child.wait()
        self._output.close()
        self._errors.close()
