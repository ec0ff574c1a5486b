"""What one run measures, as chosen on the command line."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    engines: list[str]
    shapes: list[str]
    scale: float
    repeats: int
    upserts: int
    lookups: int
    commits: int
    files: int
    minutes: int

    def chosen(self, *engines: str) -> list[str]:
        """Those of a scenario's engines that this run includes."""
        return [engine for engine in engines if engine in self.engines]
