"""The Python client against real servers."""

import asyncio
import base64
import errno
import io
import itertools
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pytest
import zmq.auth
from PIL import Image

import fovea
import fovea.index
from tests.support import program
from tests.support.package import animation, file_of, noise
from tests.support.program import DINO, PHOTO, PICTURES, PROGRAM, QWEN, expected, relative_error
from tests.support.waiting import PATIENCE, growing_limits, wait_until

pytestmark = pytest.mark.usefixtures("patient")


def same(a, b):
    return np.array_equal(a.numpy(), b.numpy())


@pytest.mark.parametrize("path", sorted(PICTURES.glob("*.*")), ids=lambda path: path.name)
def test_every_form_of_a_picture_gives_the_reference(client, path):
    tokens = client.embed(path)
    assert relative_error(tokens.numpy(), expected(QWEN, path, "tokens")) < 5e-5
    with Image.open(path) as image:
        for form in (str(path), path.read_bytes(), memoryview(path.read_bytes()), fovea.Picture(path), image):
            assert same(client.embed(form), tokens)


class Trickle(io.RawIOBase):
    """A stream that cannot seek, and gives less than is asked for, as a socket does."""

    def __init__(self, chunks):
        self.chunks = iter(chunks)

    def read(self, size):
        return next(self.chunks, b"")


def test_open_files_and_data_urls(client):
    content, reference = PHOTO.read_bytes(), client.embed(PHOTO)
    with open(PHOTO, "rb") as file, tempfile.SpooledTemporaryFile() as upload:
        upload.write(content)
        file.seek(7)
        url = "data:image/jpeg;base64," + base64.b64encode(content).decode()
        trickle = Trickle([content[:100], content[100:]])
        for form in file, upload, io.BytesIO(content), fovea.Picture(file), trickle, url:
            assert same(client.embed(form), reference)
        assert (file.tell(), upload.tell()) == (7, len(content))
        with pytest.raises(TypeError, match=r"use embed\(\)"):
            next(client.map(file))
    gif, _ = animation(4)
    assert same(client.embed(fovea.Video(io.BytesIO(gif))), client.embed(fovea.Video(gif)))
    assert same(client.embed(fovea.Frames([io.BytesIO(content)])), client.embed(fovea.Frames([content])))
    assert reference.tolist() == reference.numpy().tolist()


class Upload:
    async def read(self, size):
        return b""


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "I;16", "CMYK"])
def test_pillow_modes_match_their_files(client, mode):
    wide = Image.fromarray(noise(64, 128).view("<u2"))
    image = wide if mode == "I;16" else Image.fromarray(noise(64, 64, 4)).convert(mode)
    file = file_of(image, "JPEG" if mode == "CMYK" else "PNG")
    assert same(client.embed(Image.open(io.BytesIO(file))), client.embed(file))


def test_arrays_and_raw_frames(client):
    rgb = noise(64, 96, 3)
    reference = client.embed(file_of(Image.fromarray(rgb)))
    padded = np.pad(rgb.reshape(64, -1), ((0, 0), (0, 32))).tobytes()
    assert same(client.embed(rgb), reference)
    assert same(client.embed(fovea.Raw(rgb[..., ::-1], "bgr")), reference)
    assert same(client.embed(fovea.Raw(padded, "rgb", width=96, height=64, stride=320)), reference)

    grey = noise(64, 96)
    nv12 = np.vstack([grey, np.full((32, 96), 128, np.uint8)])
    yuyv = np.dstack([grey, np.full_like(grey, 128)])
    for name, pixels in {"nv12": nv12, "nv21": nv12, "yuyv": yuyv, "uyvy": yuyv[..., ::-1]}.items():
        frame = fovea.Raw(pixels, name, range="full")
        assert same(client.embed(frame), client.embed(grey))


def test_a_buffer_may_be_reused_at_once(client):
    frame = noise(64, 64, 3)
    reference = client.embed(frame)
    future = client.submit(frame)
    frame[:] = 0
    assert same(future.result(), reference)


