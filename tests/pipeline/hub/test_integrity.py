"""Caches that are shared, partly filled or damaged."""

import json
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import numpy as np
import pytest

from tests.support.checkpoints import WEIGHTS, files_of, large_model, tensors_of, write_files
from tests.support.mock_hub import NAME, Service, etag
from tests.support.program import DINO, GOLDEN, PROGRAM
from tests.support.waiting import PATIENCE

VIDEO_MODEL = GOLDEN / "models" / "qwen3_5"
VIDEO = "video_preprocessor_config.json"


@pytest.fixture(params=["whole", "tower"])
def tensors(request, hub):
    """Publishes a model for one cache or the other, and returns what its weights must hold."""
    if request.param == "whole":
        return tensors_of(files_of(DINO)[WEIGHTS])
    files, tower = large_model()
    hub.publish(files)
    return tower


def drafts(home):
    return list(home.rglob("*.incomplete"))


def hold_downloads(hub, count):
    """Holds back the first `count` answers that continue a draft.

    Returns a semaphore that counts them as they arrive, and the event that lets each go.
    """
    arrived, gates = threading.Semaphore(0), [threading.Event() for _ in range(count)]
    waiting, held = list(gates), set()
    data = hub.commits[hub.refs["main"]][WEIGHTS]
    header_end = 8 + int.from_bytes(data[:8], "little")

    def hold(request):
        first, last = (int(n) for n in request.seen.range.removeprefix("bytes=").split("-"))
        if first > 0 and last >= header_end and waiting and request.client_address not in held:
            held.add(request.client_address)
            gate = waiting.pop(0)
            arrived.release()
            gate.wait(PATIENCE)

    hub.before_weights = hold
    return arrived, gates


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_downloads_are_right_where_locks_do_not_work(hub, pull, tensors, tmp_path, order):
    """Once its file is gone, a lock is granted twice, as on some shared file systems."""
    hub.cuts = [1000]  # so that a whole file has a second answer too
    arrived, gates = hold_downloads(hub, 2)
    with ThreadPoolExecutor() as pool:
        pulls = []
        for _ in gates:
            for lock in tmp_path.rglob("*.lock"):
                lock.unlink()
            pulls.append(pool.submit(pull))
            assert arrived.acquire(timeout=PATIENCE)
        for index in order:
            gates[index].set()
            assert tensors_of((pulls[index].result() / WEIGHTS).read_bytes()) == tensors
    assert not drafts(tmp_path)


def test_a_download_that_was_killed_resumes(hub, pull, env, tmp_path):
    hub.cuts = [5000]
    arrived, (gate,) = hold_downloads(hub, 1)
    with subprocess.Popen([PROGRAM, "pull", NAME], env=env, cwd=tmp_path) as process:
        held = arrived.acquire(timeout=PATIENCE)
        process.kill()
    assert held
    assert files_of(pull()) == files_of(DINO)
    assert hub.store.seen[-1].range.startswith("bytes=5000-") and not drafts(tmp_path)
    gate.set()


@pytest.mark.parametrize("where", ["end", "middle"])
def test_what_is_on_disk_is_checked(hub, refusal, tmp_path, where):
    def meddle(request):
        if request.seen.range.startswith("bytes=5000-"):
            (draft,) = drafts(tmp_path)
            with draft.open("r+b") as file:
                file.seek(1 << 20 if where == "end" else 4000)
                file.write(b"other")

    hub.cuts, hub.before_weights = [5000], meddle
    assert ("the disk holds" if where == "end" else "SHA-256") in refusal()
    assert not list(tmp_path.rglob(WEIGHTS)) and not drafts(tmp_path)


@pytest.mark.parametrize("flaw", ["hole", "shared"])
def test_a_towers_doubtful_draft_is_not_trusted(hub, pull, refusal, tmp_path, flaw):
    files, tower = large_model()
    hub.publish(files)
    hub.cuts = [1 << 30] * 3 + [20000] + [0] * 6
    refusal()
    (draft,) = drafts(tmp_path)
    data = draft.read_bytes()
    if flaw == "hole":
        draft.write_bytes(data[:-10000] + bytes(9000) + data[-1000:])
    else:  # as two processes of release 0.1.0 left it
        draft.unlink()
        draft.with_name(f"{etag(WEIGHTS, files[WEIGHTS])}.incomplete").write_bytes(data + data[-999:])
    assert tensors_of((pull() / WEIGHTS).read_bytes()) == tower
    assert not drafts(tmp_path)


