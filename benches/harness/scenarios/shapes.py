"""The workload on other keys, orders, skews, widths and partitionings: does any peer win there?"""

from collections.abc import Iterator

from ..engines import PEERS
from ..report import Section
from ..settings import Settings
from ..shapes import SHAPES
from . import workload


def run(settings: Settings) -> Iterator[Section]:
    # Plain Parquet is shown but is no rival, since it cannot upsert.
    rivals = [peer for peer in PEERS if peer != "parquet"]
    for shape in settings.shapes:
        section = Section(f"Shape {shape} ({SHAPES[shape].description}), scale {settings.scale:g}")
        workload.measure(section, settings, shape, with_commits=False)
        for ours in (workload.MERGED, workload.INDEXED):
            for step in ["load", "upsert", *workload.AFTER_UPSERTS]:
                section.judge(section.get(ours, step), 1.0, section.fastest(rivals, step))
        yield section
