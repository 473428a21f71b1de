"""The plugin that fails unexpected skips, in a pytest of its own on a made-up suite."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.needs import NO_SAMPLES
from tests.support.program import COMMAND_PATIENCE, ROOT, environment

SUITE = f"""
import pytest

def test_passes(): pass
def test_sample_equals_ffmpeg(): pytest.skip({NO_SAMPLES!r})
def test_memory(): pytest.skip("sanitizers distort memory use")
def test_sample_equals_for_another_reason(): pytest.skip("ffmpeg is not installed")
def test_another_with_a_listed_reason(): pytest.skip({NO_SAMPLES!r})

@pytest.mark.skip(reason="later")
def test_marked(): pass

@pytest.mark.xfail
def test_known_to_fail(): assert False
"""
NEVER_EXPECTED = {
    "test_sample_equals_for_another_reason",
    "test_another_with_a_listed_reason",
    "test_marked",
    "test_known_to_fail",
    "test_whole_file.py",
}


def run_suite(folder, *arguments, ci, sanitize=""):
    """Returns pytest's exit status, and the tests that failed."""
    (folder / "CMakeCache.txt").write_text(f"FOVEA_SANITIZE:STRING={sanitize}\n")
    (folder / "pytest.ini").touch()
    (folder / "tests/pipeline/media").mkdir(parents=True)
    (folder / "tests/pipeline/media/test_video.py").write_text(SUITE)
    (folder / "tests/test_whole_file.py").write_text("import pytest\npytest.importorskip('no_such_module')\n")
    variables = {"CI": ci, "FOVEA_BUILD": str(folder), "PYTEST_ADDOPTS": ""}
    variables["PYTHONPATH"] = os.pathsep.join([str(ROOT), *sys.path])
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "-p",
            "tests.support.skips",
            "--continue-on-collection-errors",
            *arguments,
        ],
        cwd=folder,
        env=environment() | variables,
        capture_output=True,
        text=True,
        timeout=COMMAND_PATIENCE,
    )
    return done.returncode, set(re.findall(r"^(?:FAILED|ERROR) \S*?([\w.]+)(?: |$)", done.stdout, re.M))


def test_outside_ci_any_test_may_skip(tmp_path):
    assert run_suite(tmp_path, ci="") == (0, set())


@pytest.mark.parametrize(("sanitize", "failed"), [("", {"test_memory"}), ("address", set())])
def test_in_ci_only_the_listed_skips_of_that_kind_of_build_pass(tmp_path, sanitize, failed):
    assert run_suite(tmp_path, ci="true", sanitize=sanitize) == (1, NEVER_EXPECTED | failed)


def test_an_xfail_alone_fails_ci(tmp_path):
    assert run_suite(tmp_path, "-k", "known", "tests/pipeline", ci="true") == (1, {"test_known_to_fail"})


def test_the_suite_itself_has_the_plugin(pytestconfig):
    assert pytestconfig.pluginmanager.has_plugin("tests.support.skips")
