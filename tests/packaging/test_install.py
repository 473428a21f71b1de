"""`cmake --install` and the wheels, used from outside the checkout after the tree has been moved."""

import os
import subprocess
import sys

import numpy as np
import pytest

from tests.support.needs import need_tool
from tests.support.program import BUILD, DINO, PHOTO, ROOT, expected, is_bundle, relative_error, sanitizers

pytestmark = pytest.mark.skipif(
    is_bundle() or bool(sanitizers()),
    reason="only a plain build folder is for installing",
)
CLIENT = """#include <fovea/client.h>
#include <fovea/kernels.h>
int main(void)
{
    fovea_client_close(0);
    fovea_kernels_close(0);
    return 0;
}
"""
PROJECT = """cmake_minimum_required(VERSION 3.22)
project(user C)
find_package(fovea 0.1 REQUIRED)
add_executable(embed embed.c)
target_link_libraries(embed fovea::fovea)
add_executable(client client.c)
target_link_libraries(client fovea::client fovea::kernels)
"""
SERVE = """import sys, numpy, fovea
server = fovea.Server(sys.argv[1], device="cpu")
with server, fovea.Client(server.endpoint, connect_timeout=60) as client:
    numpy.save("server.npy", client.embed(sys.argv[2]).numpy())
"""


def output(*command, **options):
    return subprocess.check_output(command, text=True, **options)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    output("cmake", "--install", BUILD, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def sources(tmp_path):
    (tmp_path / "embed.c").write_text((ROOT / "examples" / "embed.c").read_text())
    (tmp_path / "client.c").write_text(CLIENT)
    (tmp_path / "CMakeLists.txt").write_text(PROJECT)
    return tmp_path


def check_programs(folder, **options):
    assert " 1.000 " in output(folder / "embed", DINO, PHOTO, **options)
    output(folder / "client", **options)


def test_the_program_runs_with_a_profile(prefix, tmp_path):
    profile = prefix / "share/fovea/profiles/cpu.yaml"
    output(
        prefix / "bin/fovea",
        "embed",
        "--config",
        profile,
        "--model",
        DINO,
        PHOTO,
        "--out",
        tmp_path / "x.npy",
    )
    assert relative_error(np.load(tmp_path / "x.npy"), expected(DINO, PHOTO, "pooled")) < 5e-5
    assert sorted(os.listdir(prefix / "lib/fovea")) == sorted(os.listdir(BUILD / "lib/fovea"))
    for path in ("share/man/man1/fovea.1", "share/bash-completion/completions/fovea"):
        assert "serve" in (prefix / path).read_text()


def test_pkg_config(prefix, sources):
    env = os.environ | {
        "PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig"),
        "LD_LIBRARY_PATH": str(prefix / "lib"),
    }
    for program, package in (("embed", "fovea"), ("client", "fovea-client fovea-kernels")):
        flags = output("pkg-config", "--cflags", "--libs", package, env=env).split()
        output("cc", f"{program}.c", *flags, "-o", program, cwd=sources)
    check_programs(sources, env=env)


def test_find_package(prefix, sources):
    output("cmake", "-GNinja", "-B", "out", f"-DCMAKE_PREFIX_PATH={prefix}", cwd=sources)
    output("cmake", "--build", "out", cwd=sources)
    check_programs(sources / "out")


def test_the_wheels_give_the_command_and_a_server(tmp_path):
    need_tool("patchelf")
    output(ROOT / "scripts/bundle.sh", "--no-build", tmp_path / "bundle")
    for project in ROOT, ROOT / "packaging/wheel":
        command = sys.executable, "-m", "hatchling", "build", "--target=wheel", f"--directory={tmp_path}"
        output(*command, cwd=project, env=os.environ | {"FOVEA_BUILD": str(tmp_path / "bundle")})
    site = tmp_path / "site"
    options = "--no-index", "--no-deps", "--no-compile", f"--target={site}"
    output(sys.executable, "-m", "pip", "install", *options, *tmp_path.glob("*.whl"))

    outside = {"cwd": tmp_path, "env": {"PYTHONPATH": site, "PATH": tmp_path / "nothing"}}
    output(
        site / "bin/fovea", "embed", "--model", DINO, PHOTO, "--device=cpu", "--out", "command.npy", **outside
    )
    output(sys.executable, "-c", SERVE, DINO, PHOTO, **outside)
    for name in "command.npy", "server.npy":
        assert relative_error(np.load(tmp_path / name), expected(DINO, PHOTO, "pooled")) < 5e-5
    assert sorted(os.listdir(site / "fovea_server/lib/fovea")) == sorted(os.listdir(BUILD / "lib/fovea"))