def test_a_file_that_is_cut_on_the_hub_is_not_published(hub, refusal, tmp_path):
    hub.publish(files_of(DINO) | {WEIGHTS: files_of(DINO)[WEIGHTS][:-1]})
    assert f"{WEIGHTS}: is truncated" in refusal()
    assert not list(tmp_path.rglob(WEIGHTS)) and not drafts(tmp_path)


DAMAGE = {
    "cut": lambda data: data[:-100],
    "grown": lambda data: data + data[-100:],
    "flipped": lambda data: data[:-1] + bytes([data[-1] ^ 1]),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_pull_repairs_weights(hub, pull, run, tensors, damage):
    weights = pull() / WEIGHTS
    assert "fetched again" not in run("pull", NAME).stderr
    weights.write_bytes(DAMAGE[damage](weights.read_bytes()))
    assert f"{WEIGHTS} differs from the hub's, and is fetched again" in run("pull", NAME).stderr
    assert tensors_of(weights.read_bytes()) == tensors


def test_pull_repairs_settings(pull):
    folder = pull()
    (folder / "config.json").write_bytes(b"{")
    settings = folder / "preprocessor_config.json"
    settings.write_text(settings.read_text().replace("0.485", "0.584"))
    assert files_of(pull()) == files_of(DINO)


def test_a_cut_file_is_never_used(hub, pull, refusal, embed, tensors):
    weights, right = pull() / WEIGHTS, embed(NAME)
    weights.write_bytes(DAMAGE["cut"](weights.read_bytes()))
    assert f"{WEIGHTS}: is truncated" in refusal(HF_HUB_OFFLINE=1)
    hub.publish(files_of(GOLDEN / "models" / "vit"))  # only `pull` may move on to this
    assert np.array_equal(embed(NAME), right)
    assert tensors_of(weights.read_bytes()) == tensors


@pytest.fixture
def partly_cached(hub, repository):
    """What transformers leaves if nobody asks it for the video processor."""
    files = files_of(VIDEO_MODEL)
    commit = hub.publish(files)
    cached = {f"snapshots/{commit}/{name}": data for name, data in files.items() if name != VIDEO}
    absent = {f".no_exist/{commit}/preprocessor_config.json": b""}
    write_files(repository, cached | absent | {"refs/main": commit.encode()})
    return commit


@pytest.fixture
def describe(run):
    def describe(model=NAME, **variables):
        done = run("info", "--json", "--model", model, "--device", "cpu", **variables)
        return json.loads(done.stdout)["fingerprint"], done.stderr

    return describe


def test_a_partly_cached_snapshot_is_completed(hub, partly_cached, describe, repository):
    hub.publish(files_of(DINO))  # only `pull` may move on to this
    assert describe()[0] == describe(VIDEO_MODEL)[0]
    assert not hub.store.seen and (repository / "refs/main").read_text() == partly_cached
    hub.front.seen.clear()
    assert "the cache lacks" not in describe()[1] and not hub.front.seen


def test_an_absent_file_is_asked_for_once(hub, pull, describe, repository):
    pull()
    shutil.rmtree(repository / ".no_exist")
    for asked in (True, False):
        hub.front.seen.clear()
        describe()
        assert any("/processor_config.json" in seen.path for seen in hub.front.seen) == asked


def test_without_the_hub_a_partly_cached_snapshot_is_used_with_a_warning(
    hub, partly_cached, describe, repository
):
    with closing(Service(lambda request: request.hang_up())) as dead:
        for variables in ({"HF_HUB_OFFLINE": 1}, {"HF_ENDPOINT": dead.url}):
            assert f"the cache lacks {VIDEO}" in describe(**variables)[1]
        assert len(dead.seen) == 1 and not hub.front.seen
    del hub.refs[partly_cached]  # a mirror that lacks the commit knows nothing of its files
    assert f"the cache lacks {VIDEO}" in describe()[1]
    assert not list(repository.glob(f".no_exist/*/{VIDEO}"))
