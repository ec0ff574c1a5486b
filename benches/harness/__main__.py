"""The benchmark's command line."""

import argparse
import json
import os
import platform
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path

from . import against, chart, turns
from .engines import ENGINES
from .report import Section, read_results
from .scenarios import SCENARIOS
from .settings import Settings
from .shapes import SHAPES


def _names(known: Iterable[str]) -> Callable[[str], list[str]]:
    choices = list(known)

    def parse(text: str) -> list[str]:
        names = choices if text == "all" else text.split(",")
        if unknown := [name for name in names if name not in choices]:
            raise argparse.ArgumentTypeError(f"{unknown[0]} is not one of {', '.join(choices)}")
        return names

    return parse


def _at_least(least: float, kind: Callable[[str], float] = int) -> Callable[[str], float]:
    def number(text: str) -> float:
        if kind(text) < least:
            raise argparse.ArgumentTypeError(f"must be at least {least}")
        return kind(text)

    return number


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="benches/run",
        description="Times headwater beside its peers. Lists are comma-separated, or `all`.",
    )

    def flag(name: str, kind: Callable[[str], object], default: str, text: str) -> None:
        parser.add_argument(name, type=kind, default=default, help=f"{text} (default: {default})")

    other_shapes = [shape for shape in SHAPES if shape != "orders"]
    flag("--scenarios", _names(SCENARIOS), "workload", ", ".join(SCENARIOS))
    flag("--engines", _names(ENGINES), "all", ", ".join(ENGINES))
    flag("--shapes", _names(other_shapes), "all", f"for `shapes`: {', '.join(other_shapes)}")
    flag("--scale", _at_least(0.01, float), "1", "the TPC-H scale factor")
    flag("--repeats", _at_least(1), "2", "runs of each engine, of which the best time counts")
    flag("--upserts", _at_least(1), "20", "upserts, each of a hundredth of the keys")
    flag("--lookups", _at_least(1), "50", "lookups of each kind")
    flag("--commits", _at_least(30), "10000", "the long history in `history`")
    flag("--files", _at_least(100), "100000", "the large table in `history` and `expiry`")
    flag("--minutes", _at_least(1), "60", "the length of `soak`")
    parser.add_argument("--against", type=Path, metavar="SHELL", help="compare with another build")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the results")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="draw the workload as SVG")
    parser.add_argument("--show", type=Path, metavar="FILE", help="use saved results; run nothing")
    return parser.parse_args()


def _hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    models = (line.split(":")[1].strip() for line in lines if line.startswith("model name"))
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    model = next(models, platform.machine())
    return f"{os.cpu_count()} cores of {model}, {memory:.0f} GiB, {platform.system()}"


def _measure(arguments: argparse.Namespace) -> list[Section]:
    settings = Settings(**{name: getattr(arguments, name) for name in Settings.__annotations__})
    context = {"hardware": _hardware(), "settings": asdict(settings)}
    print(context["hardware"], end="\n\n", flush=True)
    turns.wait()
    measured: Iterable[Section]
    if arguments.against and not turns.is_paired():
        measured = against.compare(arguments.against, settings)
    else:
        measured = (each for name in arguments.scenarios for each in SCENARIOS[name](settings))
    sections = []
    for section in measured:
        sections.append(section)
        print(section.render(), flush=True)
        # Saved as it goes, so that a long run that is interrupted keeps what it measured.
        if arguments.json:
            results = {**context, "sections": [asdict(each) for each in sections]}
            arguments.json.write_text(json.dumps(results, indent=1) + "\n")
    return sections


def _show(file: Path) -> list[Section]:
    hardware, sections = read_results(file)
    print(hardware, end="\n\n")
    for section in sections:
        print(section.render())
    return sections


def main() -> None:
    arguments = _arguments()
    sections = _show(arguments.show) if arguments.show else _measure(arguments)
    verdicts = [target.verdict for section in sections for target in section.targets]
    failures = sum(len(section.failures) for section in sections)
    print(f"{verdicts.count('met')} met, {verdicts.count('MISSED')} missed, {failures} failed.")
    if arguments.chart:
        workload = next((s for s in sections if s.title.startswith("Workload")), None)
        if workload is None:
            sys.exit("--chart draws the `workload` scenario, which these results lack")
        arguments.chart.write_text(chart.draw(workload))
    sys.exit(1 if failures else 0)


if __name__ == "__main__":
    main()