@pytest.mark.parametrize(
    ("media", "kind", "message"),
    [
        (b"not a picture", fovea.Error, "(?i)not a|unknown|recognis"),
        (PHOTO.read_bytes()[:900], fovea.BadMedia, "JPEG"),
        (noise(3, 64, 64), fovea.BadMedia, r"shape \(3, 64, 64\)"),
        (np.zeros((8, 8, 3)), fovea.BadMedia, "float64"),
        (fovea.Raw(b"123", "rgb"), fovea.BadMedia, "a width and a height"),
        (fovea.Raw(noise(8, 8, 4), "bgr"), fovea.BadMedia, "bgr needs"),
        (fovea.Frames([]), fovea.BadMedia, "empty"),
        (fovea.Frames([noise(8, 8), PHOTO]), fovea.BadMedia, "frame 1 is a file"),
        (bytes(9 << 20), fovea.TooLarge, "max_request_bytes"),
        ([PHOTO], TypeError, "use map"),
        ("/no/such/file", FileNotFoundError, "such"),
        ("a red fox", FileNotFoundError, "a string is a file's path"),
        ("A" * 10**5, OSError, "^.{,300}$"),
        ("data:image/png;base64,A", fovea.BadMedia, "data URL"),
        (io.StringIO("words"), TypeError, "binary mode"),
        (Upload(), TypeError, "await"),
        (io.BytesIO(bytes(9 << 20)), fovea.TooLarge, "max_request_bytes"),
        (Trickle(itertools.repeat(bytes(1 << 16))), fovea.TooLarge, "max_request_bytes"),
        (fovea.Frames([b"x"], timestamps=[1 / 3] * 60_000), fovea.TooLarge, "max_header_bytes"),
    ],
    ids=itertools.count(),
)
def test_bad_inputs(client, media, kind, message):
    with pytest.raises(kind, match=message):
        client.embed(media)
    assert client.embed(PHOTO, output="pooled").shape == (24,)


def test_a_huge_file_is_not_read(client, tmp_path):
    with open(tmp_path / "huge", "wb") as file:
        file.truncate(1 << 40)
    with pytest.raises(fovea.TooLarge, match="huge has"):
        client.embed(tmp_path / "huge")


def test_bad_options(client):
    with pytest.raises(TypeError, match="'normalise' is no option"):
        client.embed(PHOTO, normalise=True)
    with pytest.raises(fovea.BadRequest, match="dtype"):
        client.embed(PHOTO, dtype="f64")
    with pytest.raises(fovea.BadRequest, match="finite"):
        client.embed(PHOTO, deadline_ms=float("nan"))
    with pytest.raises(fovea.BadRequest, match=r"stream is .*Unicode"):
        client.submit(PHOTO, stream=os.fsdecode(b"\xff"))
    with pytest.raises(fovea.Mismatch):
        client.embed(PHOTO, fingerprint=client.info()["fingerprint"], max_pixels=np.int64(4096))


@pytest.mark.parametrize("output", ["tokens", "pooled"])
@pytest.mark.parametrize(("dtype", "bound"), [("f16", 1e-3), ("bf16", 4e-3), ("int8", 2e-2), ("fp8", 5e-2)])
def test_narrow_types(client, output, dtype, bound):
    exact = client.embed(PHOTO, output=output).numpy()
    narrow = client.embed(PHOTO, output=output, dtype=dtype)
    assert 0 < relative_error(np.asarray(narrow, np.float32), exact) < bound
    assert narrow.values.shape == exact.shape and (narrow.scales is None) == dtype.endswith("16")


def test_binary(client):
    signs = client.embed(PHOTO).numpy() > 0
    binary = client.embed(PHOTO, dtype="binary")
    assert np.array_equal(binary.numpy(), signs) and np.array_equal(binary.values, np.packbits(signs, axis=1))


def test_shared_memory_gives_the_same_arrays_and_they_last(qwen, client, monkeypatch):
    monkeypatch.setattr("fovea._regions._LEAST_SHARE", 1001)  # so that several threads copy
    pictures = [noise(32 * size, 64, 3, seed=size) for size in range(1, 7)]
    shared = list(client.map(pictures, concurrency=3))
    with fovea.Client(qwen.endpoint, shared_memory=False) as plain:
        for one, other in zip(shared, plain.map(pictures), strict=True):
            assert one.shared and not other.shared and same(one, other)
            assert one.numpy().flags.writeable and other.numpy().flags.writeable


def test_replies_take_the_socket_when_shared_memory_runs_out(serve):
    server = serve("dinov2", shm_bytes="1MiB")
    with ExitStack() as stack:
        clients = [stack.enter_context(fovea.Client(server.endpoint)) for _ in range(17)]  # 64 KiB each
        first, *_, last = (client.embed(PHOTO, output="tokens") for client in clients)
    assert first.shared and not last.shared and same(first, last)


