"""One line that shows how far a long write has come, in a terminal or a notebook."""

import sys
from time import monotonic
from typing import Any

_DELAY = 1.0
_TICK = 0.2
_WIDTH = 30


class Progress:
    """Is called with what is done and the total, which is 0 if it is not known."""

    def __init__(self, unit: str = "rows") -> None:
        self._unit = unit
        self._started = monotonic()
        self._due = self._started + _DELAY
        self._drawn = 0
        self._output: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._drawn:
            self._draw("")

    def __call__(self, done: int, total: int) -> None:
        now = monotonic()
        if now < self._due or not done:
            return
        self._due = now + _TICK
        line = f"{done:,}"
        if total:
            line = f"{'█' * (_WIDTH * done // total):░<{_WIDTH}} {line}/{total:,}"
        self._draw(f"{line} {self._unit}, {now - self._started:.0f} s")

    def _draw(self, line: str) -> None:
        ipython = sys.modules.get("IPython")
        if ipython and hasattr(ipython.get_ipython(), "kernel"):
            self._output = self._output or ipython.display.display({}, raw=True, display_id=True)
            self._output.update({"text/plain": line} if line else {}, raw=True)
        elif sys.stderr and sys.stderr.isatty():
            sys.stderr.write(f"\r{line:<{self._drawn}}\r")
            sys.stderr.flush()
        self._drawn = len(line)
