"""Puts a run's figures into the performance page, and draws its chart.

python -m tools.bench.report RESULTS.json [MORE.json...]

The published figures are kept in a JSON file beside the page, a section at a time, and a later run's sections
replace an earlier one's. A run with --row replaces only those rows, and must come from the same hardware and
software as the section's other rows.

Each section's table goes between <!-- bench:NAME --> and <!-- /bench --> in the page, or at its end if there
are no such marks. The rest of the page is left alone. Targets are not published.
"""

import argparse
import json
import re
from pathlib import Path
from typing import Any

from tests.support.program import ROOT
from tools.bench.chart import chart
from tools.bench.results import Results, Row
from tools.bench.sections import SECTIONS
from tools.bench.table import table

PUBLISHED_FIELDS = ("name", "unit", "ours", "peers", "ratio", "against", "note")
Figures = dict[str, dict[str, Any]]  # for each section, its "hardware", "software" and "rows"


def _published(row: Row, peak_tflops: float | None) -> dict[str, Any]:
    fields = {name: getattr(row, name) for name in PUBLISHED_FIELDS if getattr(row, name)}
    if peak_tflops and "tflops" in row.details:
        fields["note"] += f", {row.details['tflops'] / peak_tflops:.0%} of peak"
    return fields


def figures_of(results: Results) -> Figures:
    machine = results.machine
    peaks = (row.details["peak"] for row in results.sections.get("patch", []) if "peak" in row.details)
    peak = next(peaks, None)
    figures: Figures = {}
    for name, rows in results.sections.items():
        hardware = ["cpu"] if name in ("cpu", "api") else ["gpu", "cpu"]
        software = ["torch", "transformers", "settings"] + (
            ["onnxruntime", "openvino"] if name == "cpu" else []
        )
        if name == "api":  # Infinity has packages of its own
            software = ["settings"]
        figures[name] = {
            "hardware": [machine[key] for key in hardware if key in machine],
            "software": [f"{key} {machine[key]}" for key in software if key in machine],
            "rows": [_published(row, peak) for row in rows],
        }
        if SECTIONS[name].holds_server:
            figures[name]["hardware"][-1] += f", with the server {machine['server']}"
    return figures


def _with_rows(name: str, published: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """One caption stands for the whole table, so it must be true of every row."""
    rows = {row["name"]: row for row in published["rows"] + later["rows"]}
    before, after = ("; ".join(section["hardware"] + section["software"]) for section in (published, later))
    if before != after and len(rows) > len(later["rows"]):
        raise SystemExit(f"the other rows of {name} are from {before}, and these from {after}: measure all")
    return later | {"rows": list(rows.values())}


def _rows(figures: Figures, name: str) -> list[Row]:
    return [Row(**fields) for fields in figures.get(name, {}).get("rows", [])]


def _with_tables(page: str, figures: Figures) -> str:
    for name, section in figures.items():
        caption = f"`./run bench {name}` on {'; '.join(section['hardware'] + section['software'])}."
        block = f"<!-- bench:{name} -->\n\n{table(_rows(figures, name))}\n\n{caption}\n\n<!-- /bench -->"
        if found := re.search(rf"<!-- bench:{name} -->.*?<!-- /bench -->", page, re.DOTALL):
            page = page[: found.start()] + block + page[found.end() :]
        else:
            page += f"\n## {SECTIONS[name].title}\n\n{block}\n"
    return page


def publish(page: Path, runs: list[Results]) -> None:
    """With no runs, rewrites the tables and the chart from the figures that are already published."""
    store = page.with_suffix(".json")
    figures: Figures = json.loads(store.read_text()) if store.exists() else {}
    for results in runs:
        for name, section in figures_of(results).items():
            some_rows = name in results.partial and name in figures
            figures[name] = _with_rows(name, figures[name], section) if some_rows else section
    store.write_text(json.dumps(figures, indent=1, ensure_ascii=False) + "\n")
    page.write_text(_with_tables(page.read_text() if page.exists() else "# Performance\n", figures))

    raced = [row for name in ("towers", "encoders") for row in _rows(figures, name) if row.peers]
    if raced and "towers" in figures:
        page.with_suffix(".svg").write_text(chart(raced, figures["towers"]["hardware"][0]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path, nargs="*")
    parser.add_argument(
        "--page", type=Path, default=ROOT / "docs" / "performance.md", help="the chart goes beside it"
    )
    args = parser.parse_args()
    publish(args.page, [Results.load(path) for path in args.results])


if __name__ == "__main__":
    main()
