"""A pytest plugin that, where the variable CI is set, fails every skip that is not listed here.

Otherwise a package that is missing from the CI machine would switch tests off, and nobody would notice.
"""

import os
from collections.abc import Generator
from fnmatch import fnmatchcase
from typing import NamedTuple, TypeVar

import pytest

from tests.support.needs import NO_SAMPLES
from tests.support.program import sanitizers

Report = TypeVar("Report", pytest.CollectReport, pytest.TestReport)


class Skip(NamedTuple):
    tests: str  # a pattern for their ids
    reason: str


IN_EVERY_BUILD = [
    Skip("tests/integrations/test_language_models.py::*", "this release of transformers has no qwen4"),
    Skip("tests/pipeline/media/test_*.py::test_sample_equals_*", NO_SAMPLES),
]
WITH_SANITIZERS = [
    Skip("tests/pipeline/media/test_*.py::*", "sanitizers distort memory use"),
    Skip("tests/packaging/test_install.py::*", "only a plain build folder is for installing"),
]
WITHOUT_ROOT = [
    Skip("tests/server/test_shared_memory.py::*", "only root can run a client as another user"),
]


def expected_skips() -> list[Skip]:
    return [
        *IN_EVERY_BUILD,
        *(WITH_SANITIZERS if sanitizers() else []),
        *(WITHOUT_ROOT if os.geteuid() != 0 else []),
    ]


def judged(report: Report) -> Report:
    if report.skipped and os.environ.get("CI"):
        # An xfail counts as a skip too, but its report has no tuple of file, line and reason.
        reason = (
            report.longrepr[2].removeprefix("Skipped: ") if isinstance(report.longrepr, tuple) else "xfail"
        )
        if not any(fnmatchcase(report.nodeid, s.tests) and reason == s.reason for s in expected_skips()):
            vars(report).pop("wasxfail", None)  # pytest would not count the failure
            report.outcome = "failed"
            report.longrepr = f"CI does not expect this skip (see tests/support/skips.py): {reason}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport() -> Generator[None, pytest.TestReport, pytest.TestReport]:
    return judged((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report() -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
    return judged((yield))
