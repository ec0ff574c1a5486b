"""Lets two runs of the benchmark take turns, so that both meet the same state of the machine."""

import os
from contextlib import suppress

# The descriptors of a pipe from the other run and of one to it. Unset in a run by itself.
VARIABLE = "BENCH_TURNS"
_PIPES = [int(descriptor) for descriptor in os.environ.get(VARIABLE, "").split()]


def is_paired() -> bool:
    return bool(_PIPES)


def wait() -> None:
    """Returns when the other run has given way, or has ended."""
    if _PIPES:
        os.read(_PIPES[0], 1)


def give_way() -> None:
    """Lets the other run do its next timed step, before this one does its own."""
    if _PIPES:
        with suppress(BrokenPipeError):
            os.write(_PIPES[1], b".")
        wait()
