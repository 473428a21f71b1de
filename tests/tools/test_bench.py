"""How the benchmark sets up its races. Nothing here is timed."""

import os
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.support.program import BUILD, DINO
from tools.bench.context import Context, Files
from tools.bench.ours import Fovea, split_cores
from tools.bench.results import OURS, Skip, Target
from tools.bench.sections.cpu import cpu_row
from tools.bench.sections.decoding import Race, _photo_races
from tools.bench.workloads import TINY


def test_rows_take_their_files_by_content(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "large.JPG")
    Image.fromarray(noise[:8]).save(tmp_path / "progressive.jpeg", progressive=True)
    Image.fromarray(noise[:8]).save(tmp_path / "small.jpg")
    Image.fromarray(noise).save(tmp_path / "other.png")
    files = Files(tmp_path, tmp_path, None)
    assert {key: [path.stem for path in race.files] for key, race in _photo_races(TINY, files).items()} == {
        "sequential": ["large", "small"],
        "largest": ["large"],
        "all": ["large", "progressive", "small"],
        "alone": ["large"],
    }
    assert list(_photo_races(replace(TINY, rows=("alone", "vga-rate")), files)) == ["alone"]


@pytest.mark.parametrize(("unit", "ours", "theirs"), [("images/s", 6, 2), ("ms", 2, 6), ("s", 2, 6)])
def test_a_higher_ratio_is_better_for_rates_and_times(unit, ours, theirs):
    figures = {OURS: ours, "theirs": theirs, "another": 100}
    assert Race("", unit, "theirs", Target(1), [], figures).row().ratio == 3


@pytest.mark.parametrize(
    ("usable", "server", "clients"),
    [({2, 3, 4, 5, 6, 7}, [2, 3, 4, 5], [6, 7]), ({0, 1}, [0], [1]), ({3}, [3], [3])],
)
def test_clients_keep_off_the_servers_cores(monkeypatch, usable, server, clients):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: usable)
    assert split_cores(4) == (server, clients)


def test_a_server_is_held_to_its_cores():
    with Fovea(BUILD, "cpu", []).serve(DINO, cores=1) as server:
        assert os.sched_getaffinity(server.pid) == {min(os.sched_getaffinity(0))}


def test_a_refused_decoder_is_a_skip_and_any_other_refusal_a_failure(tmp_path):
    fovea = Fovea(BUILD, "cpu", [])
    with pytest.raises(Skip, match=r"jpeg_decoder.*stb"), fovea.serve(DINO, setting="jpeg_decoder=stb"):
        pass
    with pytest.raises(RuntimeError), fovea.serve(tmp_path, setting="jpeg_decoder=libjpeg-turbo"):
        pass


def test_decoders_that_disagree_fail_the_run():
    failures = []
    context = Context(TINY, None, None, None, failures.append, None)
    context.expect_equal("photos", {"a": [[1], [2]], "b": [[1], [2]], "c": [[1], [3]]})
    assert failures == ["photos: 1 of the arrays differ between b and c"]


@pytest.mark.parametrize(
    ("precision", "ours", "against", "verdict"),
    [
        ("fp32", 88, "OpenVINO", "met"),
        ("fp32", 90, "OpenVINO", "MISSED"),  # far enough ahead of OpenVINO, and not of ONNX Runtime
        ("int8", 30, "ONNX Runtime int8", "met"),
        ("int8", 31, "ONNX Runtime int8", "MISSED"),
    ],
)
def test_a_cpu_row_races_the_peers_of_its_own_precision(precision, ours, against, verdict):
    peers = {"PyTorch": 150, "ONNX Runtime": 102, "OpenVINO": 100, "ONNX Runtime int8": 40}
    row = cpu_row("", precision, ours, peers)
    assert (row.against, row.verdict) == (against, verdict)
