"""Drives the `headwater` shell over a pipe. An error ends it, so the next statement starts it."""

import csv
import json
import os
import re
import select
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from .base import StatementError

_END = re.compile(rb"\d+ row\(s\) fetched\. *\nElapsed [\d.]+ seconds\.\n\n\Z")
_ERROR = re.compile(r"(?m)^Error: (?:standard input, line \d+: )?")
# Fractions stay text, since a decimal has more digits than a float.
_DECODER = json.JSONDecoder(parse_float=str)


class CrashError(Exception):
    """The shell has panicked, died or hung."""


class Shell:
    def __init__(
        self,
        folder: Path,
        preamble: Sequence[str] = (),
        timeout: float = 60,
        form: str = "nd-json",
        workers: Sequence[str] = (),
    ) -> None:
        self._command = [
            os.environ["HEADWATER"],
            *("--warehouse", str(folder / "warehouse")),
            *("--realtime-dir", str(folder / "realtime")),
            *("--format", form),
            *(("--workers", ",".join(workers)) if workers else ()),
        ]
        self._errors = folder / "errors"
        self._preamble, self._timeout = preamble, timeout
        self._process: subprocess.Popen[bytes] | None = None

    def run(self, statement: str) -> list[dict[str, Any]]:
        """The rows, without their NULLs."""
        return _DECODER.decode(f"[{','.join(filter(None, self.lines(statement)))}]")

    def cells(self, statement: str) -> list[list[str]]:
        """The rows of a shell that prints CSV, where a row of one NULL is an empty line."""
        return [row or [""] for row in csv.reader(self.lines(statement)[1:])]

    def lines(self, statement: str) -> list[str]:
        if self._process is None:
            with self._errors.open("wb") as errors:
                self._process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=errors,
                    env=os.environ | {"RUST_BACKTRACE": "0"},
                )
            for setting in self._preamble:
                self.lines(setting)
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(statement.encode() + b";\n")
            self._process.stdin.flush()
        return self._receive(self._process).decode().split("\n")[:-4]

    def stop(self) -> int:
        """Ends the process, if there is one, and returns its status."""
        process, self._process = self._process, None
        if process is None:
            return 0
        try:
            process.communicate(timeout=10)
        except subprocess.TimeoutExpired:
            process.kill()
            process.communicate()
        return process.returncode

    def _receive(self, process: "subprocess.Popen[bytes]") -> bytearray:
        assert process.stdout
        output, pipe = bytearray(), process.stdout.fileno()
        deadline = time.monotonic() + self._timeout
        while not _END.search(output[-80:]):
            if not select.select([pipe], [], [], max(0, deadline - time.monotonic()))[0]:
                process.kill()
                self.stop()
                raise CrashError(f"no answer in {self._timeout:g} seconds")
            if not (chunk := os.read(pipe, 1 << 16)):
                status = self.stop()
                message = self._errors.read_text(errors="replace").strip()
                if status != 1 or "panicked" in message:
                    raise CrashError(f"exit status {status}: {message}")
                raise StatementError(_ERROR.split(message, maxsplit=1)[-1])
            output += chunk
        return output
