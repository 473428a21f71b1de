import json
import os
import re
import shutil

import pytest

from tests.support.program import DINO, PHOTO, QWEN, ROOT, environment, fovea, info, on_cpu

COMMANDS = [
    "serve",
    "embed",
    "index",
    "search",
    "watch",
    "load",
    "bench",
    "pull",
    "info",
    "quantize",
    "compare",
    "keygen",
    "manual",
]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_explains_itself(command):
    assert f"\n  {command} " in fovea("--help").stdout
    text = fovea(command, "--help").stdout
    assert text.startswith(f"usage: fovea {command} ")
    assert f"\nExamples:\n  fovea {command} " in text
    assert fovea("help", command).stdout == text


@pytest.mark.parametrize(
    "command", ["embed", "watch", "index", "search", "load", "bench", "info", "quantize", "compare"]
)
def test_the_manual_has_every_option(command):
    own = fovea(command, "--help").stdout.partition("Settings:")[0]
    flags = re.findall(r"^  (--[a-z-]+)", own, re.MULTILINE)
    manual = "".join(
        (ROOT / "docs" / f"{page}.md").read_text() for page in ("cli", "camera", "indexing", "load-testing")
    )
    assert flags
    assert [flag for flag in flags if f"`{flag}" not in manual] == []


def test_version():
    assert re.fullmatch(r"fovea \d+\.\d+\.\d+\n", fovea("--version").stdout)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "usage: fovea"),
        (["embd"], 'unknown command "embd"'),
        (["embed", "--frobnicate"], "unknown option --frobnicate"),
        (["embed", "--out"], "--out needs a value"),
        (["embed", "--normalize=maybe"], '--normalize: expected true or false, not "maybe"'),
        (["embed", PHOTO, "--out", "x.npy"], "give --model"),
        (["embed", "--device", "cpu", "--server", "ipc://none", PHOTO], "--server excludes every setting"),
        (["info", "--server", "http://127.0.0.1:0"], "only `fovea load` speaks HTTP"),
        (["embed", "--model", QWEN, "--text", "a", "fox", "--out", "-"], '"fox" was taken for a path'),
        (["embed", "--model", QWEN, "--text", "", "--out", "-"], "--text needs a value"),
        (["embed", "--model", QWEN, "--text", "a", "--out", "out"], "--text goes with --out X.npy or"),
        (["embed", "--model", QWEN, PHOTO, "--parts", "--out", "-"], "--parts goes with"),
        (["load", "--text", "a", "--type", "image"], "--text takes no other --type"),
        (["load", "--api-key-file", "key"], "goes with --server http://"),
        (["load", "--server", "http://127.0.0.1:0", "--dtype", "f16"], "--dtype does not go with the HTTP"),
        (["load", "--server", "http://127.0.0.1:0", "--fps", "1"], "--fps does not go with the HTTP"),
        (["load", "--server", "http://127.0.0.1:0", "--retry"], "do not go with the HTTP"),
        (["load", "--server", "http://127.0.0.1:0,http://127.0.0.1:0"], "takes one URL"),
        (["load", "--server", "http://127.0.0.1:0", "--api-key-file", "none"], "none: No such file"),
        (["embed", "--model", QWEN, PHOTO], "give --out"),
        (["embed", "--model", QWEN, "--out", "x.npy"], "at least one file"),
        (["embed", "--model", QWEN, "none.jpg", "--out", "x.npy"], "none.jpg: No such file"),
        (["embed", "--model", QWEN, ".", "--out", "out"], "found no files"),
        (["embed", "--model", QWEN, PHOTO, PHOTO, "--out", "x.npy"], "one file's array"),
        (["embed", "--model", QWEN, PHOTO, "--out", "none/x.npy"], "cannot write none/x.npy"),
        (
            ["embed", "--model", QWEN, "--dtype", "f64"],
            '--dtype: expected f32|f16|bf16|int8|fp8|binary, not "f64"',
        ),
        (["embed", "--max-pixels", "1.5"], '1280x720 or 2MP, not "1.5"'),
        (["embed", "--max-pixels", "512.000"], '--max-pixels: "512.000" is ambiguous'),
        (["load", "--rate", "nan"], '--rate: expected a number such as 30 or 0.5, not "nan"'),
        (["load", "--concurrency", "0"], '--concurrency: expected 1 to 65536, not "0"'),
        (["load", "--rate", "1", "--concurrency", "1"], "not both"),
        (["load", "--requests", "1", "--duration", "1"], "not both"),
        (["bench", "--model", QWEN], "give --size"),
        (["bench", "--size", "64x64"], "give --model"),
        (["bench", "--size", "64"], "WIDTHxHEIGHT"),
        (["bench", "--size", "64x0"], "WIDTHxHEIGHT"),
        (["bench", *["--size=8x8"] * 2, *["--batch=1"] * 3], "2 sizes do not pair up with 3 batches"),
        (["load", "--sweep", "9", "--rate", "1"], "--sweep chooses the rates"),
        (["load", "--type", "frames", "--batch", "2"], "no --batch"),
        (["load", "--type", "raw"], "need --format and --size"),
        (["load", "--frame-size", "2x2"], "need --format and --size"),
        (["load", "--type", "image", "--fps", "2"], "--fps goes with"),
        (["load", "--matrix", "bt709"], "go with --format"),
        (["load", "--fps", "2", "--num-frames", "4"], "give one of"),
        (["load", "--start", "2", "--end", "1"], "--end must be after"),
        (
            ["load", "--type", "frames", "--timestamps", "0,,1"],
            '--timestamps: expected a time such as 2.5, 250ms or 1min, not ""',
        ),
        (["load", "--type", "frames", "--timestamps", "0,1", PHOTO], "2 times for 1 frames"),
        (["load", PHOTO, "--server", "ipc://none", "--html", "none/x"], "cannot write none/x"),
        (["embed", "--model", QWEN, "--type", "frames", PHOTO, "--out", "out"], "go with --out X.npy"),
        (["info", "--server", "127.0.0.1"], '"127.0.0.1" is no endpoint'),
        (["info", "--server", "ipc://none,"], '"" is no endpoint'),
        (["info", "--server", "udp://127.0.0.1:1"], "is no endpoint"),
        (["info", "--server", "ipc://none", "--client-key", "x"], "needs the server's public key"),
        (["info", "--server", "ipc://none", "--server-key", "none.key"], "none.key"),
        (["quantize", "--model", QWEN, "--out", "out"], "give --model, --format and --out"),
        (["quantize", "--format", "int4"], "expected int8|fp8|nvfp4"),
        (["compare", "--model", QWEN, PHOTO], "give the --precision"),
        (["compare", "--model", QWEN, PHOTO, "--precision", "int8", "--layers", "1"], "leave out"),
        (["keygen", "none/x"], "cannot create none/x.key_secret"),
        (["manual", "csh"], "man|bash|zsh|fish"),
        (["pull"], "name one model"),
        (["serve", "extra"], 'unexpected argument "extra"'),
    ],
)
def test_mistakes_are_named_and_leave_nothing(arguments, message, tmp_path):
    done = fovea(*arguments, code=1, cwd=tmp_path)
    assert message in done.stderr
    assert not done.stdout
    assert not list(tmp_path.iterdir())


