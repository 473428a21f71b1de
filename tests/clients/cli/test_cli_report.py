"""The page of `fovea load --html` says what the JSON report of the same run does."""

import json
import re
from html import unescape
from xml.etree import ElementTree

import pytest

from tests.support.program import PHOTO, fovea


@pytest.fixture
def load(server, tmp_path_factory):
    def run(*arguments, code=0):
        path = tmp_path_factory.mktemp("page") / "report.html"
        done = fovea("load", "--server", server.endpoint, "--json", "--html", path, *arguments, code=code)
        return json.loads(done.stdout), path.read_text()

    return run


def headlines(page):
    return dict(re.findall(r"<dt>(.*?)</dt><dd[^>]*>(.*?)</dd>", page))


def tables(page):
    """Each table's rows of cells, by its title."""
    found = re.findall(r"<h2>([^<]*)</h2>\s*<table>(.*?)</table>", page, re.DOTALL)
    return {
        title: [
            [cell.strip() for cell in row.split("<td>")[1:]] for row in rows.split("<tr>") if "<td>" in row
        ]
        for title, rows in found
    }


def charts(page):
    drawings = map(ElementTree.fromstring, re.findall("<svg.*?</svg>", page, re.DOTALL))
    return {drawing.get("aria-label"): drawing for drawing in drawings}


def shown(number):
    return pytest.approx(number, rel=1e-3, abs=0.0051)


def test_the_page_has_the_figures_of_the_report(load, server):
    report, page = load(PHOTO, "--requests", 12, "--concurrency", 2)
    assert "Requests in flight: 2" in page and "Arrival rate" not in page
    assert "{{" not in page and "For example" not in page and 'class="bad"' not in page
    assert {name: float(text) for name, text in headlines(page).items()} == {
        "requests/s": shown(report["per_second"]),
        "median, ms": shown(report["latency_ms"]["p50"]),
        "p99, ms": shown(report["latency_ms"]["p99"]),
        "cold, ms": shown(report["cold_ms"]),
        **{name: report[name] for name in ("ok", "failed", "lost", "wrong")},
    }
    stages, figures, replicas = tables(page).values()
    assert {name: [float(cell) for cell in cells] for name, *cells in stages} == {
        name: [shown(times[key]) for key in ("p50", "p90", "p99", "p999", "max")]
        for name, times in {"latency": report["latency_ms"], **report["server_ms"]}.items()
    }
    keys = "items_per_second", "patches_per_second", "bytes_per_second", "shared", "retried", "tester_cores"
    assert [float(cell) for _, cell in figures] == [shown(report[key]) for key in keys]
    assert replicas == [[server.endpoint, "12"]]

    dots = charts(page)["Latency by percentile"].findall(".//circle")
    assert [float(dot[0].text.split()[1]) for dot in dots] == [
        shown(p["ms"]) for p in report["latency_curve"]
    ]
    assert all(58 <= float(dot.get("cx")) <= 500 and 26 <= float(dot.get("cy")) <= 226 for dot in dots)


def test_a_file_name_stays_text_and_missing_figures_are_dashes(load, tmp_path):
    folder = tmp_path / "<!--<" / "script>{{ok}}'\"&"  # the path holds "</script>"
    folder.mkdir(parents=True)
    (folder / "cut.jpg").write_bytes(PHOTO.read_bytes()[:1500])
    report, page = load(folder, "--requests", 3, "--rate", 500, code=1)
    assert "<!--</script>{{ok}}'\"&" in report["first_error"]
    assert unescape(re.search("For example: ([^<>\"']*)</p>", page)[1]) == report["first_error"]
    assert "<!--" not in page and "script>" not in page
    assert "Arrival rate: 500.0 requests a second" in page and "Requests in flight" not in page
    assert '<dd class="bad">3</dd>' in page
    assert headlines(page)["median, ms"] == "-"
    assert tables(page)["Failed requests, by code"] == [["bad_media", "3"]]
    assert "Ok requests, by replica" not in page


def test_a_sweep_lists_its_rates_in_order(load):
    report, page = load(PHOTO, "--sweep", 0.001, "--duration", 0.05, code=1)
    assert re.search(r"No rate that was tried kept\s+p99 within 0.001 ms", page)
    steps = sorted(report["sweep"]["steps"], key=lambda step: step["rate"])
    assert [(float(row[0]), row[-1]) for row in tables(page)["Rates tried"]] == [
        (shown(step["rate"]), step["verdict"]) for step in steps
    ]
    # On a busy machine so short a sweep may try no rate, and then has no chart.
    assert page.count('<path class="target"') == ("Latency by rate" in charts(page)) == bool(steps)
