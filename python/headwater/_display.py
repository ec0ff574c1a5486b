"""The first rows of a result as a table: in text for a terminal, and in HTML for a notebook."""

from collections.abc import Sequence
from unicodedata import combining, east_asian_width

from ._native import Answer
from ._types import NUMBER

_ROWS = 20
_CELL_LENGTH = 60


def as_text(answer: Answer) -> str:
    if not answer.columns():
        return "OK"
    names, types, rows = _cells(answer)
    widths = [max(map(_width, column)) for column in zip(names, types, *rows, strict=True)]

    def line(cells: Sequence[str]) -> str:
        padded = []
        for cell, width, kind in zip(cells, widths, types, strict=True):
            gap = " " * (width - _width(cell))
            padded.append(gap + cell if kind == NUMBER else cell + gap)
        return f"| {' | '.join(padded)} |"

    rule = "+" + "+".join("-" * (width + 2) for width in widths) + "+"
    body = [*map(line, rows), rule] if rows else []
    return "\n".join([rule, line(names), line(types), rule, *body, _count(answer)])


def as_html(answer: Answer) -> str | None:
    from html import escape

    if not answer.columns():
        return None
    names, types, rows = _cells(answer)

    def row(tag: str, cells: Sequence[str]) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"

    head = row("th", names) + row("td", types)
    body = "".join(row("td", cells) for cells in rows)
    # The classes keep a notebook from typesetting what stands between two dollar signs.
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><table><thead>{head}</thead>'
        f"<tbody>{body}</tbody></table><small>{_count(answer)}</small></div>"
    )


def _cells(answer: Answer) -> tuple[list[str], list[str], list[list[str]]]:
    names = [_shown(name) for name, *_ in answer.columns()]
    types = [kind for _, kind, *_ in answer.columns()]
    return names, types, [list(map(_shown, row)) for row in answer.text(_ROWS)]


def _shown(text: str | None) -> str:
    """Short, and with nothing that a terminal would act on."""
    if text is None:
        return "NULL"
    short = text if len(text) <= _CELL_LENGTH else text[: _CELL_LENGTH - 1] + "…"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in short)


def _width(text: str) -> int:
    return sum(1 + (east_asian_width(char) in "WF") for char in text if not combining(char))


def _count(answer: Answer) -> str:
    count = len(answer)
    text = f"{'' if answer.is_whole else 'at least '}{count:,} row{'' if count == 1 else 's'}"
    return f"{text}, {_ROWS} shown" if count > _ROWS else text
