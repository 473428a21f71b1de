"""`fovea embed` with a folder for --out. test_cli_library.py has what it shares with `fovea index`."""

import os
import shutil
import signal
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import zmq
from PIL import Image

from tests.support.media import encoded
from tests.support.needs import need_module
from tests.support.program import (
    DINO,
    PHOTO,
    PICTURES,
    QWEN,
    expected,
    fovea,
    info,
    on_cpu,
    read_store,
    relative_error,
    start,
)
from tests.support.waiting import PATIENCE, wait_until


def copies(files, folder):
    folder.mkdir()
    return [shutil.copy(file, folder) for file in files]


@pytest.mark.parametrize("output", ["pooled", "tokens"])
def test_a_folder_becomes_shards_in_order(source, output, server, tmp_path):
    pictures = [copy for n in range(3) for copy in copies(sorted(PICTURES.glob("*.*")), tmp_path / str(n))]
    flags = ["--shard-files", 6] + (["--output", output] if output == "tokens" else [])
    out = tmp_path / "new" / "out"
    fovea("embed", *source, *pictures, *flags, "--out", out)
    header, lines = read_store(out)
    assert (header["format"], header["version"], header["output"]) == ("fovea-embeddings", 1, output)
    assert header["fingerprint"] == info("--server", server.endpoint)["fingerprint"]
    assert [line["path"] for line in lines] == [str(path) for path in pictures]
    assert [line["shard"] for line in lines] == [f"shard-{i // 6:05}.npy" for i in range(len(pictures))]
    assert set(os.listdir(out)) == {"manifest.jsonl"} | {line["shard"] for line in lines}
    for line in lines:
        assert relative_error(line["array"], np.atleast_2d(expected(QWEN, Path(line["path"]), output))) < 5e-5


def test_bad_files_are_skipped_with_reasons(source, tmp_path):
    (tmp_path / "a cut.jpg").write_bytes(PHOTO.read_bytes()[:1500])
    (tmp_path / "b empty").touch()
    os.mkfifo(tmp_path / "c pipe")
    (tmp_path / "d dangling").symlink_to("nowhere")
    (tmp_path / "e loop").symlink_to(tmp_path)
    (tmp_path / "f deep").mkdir()
    shutil.copy(PHOTO, tmp_path / "f deep" / "photo.txt")
    (tmp_path / "out").mkdir()
    done = fovea("embed", *source, tmp_path, "--out", tmp_path / "out", code=3)
    *bad, good = read_store(tmp_path / "out")[1]
    assert [Path(line["path"]).name for line in bad] == ["a cut.jpg", "b empty", "c pipe", "d dangling"]
    for line in bad:
        assert f"{line['path']}: {line['error']['message']}" in done.stderr
    assert bad[0]["error"]["code"] == "bad_media"
    assert relative_error(good["array"][0], expected(QWEN, PHOTO, "pooled")) < 5e-5


def test_embedding_nothing_is_a_failure(tmp_path):
    (tmp_path / "notes").write_text("no picture")
    fovea("embed", *on_cpu(DINO), tmp_path / "notes", "--out", tmp_path / "out", code=1)
    assert [line["error"]["code"] for line in read_store(tmp_path / "out")[1]] == ["bad_media"]


def test_any_file_name_works(tmp_path):
    names = [b"--help", b'quote" back\\slash', b"new\nline\x1b[2J", "猫\u2028.jpg".encode(), b"latin \xe9"]
    paths = [os.fsdecode(name) for name in names]
    for path in paths:
        shutil.copy(PHOTO, tmp_path / path)
    fovea("embed", *on_cpu(DINO), "--out", "out", "--", *paths, cwd=tmp_path)
    lines = read_store(tmp_path / "out")[1]
    assert [line["path"].encode() for line in lines[:-1]] == names[:-1]
    assert (lines[-1]["path"], bytes.fromhex(lines[-1]["path_hex"])) == ("latin ?", names[-1])
    assert "0 of 5 files are left" in fovea("embed", *on_cpu(DINO), "--out", "out", ".", cwd=tmp_path).stderr


def test_a_used_folder_is_refused(tmp_path):
    (tmp_path / "precious").touch()
    assert "not empty" in fovea("embed", *on_cpu(DINO), PICTURES, "--out", tmp_path, code=1).stderr
    assert os.listdir(tmp_path) == ["precious"]


def test_videos_among_pictures_get_a_row_for_each_frame(serve, video, tmp_path):
    fovea("embed", "--server", serve("dinov2").endpoint, PHOTO, video, "--num-frames", 4, "--out", tmp_path)
    header, (picture, clip) = read_store(tmp_path)
    assert header["options"] == {"type": "auto", "num_frames": 4}
    assert (picture["shape"], clip["shape"], clip["row"], clip["rows"]) == ([64], [4, 64], 1, 4)
    assert clip["timestamps"] == [0, 1.3, 2.6, 3.9]


