import pytest

from tests.support.pictures import PICTURES


@pytest.fixture
def write(tmp_path):
    """Writes a file, by default the generated picture of that name."""

    def write(name, data=None):
        (tmp_path / name).write_bytes(PICTURES[name]() if data is None else data)
        return tmp_path / name

    return write
