"""The protocol, the reports and the flags may gain things, but lose and change none that was released."""

import pytest

from tests.release.samples import RELEASES, ask_protocol, read_json, sample_name
from tests.support.program import fovea

each_release = pytest.mark.parametrize("release", RELEASES, ids=sample_name)


def without_additions(ours, released):
    if isinstance(ours, dict) and isinstance(released, dict):
        return {key: without_additions(ours[key], released[key]) for key in released if key in ours}
    if isinstance(ours, list) and isinstance(released, list) and len(ours) == len(released):
        return list(map(without_additions, ours, released))
    return ours


@each_release
def test_replies_reports_and_metrics_keep_their_fields(release):
    released = read_json(release / "protocol.json")
    assert without_additions(ask_protocol(), released) == released


@each_release
@pytest.mark.parametrize("joined", [True, False], ids=["flag=value", "flag value"])
def test_every_flag_is_still_accepted(release, joined, tmp_path):
    """Parsing stops at the first fault. If that is the last word, the rest were accepted. Nothing runs."""
    (tmp_path / "file").touch()
    for command, flags in read_json(release / "flags.json").items():
        words = flags if joined else [word for flag in flags for word in flag.split("=", 1)]
        refusal = fovea(command, *words, "--never-released", code=1, cwd=tmp_path).stderr
        assert "--never-released" in refusal, f"fovea {command}"
