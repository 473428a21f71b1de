"""The performance page, and the part of the benchmark that writes it. Nothing here is timed."""

import re
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.support.program import ROOT
from tools.bench import report
from tools.bench.results import Results, Row, Target, costs_at_most, race
from tools.bench.sections import SECTIONS
from tools.bench.table import comparison, table
from tools.bench.workloads import HEAD_SIZES, HEADS, TINY, block_weights

PAGE = ROOT / "docs" / "performance.md"


@pytest.fixture
def page(tmp_path):
    """A copy of the page and its figures, without its chart."""
    shutil.copy(PAGE.with_suffix(".json"), tmp_path)
    return shutil.copyfile(PAGE, tmp_path / PAGE.name)


def test_the_page_is_what_the_generator_writes(page):
    page.write_text(
        re.sub(r"(<!-- bench:\w+ -->).*?(<!-- /bench)", r"\1\2", page.read_text(), flags=re.DOTALL)
    )
    report.publish(page, [])
    for suffix in ".md", ".json", ".svg":
        assert page.with_suffix(suffix).read_text() == PAGE.with_suffix(suffix).read_text()


def test_the_readmes_figures_are_on_the_page():
    speed = (ROOT / "README.md").read_text().partition("## Speed")[2].partition("\n## ")[0]
    cells = " ".join(" ".join(line.split("|")[2:]) for line in speed.splitlines() if line.startswith("|"))
    figures = re.findall(r"[\d.]+ × faster than \w+|\d(?:[\d.]|,\d)*", cells)
    assert figures
    assert [figure for figure in figures if f"| {figure} " not in re.sub(" +", " ", PAGE.read_text())] == []


def test_a_run_replaces_its_own_sections_and_publishes_no_target(page, tmp_path):
    row = race("a workload", "ms", 2, {"stock": 9, "tuned": 3}, Target(1.6, 2))
    assert re.search(r"≥ 1.6 × \| +≥ 2 × \| MISSED", table([row], with_targets=True))
    Results({"cpu": "a CPU"}, {"jpeg": [row]}).save(tmp_path / "run.json")
    report.publish(page, [Results.load(tmp_path / "run.json")])

    section = re.compile(r"<!-- bench:jpeg -->.*?<!-- /bench -->", re.DOTALL)
    assert section.sub("", page.read_text()) == section.sub("", PAGE.read_text())
    assert section.search(page.read_text())[0].splitlines()[2:-2] == [
        "|                | fovea | stock | tuned | fovea is                 |",
        "| -------------- | ----: | ----: | ----: | ------------------------ |",
        "| a workload, ms |  2.00 |  9.00 |  3.00 | 1.50 × faster than tuned |",
        "",
        "`./run bench jpeg` on a CPU.",
    ]
    assert "target" not in page.with_suffix(".json").read_text()


@pytest.mark.parametrize(
    ("unit", "ratio", "words"),
    [
        ("ms", 1.156, "1.16 × faster than"),
        ("ms", 1.999, "2.0 × faster than"),
        ("ms", 1.004, "1.00 × as fast as"),
        ("images/s", 0.883, "0.88 × as fast as"),
        ("MB", 3.53, "3.5 × smaller than"),
    ],
)
def test_a_ratio_says_what_it_means(unit, ratio, words):
    assert comparison(Row("", unit, ratio=ratio, against="theirs")) == f"{words} theirs"


@pytest.mark.parametrize(("ours", "verdict"), [(102, "aim met"), (114, "met"), (116, "MISSED")])
def test_a_bound_on_cost_is_a_bound_on_our_time(ours, verdict):
    assert race("", "ms", ours, {"a copy": 100}, costs_at_most(1.15, 1.03)).verdict == verdict


class TwiceAsGood:
    """Stands for fovea and its peers. Whatever a row is about takes 1, and what it is compared with, 2."""

    device = "cuda"

    def bench(self, model, workloads, *flags):
        return [{"encoder_ms": 1 if flags else 2} for _ in workloads]

    def weight_bytes(self, model, *flags):
        return block_weights(TINY.small_tower) * (1 if flags else 2)

    def kernel_times(self, operation, *flags):
        attention = {"kernels": "sm90", "heads": HEADS, "images": 1, "patches": 784, "us": 1}
        return {
            "attention": [attention | {"head_dim": head} for head in HEAD_SIZES],
            "patch": [{"layer": "patch", "rows": TINY.embedded_patches, "us": 1}],
            "windows": [{"shape": "6x12x40x60x32", "bias": bias, "us": 2 - bias} for bias in (False, True)],
            "nvfp4": [
                {"rows": 8, "cols": 8, "work": w, "us": us} for w, us in [("quantize", 1), ("copy", 2)]
            ],
        }[operation]

    def measure(self, job):
        windows = {"SDPA": 4, "SDPA with bias": 4}
        return {
            "attention": {f"{head} 1 784": {"cuDNN": 2} for head in HEAD_SIZES},
            "products": {"Linear": 2},
            "windows": {f"{TINY.window_shapes[0]} {precision}": windows for precision in ("fp32", "bf16")},
        }.get(job.name, {"tuned": 2})


@pytest.mark.parametrize("name", ["attention", "windows", "patch", "nvfp4", "precision"])
def test_a_higher_ratio_is_always_better(name):
    files = SimpleNamespace(checkpoint=lambda model: None)
    context = SimpleNamespace(suite=TINY, fovea=TwiceAsGood(), peers=TwiceAsGood(), files=files)
    rows = list(SECTIONS[name].run(context))
    assert rows
    assert [row.ratio for row in rows] == pytest.approx([2] * len(rows))
    assert all(row.against for row in rows)


def photo_run(gpu, **figures):
    machine = {"gpu": gpu, "cpu": "a CPU, 16 threads", "server": "held to 4 of them"}
    return Results(machine, {"photos": [Row(name, "ms", ours) for name, ours in figures.items()]})


def test_a_run_of_some_rows_keeps_the_others_if_one_caption_is_true_of_all(page):
    report.publish(page, [photo_run("a GPU", first=1, second=2)])
    report.publish(page, [replace(photo_run("a GPU", first=3), partial=["photos"])])
    text = page.read_text()
    assert re.findall(r"\| (first|second), ms +\| +(\S+) ", text) == [("first", "3.00"), ("second", "2.00")]
    assert "photos` on a GPU; a CPU, 16 threads, with the server held to 4 of them." in text

    with pytest.raises(SystemExit, match=r"other rows of photos are from a GPU.*these from another"):
        report.publish(page, [replace(photo_run("another", first=4), partial=["photos"])])
    assert page.read_text() == text