def test_video_frames_plan_and_parts(client):
    gif, frames = animation(40)
    video = fovea.Video(gif, num_frames=4)
    whole, plan = client.embed(video), client.plan(video)
    assert whole.frames == [0, 13, 26, 39] and whole.timestamps == pytest.approx([0.65, 3.25])
    assert (plan.shape, plan.grid_thw, plan.timestamps) == (whole.shape, whole.grid_thw, whole.timestamps)
    chosen = [frames[i] for i in whole.frames]
    for form in (chosen, np.stack(chosen), [file_of(Image.fromarray(frame)) for frame in chosen]):
        listed = client.embed(fovea.Frames(form, timestamps=np.array(whole.frames) / 10))
        assert same(listed, whole) and listed.timestamps == pytest.approx(whole.timestamps)

    long = fovea.Frames(noise(24, 64, 64))
    for dtype in ("f32", "int8"):
        parts = list(client.parts(long, dtype=dtype))
        assert np.array_equal(np.concatenate(parts), client.embed(long, dtype=dtype))
    with pytest.raises(fovea.Error):
        list(client.parts(fovea.Video(gif[:20])))


def test_a_stream_keeps_its_newest_frame(client):
    frames = [noise(192, 192, seed=seed) for seed in range(30)]

    def burst():
        *older, last = [client.submit(frame, stream="door") for frame in frames]
        assert same(last.result(), client.embed(frames[-1]))
        errors = {type(future.exception()) for future in older} - {type(None)}
        assert errors <= {fovea.Cancelled}
        return errors

    wait_until(burst)  # a server that keeps up with a burst has no frame to drop


def test_map_keeps_order_and_bad_inputs_fail_alone(client):
    inputs = [PHOTO, b"junk", "/no/such/file", noise(64, 64), noise(2, 2, 2), bytes(9 << 20), PHOTO]
    results = list(client.map(inputs, concurrency=3, output="pooled"))
    assert [isinstance(r, fovea.Error) for r in results] == [False, True, True, False, True, True, False]
    assert same(results[3], client.embed(inputs[3], output="pooled"))
    with pytest.raises(fovea.BadRequest):
        list(client.map(inputs, dtype="f64"))


def test_whatever_is_wrong_with_one_input_fails_it_alone(client):
    frame, (gif, _) = noise(64, 64, 3), animation(4)
    closed = io.BytesIO()
    closed.close()
    bad = [
        frame[10:10],
        None,  # what cv2.imread gives for a bad file
        closed,
        "nul\0",
        Image.open(io.BytesIO(PHOTO.read_bytes()[:900])),
        fovea.Raw(frame, "rgb", stride=0),
        fovea.Raw(b"x", os.fsdecode(b"\xff"), width=1, height=1),
        fovea.Video(gif, fps=-1),
        fovea.Video(gif, fps=float("nan")),
        fovea.Video(gif, fps="fast"),
        fovea.Video(gif, fps=1, num_frames=2),
        fovea.Video(gif, start=2, end=1),
        fovea.Frames([frame], timestamps=[0, 1]),
        fovea.Frames([frame, frame], timestamps=[1, 0]),
    ]
    *errors, last = client.map([*bad, frame], output="pooled")
    assert [getattr(error, "of_item", None) for error in errors] == [True] * len(bad)
    assert same(last, client.embed(frame, output="pooled"))
    with pytest.raises(TypeError, match="is no option"):
        list(client.map([frame], normalise=True))


@pytest.mark.parametrize("number", [errno.EMFILE, errno.ENFILE, errno.ENOMEM])
def test_map_does_not_blame_a_file_for_what_the_process_lacks(client, number):
    class Starved:
        def __fspath__(self):
            raise OSError(number, os.strerror(number))

    with pytest.raises(OSError, match=os.strerror(number)):
        list(client.map([Starved()]))


def test_map_reads_only_so_far_ahead(client):
    counter = itertools.count()
    results = client.map((noise(64, 64) for _ in counter), concurrency=4)
    assert len(list(itertools.islice(results, 10))) == 10
    assert next(counter) <= 13


def test_small_arrays_are_aligned(client):
    assert all(e.numpy().flags.aligned for e in client.map([noise(64, 64)] * 16, output="pooled"))


def test_threads_share_a_client(client):
    pictures = [noise(64, 64, seed=seed) for seed in range(16)]
    with ThreadPoolExecutor(8) as pool:
        assert all(map(same, pool.map(client.embed, pictures), client.map(pictures)))


