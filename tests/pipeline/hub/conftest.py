import os
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.support.checkpoints import files_of
from tests.support.mock_hub import NAME, Hub
from tests.support.program import DINO, PHOTO, fovea


@pytest.fixture
def hub():
    with closing(Hub()) as hub:
        hub.publish(files_of(DINO))
        yield hub


@pytest.fixture
def env(hub, tmp_path):
    """A home of the test's own, and none of the machine's hub, proxy or certificate settings."""
    kept = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
    return kept | {"HOME": str(tmp_path), "HF_ENDPOINT": hub.front.url}


@pytest.fixture
def run(env, tmp_path):
    def run(*arguments, code=0, **variables):
        return fovea(*arguments, code=code, env=env | {k: str(v) for k, v in variables.items()}, cwd=tmp_path)

    return run


@pytest.fixture
def pull(run):
    return lambda name=NAME, **variables: Path(run("pull", name, **variables).stdout.strip())


@pytest.fixture
def refusal(run):
    return lambda name=NAME, **variables: run("pull", name, code=1, **variables).stderr


@pytest.fixture
def embed(run, tmp_path):
    def embed(model, **variables):
        run("embed", "--model", model, "--device", "cpu", PHOTO, "--out", "x.npy", **variables)
        return np.load(tmp_path / "x.npy")

    return embed


@pytest.fixture
def repository(tmp_path):
    return tmp_path / ".cache/huggingface/hub/models--org--model"
