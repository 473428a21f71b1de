import os

import pytest

from tests.support.program import PROGRAM, ROOT


@pytest.fixture(scope="session", autouse=True)
def installed():
    """Child processes find the program and the package, as they do once both are installed."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PATH", str(PROGRAM.parent), prepend=os.pathsep)
        patch.setenv("PYTHONPATH", str(ROOT / "clients" / "python"), prepend=os.pathsep)
        yield
