"""Whether the time to expire snapshots follows the files removed or the size of the table."""

from collections.abc import Iterator

from .. import steps
from ..engines import BARE, start_headwater
from ..engines.headwater import Headwater
from ..report import Section
from ..settings import Settings

_EXPIRE = "CALL expire_snapshots(table => 'many', retain_max => 1, retain_min => 1)"


def run(settings: Settings) -> Iterator[Section]:
    section = Section("Expiry")
    sizes = [settings.files // 100, settings.files]
    removals = [max(1, settings.files // 1000), settings.files // 100]
    small, large = (f"{size:,} live files" for size in sizes)
    few, many = (f"removing {removed:,}" for removed in removals)
    for name in settings.chosen(BARE):
        for size, subject in zip(sizes, (small, large), strict=True):
            with section.attempt(subject), start_headwater(name) as engine:
                engine.create(steps.MANY_FILES)
                steps.write_partitions(engine, size)
                engine.sql(_EXPIRE)
                for _ in range(settings.repeats):
                    for removed, step in zip(removals, (few, many), strict=True):
                        section.record(subject, step, _expire(engine, size, removed))
    for step in (few, many):
        section.judge(section.get(large, step), None, section.get(small, step))
    section.judge(section.get(large, many), None, section.get(large, few))
    yield section


def _expire(engine: Headwater, live: int, removed: int) -> float:
    def check_files(when: str, expected: int) -> None:
        count = sum(1 for _ in engine.folder.rglob("*.parquet"))
        steps.check(f"the number of data files {when}", [[str(count)]], [[str(expected)]])

    steps.write_partitions(engine, removed, verb="OVERWRITE")
    check_files("before expiry", live + removed)
    seconds = engine.sql(_EXPIRE).seconds
    check_files("after expiry", live)
    steps.check("the count", engine.sql("SELECT count(*) FROM many").rows, [[str(live)]])
    return seconds
