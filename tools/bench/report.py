"""Puts a run's tables into the performance page, and draws its chart.

python -m tools.bench.report RESULTS.json [MORE.json...]

Each section replaces the text between <!-- bench:NAME --> and <!-- /bench --> in the page, or is appended if
the page has no such marks. The rest of the page is left alone. A later file's sections win.
"""

import argparse
import re
from dataclasses import replace
from pathlib import Path

from tools.bench.chart import chart
from tools.bench.context import ROOT
from tools.bench.results import Results, Row
from tools.bench.sections import SECTIONS
from tools.bench.table import table


def _with_share_of_peak(row: Row, peak: float | None) -> Row:
    if not peak or "tflops" not in row.details:
        return row
    return replace(row, note=f"{row.note}, {row.details['tflops'] / peak:.0%} of peak")


def _caption(name: str, machine: dict[str, str]) -> str:
    hardware = [machine[key] for key in (["cpu"] if name == "cpu" else ["gpu", "cpu"]) if key in machine]
    software = [f"{key} {machine[key]}" for key in ("torch", "transformers", "settings") if key in machine]
    if name == "cpu" and "onnxruntime" in machine:
        software.append(f"onnxruntime {machine['onnxruntime']}")
    return f"`./run bench {name}` on {'; '.join(hardware + software)}."


def update_page(page: str, results: Results) -> str:
    peak = next(
        (row.details["peak"] for row in results.sections.get("patch", []) if "peak" in row.details), None
    )
    for name, rows in results.sections.items():
        body = table([_with_share_of_peak(row, peak) for row in rows])
        block = f"<!-- bench:{name} -->\n\n{body}\n\n{_caption(name, results.machine)}\n\n<!-- /bench -->"
        if found := re.search(rf"<!-- bench:{name} -->.*?<!-- /bench -->", page, re.DOTALL):
            page = page[: found.start()] + block + page[found.end() :]
        else:
            page += f"\n## {SECTIONS[name].title}\n\n{block}\n"
    return page


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("results", type=Path, nargs="+")
    parser.add_argument(
        "--page", type=Path, default=ROOT / "docs" / "performance.md", help="the chart goes beside it"
    )
    args = parser.parse_args()
    page = args.page.read_text() if args.page.exists() else "# Performance\n"
    for path in args.results:
        results = Results.load(path)
        page = update_page(page, results)
        rows = [row for name in ("towers", "encoders") for row in results.sections.get(name, []) if row.peers]
        if rows and "towers" in results.sections:
            args.page.with_suffix(".svg").write_text(
                chart(rows, results.machine.get("gpu", results.machine["cpu"]))
            )
    args.page.write_text(page)


if __name__ == "__main__":
    main()
