"""Draws the workload's main times as an SVG: one panel of bars for each step."""

from html import escape

from .report import UNITS, Section

_STEPS = [
    "load",
    "upsert",
    "commit",
    "scan after upserts",
    "key after upserts",
    "secondary after upserts",
]
_COLUMNS = 3
_LABEL, _BAR, _VALUE, _ROW = 125, 120, 65, 18
_PANEL = _LABEL + _BAR + _VALUE


def draw(section: Section) -> str:
    panel_height = _ROW * (len(section.figures) + 2)
    width = _PANEL * _COLUMNS
    height = 2 * _ROW + panel_height * len(_STEPS) // _COLUMNS
    caption = escape(f"{section.title}. Milliseconds; shorter is better.")
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}"'
        ' font-family="sans-serif" font-size="12" fill="#24292f">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="10" y="{_ROW}">{caption}</text>',
    ]
    for index, step in enumerate(_STEPS):
        row, column = divmod(index, _COLUMNS)
        origin = f"{column * _PANEL} {2 * _ROW + row * panel_height}"
        parts += [f'<g transform="translate({origin})">', *_panel(section, step), "</g>"]
    return "\n".join([*parts, "</svg>\n"])


def _panel(section: Section, step: str) -> list[str]:
    times = {name: f[step] / UNITS["ms"] for name, f in section.figures.items() if step in f}
    parts = [f'<text x="10" y="12" font-weight="bold">{step}</text>']
    for row, (name, time) in enumerate(sorted(times.items(), key=lambda item: item[1]), start=1):
        y = row * _ROW
        length = max(1, _BAR * time / max(times.values()))
        colour = "#0969da" if name.startswith("headwater") else "#afb8c1"
        value = f"{time:,.0f}" if time >= 10 else f"{time:.2g}"
        parts += [
            f'<text x="{_LABEL - 5}" y="{y + 11}" text-anchor="end">{escape(name)}</text>',
            f'<rect x="{_LABEL}" y="{y}" width="{length:.1f}" height="13" fill="{colour}"/>',
            f'<text x="{_LABEL + length + 4:.1f}" y="{y + 11}">{value}</text>',
        ]
    return parts
