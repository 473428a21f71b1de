"""Measured rows, their targets, and the JSON file that holds them."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Target:
    required: float
    aim: float | None = None
    at_most: bool = False
    absolute: bool = False  # bounds our own figure, not the ratio

    def verdict(self, figure: float) -> str:
        def reaches(bound: float) -> bool:
            return figure <= bound if self.at_most else figure >= bound

        if self.aim is not None and reaches(self.aim):
            return "aim met"
        return "met" if reaches(self.required) else "MISSED"


@dataclass
class Row:
    name: str
    unit: str = ""
    ours: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    ratio: float | None = None
    target: Target | None = None
    note: str = ""
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        figure = self.ours if self.target.absolute else self.ratio
        return "not measured" if figure is None else self.target.verdict(figure)


def quotient(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def race(
    name: str, unit: str, ours: float | None, peers: dict[str, float], target: Target | None = None
) -> Row:
    """A row of times, whose ratio is our speed-up over the fastest peer."""
    return Row(name, unit, ours, peers, quotient(min(peers.values(), default=None), ours), target)


def geometric_mean(values: Sequence[float | None]) -> float | None:
    """None unless every value is there: a mean of some would pass for the mean of all."""
    present = [value for value in values if value is not None]
    return statistics.geometric_mean(present) if present and len(present) == len(values) else None


@dataclass
class Results:
    machine: dict[str, str]
    sections: dict[str, list[Row]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)

    def save(self, path: Path) -> None:
        content = asdict(self)
        content["sections"] = {
            name: [asdict(row) | {"verdict": row.verdict} for row in rows]
            for name, rows in self.sections.items()
        }
        partial = path.with_name(path.name + ".partial")
        partial.write_text(json.dumps(content, indent=1) + "\n")
        partial.replace(path)

    @staticmethod
    def load(path: Path) -> "Results":
        content = json.loads(path.read_text())
        for rows in content["sections"].values():
            for index, row in enumerate(rows):
                del row["verdict"]
                rows[index] = Row(**row | {"target": row["target"] and Target(**row["target"])})
        return Results(**content)