def test_asyncio(qwen, client):
    pictures = [noise(64, 64, seed=seed) for seed in range(6)]
    references = list(client.map(pictures))
    clip = fovea.Frames(pictures)

    async def source():
        for picture in [*pictures, b"junk"]:
            yield picture

    async def main():
        async with fovea.AsyncClient(qwen.endpoint) as other:
            assert (await other.info())["dim"] == 24
            assert all(map(same, await asyncio.gather(*map(other.embed, pictures)), references))
            *good, bad = [result async for result in other.map(source(), concurrency=2)]
            assert len(good) == 6 and all(map(same, good, references)) and isinstance(bad, fovea.Error)
            assert (await other.plan(PHOTO)).shape == client.embed(PHOTO).shape
            assert np.array_equal(np.concatenate([p async for p in other.parts(clip)]), client.embed(clip))

    asyncio.run(main())


def test_closing_leaks_no_descriptors(qwen):
    before = len(os.listdir("/proc/self/fd"))
    with fovea.Client(qwen.endpoint) as client:
        assert all(embedding.shared for embedding in client.map([noise(64, 64)] * 8))
    assert len(os.listdir("/proc/self/fd")) <= before
    with pytest.raises(RuntimeError, match="closed"):
        client.embed(PHOTO)


def run_script(script, *arguments):
    prelude = (
        "import fovea, os, resource, sys\n"
        f"fovea._policy.CONNECT_TIMEOUT = fovea._policy.SILENCE_TIMEOUT = {PATIENCE}\n"
        f"fovea._regions._GRANT_TIMEOUT_S = {PATIENCE}\n"
    )
    command = [sys.executable, "-c", prelude + script, *arguments]
    return subprocess.check_output(command, cwd=Path(fovea.__file__).parents[1], timeout=5 * PATIENCE).split()


def test_regions_take_a_quarter_of_the_descriptors_at_most(qwen):
    script = """
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
clients = [fovea.Client(sys.argv[1]) for _ in range(3)]
before = len(os.listdir("/proc/self/fd"))
results = [r for client in clients for r in client.map([sys.argv[2]] * 32, max_pixels=4096)]
print(sum(isinstance(r, fovea.Error) for r in results), results[0].shared)
print(len(os.listdir("/proc/self/fd")) - before)
"""
    errors, shared, grown = run_script(script, qwen.endpoint, PHOTO)
    assert (errors, shared) == (b"0", b"True") and int(grown) <= 16


def test_a_forked_child_holds_no_region(qwen):
    script = """
def count():
    return sum("memfd" in os.path.realpath(f"/proc/self/fd/{n}") for n in os.listdir("/proc/self/fd"))
client = fovea.Client(sys.argv[1])
client.embed(sys.argv[2])
if not os.fork():
    print(count(), flush=True)
    os._exit(0)
os.wait()
print(count(), client.embed(sys.argv[2]).shared)
"""
    assert run_script(script, qwen.endpoint, PHOTO) == [b"0", b"1", b"True"]


def test_idle_regions_are_given_back(client, monkeypatch):
    def regions():
        return sum("memfd" in os.path.realpath(link) for link in Path("/proc/self/fd").iterdir())

    def burst():
        list(client.map([noise(128, 128)] * 8))
        return regions() > before + 1

    before = regions()
    monkeypatch.setattr("fovea._regions._IDLE_S", float("inf"), raising=False)
    wait_until(burst)  # a server that keeps up with a burst needs only one
    monkeypatch.setattr("fovea._regions._IDLE_S", 0)
    wait_until(lambda: regions() == before + 1)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL], ids=lambda ending: ending.name)
def test_replicas_restart_in_turn_and_no_request_fails(ending, serve, tmp_path):
    pictures = [noise(64, 64, seed=seed) for seed in range(7)]
    servers = [serve(bind=f"ipc://{tmp_path}/{name}", threads=1) for name in "ab"]
    with fovea.Client([server.endpoint for server in servers]) as client:
        references = list(client.map(pictures))
        results = zip(client.map(itertools.cycle(pictures), concurrency=8), itertools.cycle(references))
        answered = []

        def take(count):
            for result, reference in itertools.islice(results, count):
                assert same(result, reference)
                answered.append(result.endpoint)
            return answered[-count:]

        for old in servers:
            take(8)
            old.process.send_signal(ending)
            take(16)
            old.expected_status = old.process.wait(PATIENCE)
            take(8)
            serve(bind=old.endpoint, threads=1)
            wait_until(lambda endpoint=old.endpoint: endpoint in take(4))


