"""Whether opening a table and committing to it slow down after many commits, or with many files."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from statistics import mean, median

from .. import steps
from ..data import Lookup
from ..engines import BARE, OURS, start_headwater
from ..engines.headwater import Headwater
from ..report import Section
from ..settings import Settings

_FEW = 10


def run(settings: Settings) -> Iterator[Section]:
    yield _commits(settings)
    yield _files(settings)


def _open_and_read(warehouse: Path, table: str, case: Lookup) -> float:
    """The median time of a new process's first read. Starting up would only dilute the ratio."""
    times = []
    for _ in range(9):
        with closing(Headwater(warehouse, {})) as engine:
            engine.sql("SELECT 1")
            times.append(steps.lookups(engine, table, [case]))
    return median(times)


def _commits(settings: Settings) -> Section:
    section = Section(f"{settings.commits:,} commits against {_FEW}")
    early, late = f"open and read, {_FEW} commits", f"open and read, {settings.commits:,} commits"
    for name in settings.chosen(*OURS):
        with section.attempt(name), start_headwater(name) as engine:
            engine.create(steps.SMALL)
            times = []
            for number in range(1, settings.commits + 1):
                times.append(engine.insert("small", steps.small_row(number)).seconds)
                if number in (_FEW, settings.commits):
                    seconds = _open_and_read(engine.folder, "small", steps.small_lookup(1))
                    section.record(name, early if number == _FEW else late, seconds)
            # One commit is noise, and may or may not compact, so its neighbours stand with it.
            section.record(name, "tenth commit", median(times[_FEW - 6 : _FEW + 5]))
            section.record(name, "last commit", median(times[-11:]))
            section.record(name, "mean commit", mean(times))
            section.record(name, "slowest commit", max(times))
            count = engine.sql("SELECT count(*) FROM small")
            steps.check("the count", count.rows, [[str(settings.commits)]])
        section.judge(section.get(name, late), 3, section.get(name, early))
        section.judge(section.get(name, "last commit"), 2, section.get(name, "tenth commit"))
    return section


def _files(settings: Settings) -> Section:
    section = Section(f"{settings.files:,} files against {_FEW}")
    for name in settings.chosen(BARE):
        with section.attempt(name):
            for files in (_FEW, settings.files):
                read, commit = _with_files(name, files)
                section.record(name, f"open and read, {files:,} files", read)
                section.record(name, f"commit, {files:,} files", commit)
        for step, limit in [("open and read", 3), ("commit", 2)]:
            many = section.get(name, f"{step}, {settings.files:,} files")
            section.judge(many, limit, section.get(name, f"{step}, {_FEW} files"))
    return section


def _with_files(name: str, files: int) -> tuple[float, float]:
    with start_headwater(name) as engine:
        engine.create(steps.MANY_FILES)
        steps.write_partitions(engine, files)
        count = engine.sql("SELECT count(*) FROM many$files")
        steps.check("the number of files", count.rows, [[str(files)]])
        key = files // 2
        case = Lookup({"part": key, "id": key}, [[str(key), str(key), "x"]])
        read = _open_and_read(engine.folder, "many", case)
        parts = range(0, files, files // _FEW)
        return read, median(engine.insert("many", [part, -1, "y"]).seconds for part in parts)
