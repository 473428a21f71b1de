import re
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image

from tests.support import pages
from tests.support.needs import need_module, need_tool
from tests.support.package import noise, serve
from tests.support.program import DINO, ROOT


@pytest.mark.parametrize("page", ["precision.md", "python.md", "index-format.md", "fleet.md", "install.md"])
def test_a_page_runs(page, tmp_path):
    assert pages.run(ROOT / "docs" / page, tmp_path) > 0


def test_the_readme_gets_a_newcomer_running(tmp_path, capsys):
    pages.run(ROOT / "README.md", tmp_path)
    assert np.load(tmp_path / "photo.npy").ndim == 1
    assert -1 <= float(capsys.readouterr().out.splitlines()[-1]) < 0.9999  # two different pictures' cosine


def test_the_api_page_runs(tmp_path, capfd):
    need_tool("curl")
    assert pages.run(ROOT / "docs" / "http-api.md", tmp_path, pages.TEXT_MODELS) == 7
    assert capfd.readouterr().out.count('"object":"list"') == 3


def test_the_camera_page_runs(tmp_path):
    need_module("live")
    assert pages.run(ROOT / "docs" / "camera.md", tmp_path) == 6


def test_the_page_on_patch_features_runs(tmp_path):
    assert pages.run(ROOT / "docs" / "dense-features.md", tmp_path) == 8
    assert (
        Image.open(tmp_path / "features.png").size == Image.open(tmp_path / "anomalies.png").size == (37, 37)
    )
    assert len(np.load(tmp_path / "crops.npy")) == 2


def test_the_recipe_for_another_size_gives_that_size(tmp_path):
    pages.run(ROOT / "docs" / "models.md", tmp_path)
    assert len(np.load(tmp_path / "tokens.npy")) == 1 + (518 // 14) ** 2


def test_the_camera_example_sees_the_scene_change():
    frames = bytes(96 * 64) + noise(96, 64).tobytes()
    with serve(DINO) as server:
        command = [sys.executable, ROOT / "examples/camera.py", "64x64", "--server", server.endpoint]
        command += ["--threshold", "0.999"]
        lines = subprocess.check_output(
            command, input=frames * 20, env={"PYTHONPATH": ROOT / "clients/python"}
        )
    *scenes, summary = lines.decode().splitlines()
    numbers = [int(re.fullmatch(r"frame (\d+): a new scene", line)[1]) for line in scenes]
    assert all(a < b and (b - a) % 2 for a, b in pairwise(numbers))  # frames may be dropped
    assert numbers[-1] % 2 == 1 and len(numbers) <= int(summary.split()[1])  # but never the last
