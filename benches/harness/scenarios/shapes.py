"""The workload on other keys, orders, skews, widths and partitionings: does any peer win there?"""

from collections.abc import Iterator

from ..engines import BARE, RIVALS
from ..report import Section
from ..settings import Settings
from ..shapes import SHAPES
from . import workload


def run(settings: Settings) -> Iterator[Section]:
    scan, key, secondary = workload.AFTER_UPSERTS
    for shape in settings.shapes:
        section = Section(f"Shape {shape} ({SHAPES[shape].description}), scale {settings.scale:g}")
        workload.measure(section, settings, shape, with_commits=False)
        limits = {"load": 1.5, "upsert": 1.0, "upsert until idle": None, scan: 1.0, key: None}
        rivals = RIVALS
        if SHAPES[shape].partition:
            limits |= {"load": 1.0, key: 1.0, secondary: 1.0}
            # Lance has no partitions.
            rivals = [peer for peer in RIVALS if peer != "lance"]
        for step, limit in limits.items():
            section.judge(section.get(BARE, step), limit, section.fastest(rivals, step))
        yield section
