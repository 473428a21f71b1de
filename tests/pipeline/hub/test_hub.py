import json
import os
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from tests.support.checkpoints import WEIGHTS, files_of, safetensors, tensors_of, with_header
from tests.support.mock_hub import Hub, etag, proxy_to
from tests.support.program import DINO, GOLDEN, PHOTO, QWEN, fovea

NAME = "org/model"
LANGUAGE_BYTES = 1 << 20


def large_model():
    """One file, where a language model lies before, within and after the tower. Also the tower's tensors."""
    files = files_of(GOLDEN / "models" / "qwen3_5")
    tower = [pair for pair in tensors_of(files[WEIGHTS]).items() if "visual" in pair[0]]
    a, b, c = ((f"model.language.{i}", ("U8", [LANGUAGE_BYTES], bytes(LANGUAGE_BYTES))) for i in range(3))
    return files | {WEIGHTS: safetensors([a, *tower[:9], b, *tower[9:], c])}, dict(tower)


@pytest.fixture
def hub():
    with closing(Hub()) as hub:
        hub.publish(files_of(DINO))
        yield hub


@pytest.fixture
def run(hub, tmp_path):
    """Runs fovea with a home of its own, and none of the machine's hub, proxy or certificate settings."""

    def run(*arguments, code=0, **variables):
        env = {name: value for name, value in os.environ.items() if name.endswith("SAN_OPTIONS")}
        env |= {"HOME": tmp_path, "HF_ENDPOINT": hub.front.url, **variables}
        return fovea(*arguments, code=code, env={k: str(v) for k, v in env.items()}, cwd=tmp_path)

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


def test_pull_fills_the_standard_cache(hub, run, repository):
    done = run("pull", NAME)
    commit = hub.refs["main"]
    snapshot = repository / "snapshots" / commit
    assert done.stdout == f"{snapshot}\n"
    assert "100%" in done.stderr and WEIGHTS in done.stderr
    assert (repository / "refs/main").read_text() == commit
    assert files_of(snapshot) == files_of(DINO)
    for name, data in files_of(DINO).items():
        assert os.readlink(snapshot / name) == f"../../blobs/{etag(name, data)}"
    assert sorted(os.listdir(repository)) == ["blobs", "refs", "snapshots"]
    assert len(os.listdir(repository / "blobs")) == len(files_of(DINO))


def test_a_name_downloads_once_and_embeds_like_its_folder(hub, embed):
    first = embed(NAME)
    hub.front.seen.clear()
    assert np.array_equal(first, embed(NAME)) and np.array_equal(first, embed(DINO))
    assert not hub.front.seen


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"XDG_CACHE_HOME": "~/x"}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "~/x", "HF_HOME": "~/h"}, "h/hub"),
        ({"HF_HOME": "~/h", "HUGGINGFACE_HUB_CACHE": "~/old"}, "old"),
        ({"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HUB_CACHE": "~/new", "HF_HOME": ""}, "new"),
    ],
)
def test_cache_variables(pull, tmp_path, variables, cache):
    assert pull(**variables).parents[2] == tmp_path / cache


def test_revisions(hub, pull, repository):
    old = pull()
    new = hub.publish(files_of(DINO) | {"README.md": b"changed"})
    branch = hub.publish(files_of(DINO), "refs/pr/1")
    hub.store.seen.clear()
    assert pull().name == new
    assert pull(f"{NAME}@refs/pr/1").name == branch == (repository / "refs/refs/pr/1").read_text()
    assert pull(f"{NAME}@{old.name}") == old
    assert not hub.store.seen  # the weights did not change


def test_offline(hub, pull, refusal):
    assert "HF_HUB_OFFLINE is set" in refusal(HF_HUB_OFFLINE=1)
    assert not hub.front.seen
    folder = pull()
    hub.front.seen.clear()
    assert pull(HF_HUB_OFFLINE="TRUE") == folder
    assert not hub.front.seen


@pytest.mark.parametrize("ranges", [True, False])
def test_an_interrupted_download_resumes(hub, pull, refusal, repository, ranges):
    data = files_of(DINO)[WEIGHTS]
    hub.cuts = [1000, 2000, 0]
    assert WEIGHTS in refusal()
    assert [path.stat().st_size for path in repository.glob("blobs/*.incomplete")] == [3000]
    assert not (repository / "refs").exists()
    hub.ranges = ranges
    assert (pull() / WEIGHTS).read_bytes() == data
    assert hub.weight_bytes_sent() == len(data) + (0 if ranges else 3000)


