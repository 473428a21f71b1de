"""Which nvcc and which GPU targets a build takes on other machines, with stand-ins for NVIDIA's tools."""

import os
import subprocess

import pytest

from tests.support.needs import need_tool
from tests.support.program import ROOT

KNOWN = {
    "11.5": "50 61 75 80 86 87",
    "12.2": "50 61 75 80 86 87 89 90",
    "12.8": "50 61 75 80 86 87 89 90 100 101 120",
    "13.0": "75 80 86 87 88 89 90 100 103 110 120 121",
}
NVCC = """case $1 in
--version) echo "Cuda compilation tools, release {version}, V{version}.1" ;;
--list-gpu-code) printf 'sm_%s\\n' {known} ;;
*) echo '{complaint}' >&2 ;;
esac"""
CHOOSE = f"""cmake_minimum_required(VERSION 3.22)
include({ROOT}/cmake/CudaToolkit.cmake)
fovea_choose_cuda("${{WANTED}}")
foreach(name nvcc gencodes compression obstacle)
    message(STATUS "${{name}}=${{${{name}}}}")
endforeach()
"""
PTX = "-gencode=arch=compute_90,code=compute_90"


def stand_in(path, script):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{script}\n")
    path.chmod(0o755)


def toolkit(folder, version, complaint=""):
    stand_in(folder / "bin/nvcc", NVCC.format(version=version, known=KNOWN[version], complaint=complaint))
    return folder


def targets_for(folder, cards):
    """What `./run demo` and `./run test` ask CMake for, where nvidia-smi shows these cards."""
    stand_in(folder / "driver/nvidia-smi", f"printf '%s\\n' {cards}")
    command = ["bash", "-c", 'source "$0"; local_cuda_archs', ROOT / "scripts/common.sh"]
    env = os.environ | {"PATH": f"{folder / 'driver'}:{os.environ['PATH']}"}
    return subprocess.check_output(command, env=env, text=True).strip()


def choose(folder, wanted="", **variables):
    (folder / "choose.cmake").write_text(CHOOSE)
    command = [need_tool("cmake"), f"-DWANTED={wanted}", "-P", folder / "choose.cmake"]
    env = {"PATH": os.defpath} | {name: str(value) for name, value in variables.items()}
    said = subprocess.check_output(command, env=env, text=True)
    return dict(line.removeprefix("-- ").split("=", 1) for line in said.splitlines())


def gencodes(targets):
    return ";".join(PTX if t == "ptx" else f"-gencode=arch=compute_{t},code=sm_{t}" for t in targets.split())


@pytest.mark.parametrize(
    ("version", "targets"),
    [
        ("12.2", "80 87 89 90a ptx"),
        ("12.8", "80 87 89 90a 100 101 120 ptx"),
        ("13.0", "80 87 89 90a 100 110 120 ptx"),
    ],
)
def test_a_full_build_has_what_the_toolkit_knows_and_ptx(tmp_path, version, targets):
    chosen = choose(tmp_path, CUDA_HOME=toolkit(tmp_path, version))
    assert (chosen["gencodes"], chosen["obstacle"]) == (gencodes(targets), "")
    assert ("--compress-mode" in chosen["compression"]) == (version == "13.0")


@pytest.mark.parametrize(
    ("version", "cards", "targets"),
    [
        ("12.2", "8.7", "87"),
        ("12.2", "9.0 9.0", "90a"),
        ("12.2", "12.0", "ptx"),
        ("12.2", "8.8", "80"),
        ("13.0", "6.1 8.6", "86"),
        ("13.0", "13.0 14.1 8.9", "ptx 89"),
    ],
)
def test_each_card_gets_a_target_that_it_runs(tmp_path, version, cards, targets):
    chosen = choose(tmp_path, targets_for(tmp_path, cards), CUDA_HOME=toolkit(tmp_path, version))
    assert (chosen["gencodes"], chosen["obstacle"]) == (gencodes(targets), "")


@pytest.mark.parametrize(
    ("version", "cards", "complaint", "reason"),
    [
        ("12.2", "7.5", "", "need sm_80 or later, not sm_75"),
        ("13.0", "6.1", "", "need sm_80 or later, not sm_61"),
        ("11.5", "8.6", "", "is CUDA 11.5, and 12.0 or later is needed"),
        ("12.2", "8.6", "#error -- unsupported GNU version! gcc versions later than 12 are not!", "than 12"),
    ],
)
def test_what_is_too_old_is_named(tmp_path, version, cards, complaint, reason):
    home = toolkit(tmp_path, version, complaint)
    assert reason in choose(tmp_path, targets_for(tmp_path, cards), CUDA_HOME=home)["obstacle"]


def test_cuda_home_goes_before_the_path(tmp_path):
    on_path, home = toolkit(tmp_path / "usr", "12.2"), toolkit(tmp_path / "home", "12.8")
    assert choose(tmp_path, PATH=on_path / "bin")["nvcc"] == str(on_path / "bin/nvcc")
    assert choose(tmp_path, PATH=on_path / "bin", CUDA_HOME=home)["nvcc"] == str(home / "bin/nvcc")


def test_the_build_goes_on_and_says_what_it_leaves_out(tmp_path):
    options = ["-DFOVEA_TESTS=OFF", "-DFOVEA_WITH_TIFF=OFF"]
    command = [need_tool("cmake"), "-GNinja", "-S", ROOT, "-B", tmp_path / "build", *options]
    env = os.environ | {"CUDA_HOME": str(toolkit(tmp_path, "11.5"))}
    said = subprocess.run(command, env=env, text=True, capture_output=True, check=True).stderr
    assert f"It leaves out cuda: {tmp_path}/bin/nvcc is CUDA 11.5" in said
    assert "It leaves out tiff: FOVEA_WITH_TIFF is off" in said