def test_a_lone_server_restarts_with_the_same_model_and_then_with_another(serve, tmp_path, caplog):
    first = serve(bind=f"ipc://{tmp_path}/a")
    with fovea.Client(first.endpoint) as client:
        reference = client.embed(PHOTO)
        first.end_with(signal.SIGKILL)
        waiting = client.submit(PHOTO)
        second = serve(bind=first.endpoint)
        assert same(waiting.result(), reference)
    with fovea.Client(first.endpoint, reconnect_timeout=0) as impatient:
        second.stop()
        serve("dinov2", bind=first.endpoint)
        wait_until(lambda: f"not using {first.endpoint}" in caplog.text)
        with pytest.raises(fovea.Mismatch):
            impatient.embed(PHOTO)


def test_curve(serve, tmp_path):
    (tmp_path / "allowed").mkdir()
    server_key, server_secret = zmq.auth.create_certificates(tmp_path, "server")
    public, secret = zmq.auth.create_certificates(tmp_path / "allowed", "client")
    _, stranger = zmq.auth.create_certificates(tmp_path, "stranger")
    server = serve("dinov2", curve_key=server_secret, curve_clients=tmp_path / "allowed")
    with fovea.Client(server.endpoint, server_key=server_key, client_key=secret) as client:
        assert relative_error(client.embed(PHOTO).numpy(), expected(DINO, PHOTO, "pooled")) < 5e-5
    for keys in ({}, {"server_key": server_key, "client_key": stranger}):
        for limit in growing_limits(0.1):
            with pytest.raises(fovea.Unavailable) as refusal:
                fovea.Client(server.endpoint, connect_timeout=limit, **keys)
            if "it has not answered" not in str(refusal.value) and "no address" not in str(refusal.value):
                break
    with pytest.raises(fovea.BadRequest, match="no secret key"):
        fovea.Client(server.endpoint, server_key=server_key, client_key=public)


def test_a_server_of_ones_own_takes_settings_and_stops_cleanly():
    with (
        fovea.Server(DINO, program=PROGRAM, device="cpu", max_request_bytes="8MiB") as server,
        fovea.Client(server.endpoint) as client,
    ):
        assert client.info()["limits"]["max_request_bytes"] == 8 << 20
        assert relative_error(client.embed(PHOTO).numpy(), expected(DINO, PHOTO, "pooled")) < 5e-5
    assert server.process.returncode == 0


def test_a_server_that_cannot_start_says_why(tmp_path):
    with pytest.raises(fovea.Unavailable, match=r"config\.json"):
        fovea.Server(tmp_path, program=PROGRAM, device="cpu")


def test_a_server_ends_with_its_killed_parent():
    script = (
        "import fovea, sys\n"
        "server = fovea.Server(sys.argv[1], program=sys.argv[2], device='cpu')\n"
        "print(server.process.pid, flush=True)\n"
        "input()"
    )
    command = [sys.executable, "-c", script, DINO, PROGRAM]
    package = Path(fovea.__file__).parents[1]
    with subprocess.Popen(command, cwd=package, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as parent:
        program_link = Path(f"/proc/{int(parent.stdout.readline())}/exe")
        assert program_link.exists()
        parent.kill()
    wait_until(lambda: not program_link.exists())


def test_an_index_is_read_back(client, qwen, tmp_path):
    photos = tmp_path / "photos"
    photos.mkdir()
    files = {
        str(photos / os.fsdecode(name)): noise(64, 64, seed=len(name)) for name in (b"a", b"\xff\n", b"ccc")
    }
    for path, pixels in files.items():
        Path(f"{path}.png").write_bytes(file_of(Image.fromarray(pixels)))
    (photos / "cut.jpg").write_bytes(PHOTO.read_bytes()[:900])
    program.fovea(
        "embed", "--server", qwen.endpoint, photos, "--shard-files", 2, "--out", tmp_path / "x", code=3
    )
    with open(tmp_path / "x" / "manifest.jsonl", "a") as manifest:
        manifest.write('{"path":"torn')
    index = fovea.index.read(tmp_path / "x")
    assert list(index.errors) == [str(photos / "cut.jpg")] and len(index.paths) == 3
    for path, vector in zip(index.paths, index.vectors, strict=True):
        assert np.array_equal(vector, client.embed(path, output="pooled"))
