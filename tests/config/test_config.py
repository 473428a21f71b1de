"""Settings as people save them."""

import re
import subprocess

import pytest

from tests.support.program import BUILD, ROOT, environment
from tests.support.waiting import PATIENCE

CLEAN = """\
model: /home/a/Models/é
device: cuda:1
precision: bf16
threads: 4
max_pixels: 921600
queue_bytes: 512000000
drain_timeout_ms: 2000
max_video_seconds: 7200
insecure: true
shm: false
keep_layers: Blocks.0.*,merger
"""


@pytest.fixture
def load(tmp_path):
    def run(text, *flags, **variables):
        """The settings, or the message."""
        (tmp_path / "a.yaml").write_bytes(text.encode() if isinstance(text, str) else text)
        command = [BUILD / "bin" / "fovea-print-config", "--config", "a.yaml", *flags]
        variables = environment() | {"HOME": "/home/a"} | variables
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=tmp_path, env=variables, timeout=PATIENCE
        )
        assert done.returncode in (0, 2), done.stderr
        return (
            done.stderr if done.returncode else dict(line.split("=", 1) for line in done.stdout.splitlines())
        )

    return run


def test_a_clean_file_is_read_as_written(load):
    assert dict(line.split(": ") for line in CLEAN.splitlines()).items() <= load(CLEAN).items()


SAME = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "no final newline": CLEAN.rstrip(),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16 LE": ("\ufeff" + CLEAN.replace("\n", "\r\n")).encode("utf-16-le"),
    "UTF-16 BE": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "quoted": re.sub(r": (.*)", r': "\1"', CLEAN),
    "yes and no": CLEAN.replace("true", "yes").replace("false", "No"),
    "on and off": CLEAN.replace("true", "ON").replace("false", "off"),
    "letter case": CLEAN.replace("cuda", "CUDA").replace("bf16", "BF16").replace("threads", "Threads"),
    "dashes": CLEAN.replace("_", "-"),
    "units": CLEAN.replace("512000000", "512MB").replace(": 2000", ": 2s").replace("921600", "1280x720"),
    "spaced units": CLEAN.replace("512000000", "0.512 gb").replace(": 2000", ": 2000 ms"),
    "seconds": CLEAN.replace(": 7200", ": 2h"),
    "grouped digits": CLEAN.replace("921600", "921_600"),
    "home": CLEAN.replace("/home/a", "~"),
    "no-break space": CLEAN.replace(": 4", ": 4\u00a0"),
    "list": CLEAN.replace("Blocks.0.*,merger", "\n  - Blocks.0.*\n  - merger"),
    "markers and comments": "# mine\n---\n" + CLEAN.replace("\n", "  # why\n") + "...\n",
    "alias": "x-n: &n 4\n" + CLEAN.replace(": 4", ": *n"),
    "merge": "x-base: &b {threads: 4, shm: on}\n" + CLEAN.replace("threads: 4", "<<: *b"),
    "blank values": CLEAN + "bind:\nhttp: ~\nkernels: auto\n",
}


@pytest.mark.parametrize("case", SAME)
def test_each_way_of_saving_gives_the_clean_files_settings(load, case):
    assert load(SAME[case]) == load(CLEAN)


@pytest.mark.parametrize("text", ["", "\n", "# nothing\n", "---\n", "{}", b"\xef\xbb\xbf", b"\xff\xfe"])
def test_an_empty_file_gives_the_defaults(load, text):
    assert load(text) == load("", "--config=")
    assert load(text)["bind"] == "tcp://127.0.0.1:5555"


@pytest.mark.parametrize(
    "line, reason",
    [
        ("batch_pathces: 5", "did you mean batch_patches?"),
        ("colour: red", 'unknown key "colour"'),
        ("Device: cpu", "already set on line 1"),
        ("threads: many", 'threads: expected a whole number such as 16384, not "many"'),
        ("threads: 0", "expected 1 to 1024"),
        ("threads: 2.5", "whole number"),
        ("threads: 010", "ambiguous"),
        ("batch_patches: 4.096", "ambiguous"),
        ("batch_patches: 4,096", "whole number"),
        ("queue_bytes: 512M", "such as 512MB or 2GiB"),
        ("queue_bytes: 512", "1048576 to"),
        ("shm: maybe", "true or false"),
        ("precision: int4", "fp32|fp16|bf16|int8|fp8|nvfp4"),
        ("bind: 127.0.0.1:5555", "tcp://HOST:PORT"),
        ("threads: [1, 2]", "one value, not a list"),
        ("server: {bind: a}", "opens a section"),
        ("\tthreads: 2", "spaces, not tabs"),
        ("threads: *missing", "undefined alias"),
        ('model: "a\\0b"', "NUL"),
        ("--- {threads: 2}", "second document"),
        ("model: é".encode("latin-1"), "save the file as UTF-8"),
        ("x-a: " + "[" * 100_000, "nested too deeply"),
        ("<<: &a {<<: *a}", "includes itself"),
    ],
    ids=lambda value: repr(value[:24]),
)
def test_a_mistake_is_named_with_its_file_and_line(load, line, reason):
    message = load(b"device: cpu\n" + (line.encode() if isinstance(line, str) else line) + b"\n")
    assert message.startswith("a.yaml:2: ") and reason in message


def test_an_alias_bomb_is_refused(load):
    levels = "".join(f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
    for use, reason in [
        ("<<", "too many merges"),
        ("keep_layers", "a list of names"),
        ("model", "not a list"),
    ]:
        assert reason in load(f"x-0: &a0 {{}}\n{levels}{use}: *a29\n")


def test_later_sources_win(load):
    file = "threads: 1\ndecode_threads: 1\nio_threads: 1\nmax_items: 1\n"
    variables = {"FOVEA_DECODE_THREADS": "2", "FOVEA_IO_THREADS": "2", "FOVEA_MAX_ITEMS": "2"}
    settings = load(file, "--io-threads", "3", "--set", "max_items=4", FOVEA_PORT="tcp://a:1", **variables)
    assert [settings[key] for key in ("threads", "decode_threads", "io_threads", "max_items")] == list("1234")


def test_a_mistake_outside_the_file_names_its_source(load):
    assert load("", FOVEA_THREADS="x").startswith("FOVEA_THREADS")
    assert load("", "--max-items=x").startswith("--max-items: expected")
    assert "did you mean threads?" in load("", "--set", "thread=2")
    assert "needs a value" in load("", "--model")
    assert "b.yaml: cannot open it" in load("", "--config", "b.yaml")


@pytest.mark.parametrize(
    "profile", sorted((ROOT / "config" / "profiles").iterdir()), ids=lambda path: path.name
)
def test_the_profiles_load(load, profile):
    assert load(profile.read_bytes())["device"] in ("cpu", "cuda")


def test_the_manual_lists_exactly_the_keys(load):
    manual = (ROOT / "docs" / "configuration.md").read_text().split("## Keys")[1]
    assert sorted(re.findall(r"^\| `(\w+)` \|", manual, re.MULTILINE)) == sorted(load(""))
