"""Measured rows, their targets, and the JSON file that holds them."""

import json
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

OURS = "fovea"  # the column of our own figure, with the default settings


class Skip(Exception):
    """A section, or one of its columns, cannot be measured here, for this reason."""


@dataclass(frozen=True)
class Target:
    """The least that a row's ratio must be, or with `ceiling`, the most that our own figure may be."""

    required: float
    aim: float | None = None
    ceiling: bool = False

    def verdict(self, figure: float) -> str:
        def reaches(bound: float) -> bool:
            return figure <= bound if self.ceiling else figure >= bound

        if self.aim is not None and reaches(self.aim):
            return "aim met"
        return "met" if reaches(self.required) else "MISSED"


def costs_at_most(required: float, aim: float | None = None) -> Target:
    """A target given as our time or size over the other's, which is the inverse of a row's ratio."""
    return Target(1 / required, aim and 1 / aim)


@dataclass
class Row:
    name: str
    unit: str = ""
    ours: float | None = None
    peers: dict[str, float] = field(default_factory=dict)
    ratio: float | None = None  # how many times faster or smaller ours is, so higher is always better
    against: str = ""  # what the ratio compares ours with
    target: Target | None = None
    note: str = ""
    details: dict[str, Any] = field(default_factory=dict)

    @property
    def verdict(self) -> str:
        if self.target is None:
            return ""
        figure = self.ours if self.target.ceiling else self.ratio
        return "not measured" if figure is None else self.target.verdict(figure)


def quotient(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def race(
    name: str, unit: str, ours: float | None, peers: dict[str, float], target: Target | None = None
) -> Row:
    """A row of times or sizes, which compares ours with the smallest of the peers'."""
    best = min(peers, key=peers.__getitem__, default="")
    return Row(name, unit, ours, peers, quotient(peers.get(best), ours), best, target)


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
    partial: list[str] = field(default_factory=list)  # the sections of which only some rows were asked for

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
