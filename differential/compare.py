"""Says whether two answers are the same."""

import math
from collections import Counter
from collections.abc import Sequence

from .model.types import Type
from .model.values import Row, Value


def same_rows(
    left: Sequence[Row], right: Sequence[Row], types: Sequence[Type], ordered: Sequence[int] = ()
) -> bool:
    """As multisets, and with the same sequence of values in the `ordered` columns."""
    if left == right:
        return True
    if len(left) != len(right):
        return False
    if any(a[at] != b[at] for at in ordered for a, b in zip(left, right, strict=True)):
        return False
    return is_among(left, right, types)


def is_among(some: Sequence[Row], others: Sequence[Row], types: Sequence[Type]) -> bool:
    """Whether each of `some` has a row of its own among `others`."""
    ours, theirs = Counter(some), Counter(others)
    if ours <= theirs:
        return True
    loose = [at for at, of in enumerate(types) if of.kind == "inexact"]
    return bool(loose) and _pair_off(ours - theirs, theirs - ours, loose)


def _pair_off(ours: Counter[Row], theirs: Counter[Row], loose: Sequence[int]) -> bool:
    """Whether each row has a partner that is close in the `loose` columns and equal elsewhere."""

    def exact(row: Row) -> Row:
        return tuple(value for at, value in enumerate(row) if at not in loose)

    waiting: dict[Row, Counter[Row]] = {}
    for row, count in theirs.items():
        waiting.setdefault(exact(row), Counter())[row] = count
    for row in ours.elements():
        others = waiting.get(exact(row), Counter())
        partner = next((o for o in others if all(_close(row[at], o[at]) for at in loose)), None)
        if partner is None:
            return False
        others[partner] -= 1
        if not others[partner]:
            del others[partner]
    return True


def _close(left: Value, right: Value) -> bool:
    if isinstance(left, float) and isinstance(right, float):
        return math.isclose(left, right, rel_tol=1e-9, abs_tol=1e-9)
    return left == right