@pytest.mark.parametrize("size", [5000, 1 << 20])
def test_a_damaged_beginning_is_fetched_again(pull, repository, size):
    data = files_of(DINO)[WEIGHTS]
    (repository / "blobs").mkdir(parents=True)
    (repository / "blobs" / f"{etag(WEIGHTS, data)}.incomplete").write_bytes(bytes(size))
    assert (pull() / WEIGHTS).read_bytes() == data


def test_a_wrong_hash_leaves_no_weights(hub, refusal, repository):
    hub.corrupt = True
    assert "SHA-256" in refusal()
    assert not list(repository.glob(f"blobs/{etag(WEIGHTS, files_of(DINO)[WEIGHTS])}*"))


def test_simultaneous_pulls_download_once(hub, pull):
    with ThreadPoolExecutor() as pool:
        (folder,) = set(pool.map(pull, [NAME] * 4))
    assert files_of(folder) == files_of(DINO)
    assert hub.weight_bytes_sent() == len(files_of(DINO)[WEIGHTS])


def test_a_busy_hub_is_asked_again(hub, pull, refusal):
    hub.failures = [503] * 4
    assert "status 503" in refusal()
    hub.failures = [429, 502]
    assert files_of(pull()) == files_of(DINO)


def test_the_token_goes_to_the_hub_alone(hub, pull, refusal, tmp_path):
    hub.token = "hf_made_up"
    assert "needs a token in HF_TOKEN" in refusal()
    assert "the token does not open it" in refusal(HF_TOKEN="hf_other")
    assert "control character" in refusal(HF_TOKEN="hf\r\nX: y")
    folder = pull(HF_TOKEN=hub.token)
    assert {seen.token for seen in hub.store.seen} == {None}
    (tmp_path / "elsewhere").write_text(f"{hub.token}\n")
    assert pull(HF_TOKEN_PATH=tmp_path / "elsewhere") == folder
    (tmp_path / "elsewhere").rename(tmp_path / ".cache/huggingface/token")
    assert pull() == folder


@pytest.mark.parametrize("variable", ["http_proxy", "HTTP_PROXY", "ALL_PROXY"])
def test_proxy(hub, pull, variable):
    with closing(proxy_to(hub)) as proxy:
        assert files_of(pull(**{variable: proxy.url})) == files_of(DINO)
        assert len(proxy.seen) == len(hub.front.seen) + len(hub.store.seen)
        proxy.seen.clear()
        pull(**{variable: proxy.url}, NO_PROXY="127.0.0.1")
        assert not proxy.seen