def test_a_folder_may_hold_streams_and_damaged_videos(serve, tmp_path):
    need_module("ffmpeg")
    (tmp_path / "in").mkdir()
    files = {
        name: encoded(name, "testsrc2=s=96x64:d=1", "").read_bytes() for name in ("a.mts", "b.flv", "c.ogv")
    }
    middle = len(files["a.mts"]) // 192 // 4 * 192
    files |= {
        "cut.flv": files["b.flv"][:-99],
        "lossy.mts": files["a.mts"][:middle] + files["a.mts"][middle + 960 :],
    }
    for name, data in files.items():
        (tmp_path / "in" / name).write_bytes(data)
    command = ["embed", "--server", serve("dinov2").endpoint, tmp_path / "in", "--num-frames", 8, "--out"]
    for flags, damaged in (([], "bad_media"), (["--salvage"], True)):
        fovea(*command, tmp_path / str(damaged), *flags, code=3)
        lines = read_store(tmp_path / str(damaged))[1]
        outcomes = [line.get("error", {}).get("code", line.get("salvaged")) for line in lines]
        assert outcomes == [None, None, "unsupported", damaged, damaged]


def test_a_file_that_is_too_large_costs_only_itself(serve, tmp_path):
    server = serve(max_request_bytes=PHOTO.stat().st_size + 2000)
    (tmp_path / "large").write_bytes(PHOTO.read_bytes() * 3)
    *first, last = (shutil.copy(PHOTO, tmp_path / str(number)) for number in range(10))
    fovea(
        "embed",
        "--server",
        server.endpoint,
        *first,
        tmp_path / "large",
        last,
        "--out",
        tmp_path / "o",
        code=3,
    )
    codes = [line.get("error", {}).get("code") for line in read_store(tmp_path / "o")[1]]
    assert codes == [None] * 9 + ["too_large", None]


# ---- Resuming ----


@pytest.fixture(scope="module")
def album(tmp_path_factory):
    """Pictures that all differ, and what one unbroken run makes of them."""
    folder, out = tmp_path_factory.mktemp("album"), tmp_path_factory.mktemp("whole")
    for index, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (60, 8, 8, 3), np.uint8)):
        Image.fromarray(pixels).save(folder / f"{index}.png")
    fovea("embed", *on_cpu(DINO), folder, "--out", out)
    return folder, contents(out)


def contents(folder):
    """Paths, and the shards end to end. Nothing else may be in the folder."""
    lines = read_store(folder)[1]
    shards = sorted({line["shard"] for line in lines})
    assert sorted(os.listdir(folder)) == ["manifest.jsonl", *shards]
    return [line["path"] for line in lines], b"".join(np.load(folder / name).tobytes() for name in shards)


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


class Relay:
    """Passes requests to a server only when told to, so that a client cannot get ahead of the test."""

    def __init__(self, server):
        self.back = server.client().socket
        self.front = zmq.Context.instance().socket(zmq.ROUTER)
        self.front.bind("tcp://127.0.0.1:0")
        self.endpoint = self.front.last_endpoint.decode()

    def pass_on_until(self, condition):
        def step():
            # In this order, no request is passed on that was sent after the condition came true.
            asked, done = self.front.poll(0), condition()
            if asked and not done:
                peer, *request = self.front.recv_multipart()
                self.back.send_multipart(request)
                self.front.send_multipart([peer, *self.back.recv_multipart()])
            return done

        wait_until(step)

    def close(self):
        self.front.close(linger=0)


def test_stopped_runs_add_up_to_an_unbroken_one(album, serve, tmp_path):
    """Each signal finds its run unfinished, since a request holds at most twice the files of the last."""
    command = ["embed", album[0], "--shard-files", 1, "--concurrency", 1, "--out", tmp_path]
    with closing(Relay(serve("dinov2"))) as relay:
        for shard, ending in (1, signal.SIGKILL), (6, signal.SIGINT), (30, signal.SIGKILL):
            milestone = tmp_path / f"shard-{shard:05}.npy"
            assert not milestone.exists()
            with start(*command, "--server", relay.endpoint, "--no-shm") as process:
                relay.pass_on_until(milestone.exists)
                process.send_signal(ending)
                message = process.communicate(timeout=PATIENCE)[1]  # though no more answers come
            assert process.returncode == (1 if ending == signal.SIGINT else -ending), message
            if ending == signal.SIGINT:
                assert (
                    f"interrupted; {60 - len(contents(tmp_path)[0])} files are left, and the same" in message
                )
    assert "resuming: " in fovea(*command, *on_cpu(DINO)).stderr
    assert contents(tmp_path) == album[1]


