"""A command's own flags, a request's fields and settings are all written the same way."""

import json
import re

import pytest

from fovea import Options
from tests.support.program import PHOTO, QWEN, fovea, on_cpu


def embed(folder, *flags):
    done = fovea("embed", *on_cpu(QWEN), PHOTO, "--out", folder / "x.npy", "--json", *flags)
    return json.loads(done.stdout)["fingerprint"], (folder / "x.npy").read_bytes()


@pytest.mark.parametrize(
    ("plain", "spellings"),
    [
        ("--max-pixels 4000", ["--max_pixels=4000", "--Max-Pixels 0.004MP", "--max-pixels 80x50"]),
        ("--max-pixels 1000000", ["--max-pixels 1MP --max-source-pixels 1MP", "--max-pixels 1e6"]),
        ("--normalize --dtype bf16", ["--normalize=true --dtype=BF16", "--normalize=yes --dtype bf16"]),
        ("--threads 1", ["--normalize=false --quantize-activations=false --decode_threads 1"]),
        ("--priority -2", ["--deadline-ms 1min --priority=-02"]),
    ],
)
def test_each_spelling_gives_the_same_array(plain, spellings, tmp_path):
    expected = embed(tmp_path, *plain.split())
    for spelling in spellings:
        assert embed(tmp_path, *spelling.split()) == expected, spelling


def test_times_take_units_and_keep_their_plain_forms(tmp_path):
    def times(text):
        frames = [PHOTO] * 4
        flags = ["--type", "frames", "--timestamps", text, "--json", "--out", tmp_path / "x.npy"]
        return json.loads(fovea("embed", *on_cpu(QWEN), *frames, *flags).stdout)["timestamps"]

    assert times("0,700ms,2.500,1min") == times("00, 0.7,\n2.5,60") == [0.35, 31.25]


def test_a_flag_is_not_taken_for_a_forgotten_value():
    for flags in (["--out", "--json"], ["--model", "--json"], ["--dtype", "--device", "cpu"]):
        assert f"{flags[0]} needs a value" in fovea("embed", *flags, code=1).stderr


@pytest.mark.parametrize("key", ["batch_patches", "staging_bytes", "max_pixels", "max_sampled_frames"])
def test_a_setting_has_one_range(key):
    """The range that the flag states is the engine's, so a value just past it gets the same answer."""

    def stated_range(value):
        message = fovea("info", *on_cpu(QWEN), "--set", f"{key}={value}", code=1).stderr
        return [int(bound) for bound in re.search(r"--set: \w+: expected (\d+) to (\d+)", message).groups()]

    low, high = stated_range(10**15)
    assert stated_range(high + 1) == stated_range(low - 1) == [low, high]
    # The engine checks its options before it looks for the model.
    for value in (low, high):
        message = fovea("info", "--model", "./none", "--set", f"{key}={value}", code=1).stderr
        assert "none" in message and key not in message


def test_python_knows_every_field_that_has_a_flag():
    section = fovea("embed", "--help").stdout.split("\nRequest:\n")[1].split("\n\n")[0]
    fields = {name.replace("-", "_") for name in re.findall(r"^  --([\w-]+)", section, re.MULTILINE)}
    assert "max_pixels" in fields
    assert fields <= Options.__annotations__.keys()