def test_info_prints_the_memory_plan():
    small, large = (
        json.loads(fovea("info", *on_cpu(QWEN), "--json", "--batch-patches", budget).stdout)
        for budget in (4096, 32768)
    )
    assert (small["family"], small["dim"], small["deepstack"]) == ("qwen3_vl", 24, 2)
    assert small["memory"]["weights"] == large["memory"]["weights"] > 0
    assert small["memory"]["activations"] < large["memory"]["activations"]
    text = fovea("info", *on_cpu(QWEN), "--batch-patches", 4096).stdout
    assert re.search(rf"activations +{small['memory']['activations'] / 1e6:.1f} MB", text)


def test_a_server_and_its_model_have_one_fingerprint(server):
    fingerprint = json.loads(fovea("info", *on_cpu(QWEN), "--json").stdout)["fingerprint"]
    assert info("--server", server.endpoint)["fingerprint"] == fingerprint
    assert re.search(rf"fingerprint +{fingerprint}", fovea("info", "--server", server.endpoint).stdout)


def test_an_absent_server_is_named(silent_endpoint):
    assert silent_endpoint in fovea("info", "--server", silent_endpoint, "--wait", 0.2, code=1).stderr


def test_pull_prints_the_folder():
    assert os.path.samefile(fovea("pull", DINO).stdout.strip(), DINO)


def test_a_hub_name_resolves_to_the_cache(tmp_path):
    cached, commit = tmp_path / "models--some--tower", "ab" * 20
    shutil.copytree(DINO, cached / "snapshots" / commit)
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text(commit)
    variables = environment() | {"HF_HUB_CACHE": str(tmp_path), "HF_HUB_OFFLINE": "1"}
    assert json.loads(fovea("info", "--model", "some/tower", "--json", env=variables).stdout)["dim"] == 64


def test_bench_prints_one_object():
    report = json.loads(fovea("bench", *on_cpu(DINO), "--size", "64x64", "--batch", 3, "--json").stdout)
    assert report["patches"] == 3 * 16
    assert 0 < report["min_ms"] <= report["encoder_ms"] <= report["max_ms"]
    assert report["cold_ms"] > 0


def test_bench_takes_several_workloads():
    workloads = ["--size=64x64", "--batch=5", "--size=128x96", "--batch=1"]
    lines = fovea("bench", *on_cpu(QWEN), *workloads, "--runs", 1, "--json").stdout.splitlines()
    assert [json.loads(line)["patches"] for line in lines] == [5 * 4 * 4, 8 * 6]