@pytest.mark.parametrize(("lines", "more_bytes"), [(1, 0), (1, 9), (21, 0), (30, 0), (30, 30), (60, 1)])
def test_a_crash_anywhere_in_the_manifest_is_repaired(lines, more_bytes, album, tmp_path):
    command = ["embed", *on_cpu(DINO), album[0], "--out", tmp_path]
    fovea(*command, "--shard-files", 20)
    manifest = tmp_path / "manifest.jsonl"
    os.truncate(manifest, sum(map(len, manifest.read_bytes().splitlines(True)[:lines])) + more_bytes)
    (tmp_path / "shard-00003.npy.partial").write_bytes(b"half")
    fovea(*command)
    assert contents(tmp_path) == album[1]


def test_new_files_are_added_however_the_folder_is_spelt(tmp_path):
    home = tmp_path / "home"
    (home / "photos").mkdir(parents=True)

    def add(name, cwd, spelling):
        shutil.copy(PHOTO, home / "photos" / name)
        fovea("embed", *on_cpu(DINO), spelling, "--out", home / "out", cwd=cwd)
        return [line["path"] for line in read_store(home / "out")[1]]

    add("b", home, "photos")
    assert add("a", home, "./photos/") == ["photos/b", "./photos/a"]
    home = home.rename(tmp_path / "moved")
    assert add("c", home, "photos")[2:] == ["photos/c"]
    assert read_store(home / "out")[0]["directory"] == str(home)
    assert add("d", home / "photos", "../photos")[3:] == [f"{home}/photos/d"]
    assert add("e", tmp_path, home / "photos")[4:] == [f"{home}/photos/e"]


def test_skipped_files_are_tried_again_when_changed_or_asked(serve, tmp_path):
    (tmp_path / "late").touch()
    paths = [tmp_path / "late", PHOTO, "--out", tmp_path / "out"]
    strict = serve("dinov2", max_source_pixels=1000)
    fovea("embed", "--server", strict.endpoint, *paths, code=1)
    before = snapshot(tmp_path / "out")
    fovea("embed", *on_cpu(DINO), *paths, code=1)
    assert snapshot(tmp_path / "out") == before
    fovea("embed", *on_cpu(DINO), *paths, "--retry-skipped", code=3)
    shutil.copy(PICTURES / "odd.png", tmp_path / "late")
    fovea("embed", *on_cpu(DINO), *paths)
    assert contents(tmp_path / "out")[0] == [str(PHOTO), str(tmp_path / "late")]


@pytest.mark.parametrize(
    ("change", "word"),
    [
        (on_cpu(QWEN), "fingerprint"),
        (["--dtype", "f16"], "dtype"),
        (["--normalize"], "normalize"),
        (["--output", "tokens"], "output"),
        (["--fit", "stretch"], "options"),
        (["--fps", 1], "options"),
    ],
)
def test_other_vectors_are_refused(change, word, tmp_path):
    command = ["embed", *on_cpu(DINO), PHOTO, "--out", tmp_path]
    fovea(*command)
    before = snapshot(tmp_path)
    assert f"was made with {word} " in fovea(*command, *change, code=1).stderr
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version":1', b'"version":2', "format version 2"),
        (b"fovea-embeddings", b"other", "is not fovea's"),
    ],
)
def test_an_index_of_another_format_is_left_alone(old, new, message, tmp_path):
    command = ["embed", *on_cpu(DINO), PHOTO, "--out", tmp_path]
    fovea(*command)
    manifest = tmp_path / "manifest.jsonl"
    manifest.write_bytes(manifest.read_bytes().replace(old, new))
    before = snapshot(tmp_path)
    assert message in fovea(*command, code=1).stderr
    assert snapshot(tmp_path) == before


def test_a_dead_server_stops_the_run_and_skips_nothing(waiting, tmp_path):
    """Until then the run holds its folder, as the server holds its request."""
    with start("embed", "--server", waiting.endpoint, "--outage", 0.1, PHOTO, "--out", tmp_path) as first:
        wait_until(lambda: waiting.metric("queued_patches"))
        assert "another fovea" in fovea("embed", *on_cpu(QWEN), PHOTO, "--out", tmp_path, code=1).stderr
        waiting.end_with(signal.SIGKILL)
        assert "1 files are left" in first.communicate(timeout=PATIENCE)[1]
    assert read_store(tmp_path)[1] == []
