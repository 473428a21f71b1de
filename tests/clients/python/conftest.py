import pytest

import fovea
from tests.support.server import serving
from tests.support.waiting import PATIENCE


@pytest.fixture
def patient(monkeypatch):
    """Lengthens the client's short time-outs, which a busy machine could otherwise exceed."""
    monkeypatch.setattr("fovea._policy.CONNECT_TIMEOUT", PATIENCE)
    monkeypatch.setattr("fovea._policy.SILENCE_TIMEOUT", PATIENCE)
    monkeypatch.setattr("fovea._regions._GRANT_TIMEOUT_S", PATIENCE)


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    settings = {"threads": 1, "max_request_bytes": "8MiB", "batch_patches": 64}
    with serving(tmp_path_factory.mktemp("server") / "log", "qwen3_vl", settings) as server:
        yield server


@pytest.fixture
def client(qwen, patient):
    with fovea.Client(qwen.endpoint) as client:
        yield client
