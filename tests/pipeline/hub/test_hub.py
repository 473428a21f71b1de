import json
import os
import re
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from tests.support.checkpoints import (
    LANGUAGE_BYTES,
    WEIGHTS,
    as_sentence_transformer,
    files_of,
    large_model,
    tensors_of,
    with_header,
    with_settings,
)
from tests.support.mock_hub import NAME, Hub, etag, proxy_to
from tests.support.program import DINO, GOLDEN, QWEN

TRIES = 6  # of one request, before fovea gives up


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
    assert sorted(os.listdir(repository)) == [".no_exist", "blobs", "refs", "snapshots"]
    assert files_of(repository / ".no_exist") == {f"{commit}/processor_config.json": b""}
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


@pytest.mark.parametrize("variable", ["HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"])
def test_offline(hub, pull, refusal, variable):
    assert f"{variable} is set" in refusal(**{variable: 1})
    assert not hub.front.seen
    folder = pull(HF_HUB_OFFLINE=0, TRANSFORMERS_OFFLINE=1)
    hub.front.seen.clear()
    assert pull(**{variable: "TRUE"}) == folder
    assert not hub.front.seen


@pytest.mark.parametrize("ranges", [True, False])
def test_an_interrupted_download_resumes(hub, pull, refusal, repository, ranges):
    data = files_of(DINO)[WEIGHTS]
    hub.cuts = [1000, 2000] + [0] * TRIES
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
    hub.failures = [503] * TRIES
    assert "status 503" in refusal()
    assert not hub.failures
    hub.failures = [429, 502, 408, 500, 504]
    assert files_of(pull()) == files_of(DINO)


@pytest.mark.parametrize(
    ("failures", "advice", "pauses"),
    [
        ([0, 503], {}, [1, 2]),
        ([429], {"RateLimit": '"resolvers";r=0;t=0', "Retry-After": "900"}, [1]),
        ([429], {"RateLimit": '"resolvers";r=7;t=900', "Retry-After": "0"}, [0]),
        ([503], {"Retry-After": "Wed, 21 Oct 2026 07:28:00 GMT"}, [1]),
    ],
)
def test_pauses_are_as_long_as_the_hub_asks(hub, run, failures, advice, pauses):
    hub.failures, hub.advice = list(failures), advice
    began = time.monotonic()
    said = run("pull", NAME).stderr
    assert time.monotonic() - began >= sum(pauses)
    assert [int(seconds) for seconds in re.findall(r"asking again in (\d+) s", said)] == pauses


@pytest.mark.parametrize("advice", [{"Retry-After": "3601"}, {"RateLimit": '"api";r=0;t=3600'}])
def test_a_very_long_pause_is_left_to_the_user(hub, refusal, advice):
    hub.failures, hub.advice = [429], advice
    assert "status 429, and wants a pause of 3601 s" in refusal()


def test_progress_can_be_switched_off(run):
    assert run("pull", NAME, HF_HUB_DISABLE_PROGRESS_BARS=1).stderr == ""


def test_the_hubs_reasons_are_passed_on(hub, refusal):
    assert "RevisionNotFound" in refusal(f"{NAME}@misspelt")
    hub.token = "hf_made_up"
    hub.headers = {"X-Error-Code": "GatedRepo", "X-Error-Message": "Ask \x1b[31mthe owner"}
    assert "the model is gated and needs a token in HF_TOKEN. It says: Ask ?[31mthe owner" in refusal()


def test_the_token_goes_to_the_hub_alone(hub, pull, refusal, tmp_path):
    hub.token = "hf_made_up"
    assert "needs a token in HF_TOKEN" in refusal()
    assert "the token does not open it" in refusal(HF_TOKEN="hf_other")
    assert "control character" in refusal(HF_TOKEN="hf\r\nX: y")
    folder = pull(HF_TOKEN=hub.token)
    assert {seen.token for seen in hub.store.seen} == {None}
    (tmp_path / "elsewhere").write_text(f"{hub.token}\n")
    assert pull(HF_TOKEN_PATH=tmp_path / "elsewhere") == folder
    assert pull(HF_TOKEN_PATH="~/elsewhere") == pull(HUGGING_FACE_HUB_TOKEN=hub.token) == folder
    assert "does not open it" in refusal(HF_TOKEN="hf_other", HUGGING_FACE_HUB_TOKEN=hub.token)
    assert "withholds the token" in refusal(HF_TOKEN=hub.token, HF_HUB_DISABLE_IMPLICIT_TOKEN=1)
    assert hub.front.seen[-1].token is None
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
    hub.cuts = [1 << 30] * 3 + [777] + [0] * TRIES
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


def placed(offsets, size):
    return with_header({name: {"data_offsets": pair} for name, pair in offsets.items()}, bytes(size))


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (b"short", "not a safetensors file"),
        (b"version https://git-lfs", "not a safetensors file"),
        (with_header([], b""), "not a JSON object"),
        (with_header({"visual.a": {}}, b""), "visual.a is malformed"),
        (placed({"lm": [0, 1], "visual.a": [1, 9]}, 8), "is truncated: tensor visual.a"),
        (placed({"visual.a": [0, 1], "lm": [1, 9]}, 8), "is truncated: tensor lm"),
        (placed({"visual.a": [0, 1], "lm": [1, 4]}, 8), "no tensor covers bytes 4 to 8"),
        (placed({"lm": [0, 1], "visual.0": [1, 8], "visual.4": [4, 8]}, 8), "overlap"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_broken_weights_are_refused(hub, refusal, weights, message):
    hub.publish(files_of(QWEN) | {WEIGHTS: weights})
    assert message in refusal()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (with_settings(files_of(DINO), "config.json", model_type="idefics3"), 'model_type is "idefics3"'),
        (files_of(DINO) | {"config.json": b'{"architecture": "resnet18"}'}, "a timm checkpoint, of resnet18"),
        ({"open_clip_config.json": b"{}", "open_clip_model.safetensors": b""}, "an open_clip checkpoint"),
        (files_of(DINO) | {"config.json": b"<html>"}, "config.json: not JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_run_is_refused_before_its_weights(hub, refusal, tmp_path, files, message):
    hub.publish(files)
    assert message in refusal()
    assert not hub.store.seen and not (tmp_path / ".cache").exists()


def test_a_sentence_transformer_comes_from_its_subfolder(hub, embed):
    hub.publish(as_sentence_transformer(files_of(DINO)))
    first = embed(NAME)
    hub.front.seen.clear()
    assert np.array_equal(first, embed(NAME)) and np.array_equal(first, embed(DINO))
    assert not hub.front.seen