def test_certificates_and_a_tunnel(pull, refusal, tmp_path):
    key, bundle = tmp_path / "key.pem", tmp_path / "trusted" / "ca.pem"
    bundle.parent.mkdir()
    request = "req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split(), "-keyout", key, "-out", bundle], check=True)
    subprocess.run(["openssl", "rehash", bundle.parent], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(bundle, key)
    with closing(Hub(tls)) as hub, closing(proxy_to(hub)) as proxy:
        hub.publish(files_of(DINO))
        endpoint = {"HF_ENDPOINT": f"{hub.front.url}/"}
        assert "certificate" in refusal(**endpoint)
        folder = pull(**endpoint, SSL_CERT_FILE=bundle, HTTPS_PROXY=proxy.url)
        assert files_of(folder) == files_of(DINO)
        assert {seen.method for seen in proxy.seen} == {"CONNECT"}
        assert pull(**endpoint, CURL_CA_BUNDLE=bundle) == folder
        assert pull(**endpoint, REQUESTS_CA_BUNDLE=bundle) == folder
        assert pull(**endpoint, REQUESTS_CA_BUNDLE=bundle.parent) == folder
        assert pull(**endpoint, SSL_CERT_DIR=bundle.parent) == folder


@pytest.mark.parametrize("name", ["model", "a/b/c", "../x", "a--b/c", "org/model@", "org/mo del", "x" * 5000])
def test_bad_names_ask_nobody(hub, refusal, name):
    assert "neither a folder nor a hub name" in refusal(name)
    assert not hub.front.seen


@pytest.mark.parametrize(
    ("headers", "message"),
    [
        ({"X-Repo-Commit": "../up"}, "expected a commit"),
        ({"X-Linked-Etag": '"../up"'}, "expected a hash"),
        ({"X-Linked-Size": "-1"}, "expected a number of bytes"),
        ({"Location": "/org/model/resolve/main/config.json"}, "more than 10 times"),
    ],
)
def test_a_strange_hub_is_refused(hub, refusal, headers, message):
    hub.headers = headers
    assert message in refusal()


def test_missing_things_are_named(hub, refusal):
    assert "no such model" in refusal("org/other")
    assert "expected an http or https address" in refusal(HF_ENDPOINT="mirror")
    for missing in ("preprocessor_config.json", WEIGHTS):
        hub.publish({name: data for name, data in files_of(DINO).items() if name != missing})
        assert missing in refusal()
    index = json.dumps({"weight_map": {"visual.x": "../x"}}).encode()
    hub.publish(files_of(QWEN) | {"model.safetensors.index.json": index})
    assert "expected a plain file name" in refusal()


def test_only_the_tower_is_fetched(hub, pull, embed, tmp_path):
    files, tower = large_model()
    hub.publish(files)
    folder = pull()
    assert tensors_of((folder / WEIGHTS).read_bytes()) == tower
    assert hub.weight_bytes_sent() == len(files[WEIGHTS]) - 3 * LANGUAGE_BYTES
    assert len(hub.store.seen) == 4  # the header's length, the header, and two runs of tensors
    assert folder.parents[2] == tmp_path / ".cache/huggingface/assets/fovea/towers"
    assert not (tmp_path / ".cache/huggingface/hub").exists()
    assert np.array_equal(embed(NAME, HF_HUB_OFFLINE=1), embed(GOLDEN / "models" / "qwen3_5"))


def test_shards_without_the_tower_stay_on_the_hub(hub, embed):
    hub.publish(files_of(QWEN))  # its index names a shard that is not there
    assert np.array_equal(embed(NAME), embed(QWEN))


@pytest.mark.parametrize("ranges", [True, False])
def test_a_tower_resumes(hub, pull, refusal, ranges):
    files, tower = large_model()
    hub.publish(files)
    hub.cuts = [1 << 30] * 3 + [777, 0]
    assert WEIGHTS in refusal()
    hub.ranges = ranges
    assert tensors_of((pull() / WEIGHTS).read_bytes()) == tower
    if ranges:
        header = 8 + int.from_bytes(files[WEIGHTS][:8], "little")
        assert hub.weight_bytes_sent() == len(files[WEIGHTS]) - 3 * LANGUAGE_BYTES + header


def test_a_checkpoint_that_others_cached_is_used_and_left_alone(hub, pull, repository):
    files, _ = large_model()

    def cache_whole(commit):
        (repository / "snapshots" / commit).mkdir(parents=True)
        for name, data in files.items():
            (repository / "snapshots" / commit / name).write_bytes(data)
        return repository / "snapshots" / commit

    first = cache_whole(hub.publish(files))
    assert pull() == first and not hub.store.seen
    hub.publish(files)
    tower = pull()
    assert "towers" in tower.parts and pull(HF_HUB_OFFLINE=1) == tower
    assert (repository / "refs/main").read_text() == first.name  # so that they still find a whole model
    third = cache_whole(hub.publish(files))
    assert pull() == third == pull(HF_HUB_OFFLINE=1)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (b"short", "not a safetensors file"),
        (b"version https://git-lfs", "not a safetensors file"),
        (with_header([], b""), "not a JSON object"),
        (with_header({"lm": {}, "visual.a": {}}, b""), "visual.a has no data_offsets"),
        (with_header({"lm": {}, "visual.a": {"data_offsets": [0, 9]}}, bytes(8)), "within the file"),
        (
            with_header({"lm": {}} | {f"visual.{i}": {"data_offsets": [i, 8]} for i in (0, 4)}, bytes(8)),
            "overlap",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_weights_are_refused(hub, refusal, weights, message):
    hub.publish(files_of(QWEN) | {WEIGHTS: weights})
    assert message in refusal()
