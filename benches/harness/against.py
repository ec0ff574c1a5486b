"""Times this build against another, which separate runs are too noisy to tell apart."""

import os
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import geometric_mean, median_high, median_low

from . import install, turns
from .report import Section, Target, read_results
from .settings import Settings

LIMIT = 1.1


def compare(other: Path, settings: Settings) -> list[Section]:
    """Each time of this build over the other's, as the median of all rounds."""
    engines = [name for name in settings.engines if name.startswith("headwater")]
    builds = [install.headwater(), other.resolve()]
    pairs: dict[str, list[tuple[Section, Section]]] = defaultdict(list)
    for _ in range(settings.repeats):
        # Going second can cost a quarter, so each build goes first as often.
        for these, those in _in_turns(builds, engines), _in_turns(builds[::-1], engines)[::-1]:
            for ours, theirs in zip(these, those, strict=True):
                pairs[ours.title].append((ours, theirs))
    return [_ratios(title, rounds, other) for title, rounds in pairs.items()]


def _ratios(title: str, rounds: list[tuple[Section, Section]], other: Path) -> Section:
    section, ratios = Section(title), defaultdict(list)
    for ours, theirs in rounds:
        section.failures |= ours.failures
        section.failures |= {f"{who} of {other}": why for who, why in theirs.failures.items()}
        for subject, figures in ours.figures.items():
            for measure, value in figures.items():
                if ours.units[measure] != "MiB" and (base := theirs.get(subject, measure)):
                    ratios[base.label].append(value / base.value)
    section.targets = [
        Target(name, other.name, median_ratio(each), LIMIT) for name, each in ratios.items()
    ]
    return section


def median_ratio(ratios: list[float]) -> float:
    """A stall that hits each build once gives 6 and 1/6, whose middle is 1 and not 3."""
    return geometric_mean([median_low(ratios), median_high(ratios)])


def _in_turns(builds: list[Path], engines: list[str]) -> tuple[list[Section], ...]:
    """One run with this command's flags on each of two builds."""
    to_first, to_second = os.pipe(), os.pipe()
    ends = [(to_first[0], to_second[1]), (to_second[0], to_first[1])]
    os.write(to_first[1], b".")
    command = [sys.executable, "-m", "harness", *sys.argv[1:]]
    command += ["--repeats", "1", "--engines", ",".join(engines), "--json"]
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, "first.json"), Path(folder, "second.json")]
        runs = [
            subprocess.Popen(
                [*command, str(file)],
                env=os.environ | {"HEADWATER": str(build), turns.VARIABLE: f"{own[0]} {own[1]}"},
                pass_fds=own,
                stdout=subprocess.DEVNULL,
            )
            for build, own, file in zip(builds, ends, files, strict=True)
        ]
        for descriptor in to_first + to_second:
            os.close(descriptor)
        for run in runs:
            run.wait()
        return tuple(read_results(file)[1] for file in files)
