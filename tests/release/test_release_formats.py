"""What a release wrote to disk stays usable: indexes, checkpoints, config files and the download cache."""

import json
import shutil
from contextlib import closing

import numpy as np
import pytest

from fovea.index import read as read_index
from tests.release import samples
from tests.release.samples import HERE, MODELS, RELEASES, read_json, sample_name
from tests.support.mock_hub import Hub
from tests.support.program import fovea, read_store, relative_error

each_release = pytest.mark.parametrize("release", RELEASES, ids=sample_name)
each_index = pytest.mark.parametrize("index", sorted(HERE.glob("*/indexes/*")), ids=sample_name)
each_checkpoint = pytest.mark.parametrize("sample", sorted(HERE.glob("*/checkpoints/*")), ids=sample_name)

# Instruction sets round differently, and a narrow type may turn that into a whole step of its own.
TOLERANCE = {"float32": 1e-4, "float16": 2e-3, "int8": 1e-2}


def assert_close(ours, released):
    assert ours.dtype == released.dtype
    fields = released.dtype.names  # an int8 row has values and a scale
    for a, b in [(ours[field], released[field]) for field in fields] if fields else [(ours, released)]:
        assert relative_error(a.astype(float), b.astype(float)) < TOLERANCE[b.dtype.name]


def assert_same_index(folder, released, resumed=False):
    """Later releases may add fields, and reword messages. Stamps are those of our own copies of the files,
    and a CRC is the same only for the very rows that the release wrote."""
    varying = {"mtime_ns", "ctime_ns", "inode"} | (set() if resumed else {"crc"})
    (header, lines), (released_header, released_lines) = read_store(folder), read_store(released)
    del released_header["directory"], released_header["numerics"]
    assert released_header.items() <= header.items()
    for line, released_line in zip(lines, released_lines, strict=True):
        if "error" in released_line:
            assert line["error"]["code"] == released_line.pop("error")["code"]
        else:
            assert_close(line["array"], released_line.pop("array"))
        lasting = {key: value for key, value in released_line.items() if key not in varying}
        assert {key: line[key] for key in lasting} == lasting


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@each_index
def test_python_reads_an_index_whole(index):
    header, lines = read_store(index / "extended")
    read = read_index(index / "extended")
    embedded = [line for line in lines if "error" not in line]
    base = header["directory"]
    assert read.header == header
    assert read.paths == [f"{base}/{line['path']}" for line in embedded for _ in range(line["rows"])]
    assert np.array_equal(read.vectors, np.concatenate([line["array"] for line in embedded]))
    assert list(read.errors) == [f"{base}/{line['path']}" for line in lines if "error" in line]


@each_index
def test_embed_resumes_and_extends_an_index(index):
    case, release = read_json(index / "case.json"), index.parents[1]
    with samples.workspace(MODELS / case["model"]) as folder:
        shutil.copytree(index / "started", folder / "index")
        log = samples.add_to_index(folder, release, case, "started", "--dtype", "binary", code=1)
        assert "dtype" in log
        assert contents(folder / "index") == contents(index / "started")
        samples.add_to_index(folder, release, case, "started")  # the lines gain what tells an edited file
        assert_same_index(folder / "index", index / "started", resumed=True)
        samples.add_to_index(folder, release, case, "extended")
        assert_same_index(folder / "index", index / "extended")


@each_index
def test_a_new_index_is_what_the_release_would_write(index):
    case = read_json(index / "case.json")
    with samples.workspace(MODELS / case["model"]) as folder:
        samples.add_to_index(folder, index.parents[1], case, "started")
        assert_same_index(folder / "index", index / "started")


@each_checkpoint
def test_a_quantized_checkpoint_gives_the_same_vectors(sample):
    assert samples.fingerprint(sample / "model") == read_json(sample / "case.json")["fingerprint"]
    ours, released = samples.tokens(sample / "model"), np.load(sample / "tokens.npy")
    if sample.name == "int8":  # its inputs' steps are so fine that another instruction set may flip one
        assert relative_error(ours, released) < TOLERANCE["int8"]
    else:
        assert_close(ours, released)


def meaning(path):
    """A checkpoint's file, without its order, spacing and the version of the program that wrote it."""
    data = path.read_bytes()
    if path.suffix == ".json":
        return json.loads(data, object_hook=lambda fields: fields | {"producer": None})
    start = 8 + int.from_bytes(data[:8], "little")
    return {
        name: (entry["dtype"], entry["shape"], data[start:][slice(*entry["data_offsets"])])
        for name, entry in json.loads(data[8:start]).items()
        if name != "__metadata__"
    }


@each_checkpoint
def test_quantize_writes_the_same_checkpoint(sample, tmp_path):
    case = read_json(sample / "case.json")
    ours = samples.quantize(MODELS / case["model"], case["flags"], tmp_path / "model")
    assert {path.name: meaning(path) for path in ours.iterdir()} == {
        path.name: meaning(path) for path in (sample / "model").iterdir()
    }


@each_release
def test_a_config_file_means_the_same(release):
    released, ours = read_json(release / "config.json"), samples.resolved_config(release / "config.yaml")
    assert {key: ours.get(key) for key in released} == released


@each_release
@pytest.mark.parametrize("offline", ["0", "1"])
def test_a_cached_tower_loads_without_the_hub(release, offline, tmp_path):
    case = read_json(release / "cache" / "case.json")
    home = shutil.copytree(release / "cache" / "home", tmp_path / "home", symlinks=True)
    with closing(Hub()) as hub:
        env = samples.hub_environment(home, hub.front.url) | {"HF_HUB_OFFLINE": offline}
        done = fovea("info", "--json", "--model", samples.HUB_NAME, "--device", "cpu", env=env, cwd=tmp_path)
    assert json.loads(done.stdout)["fingerprint"] == case["fingerprint"]
    assert not hub.front.seen
