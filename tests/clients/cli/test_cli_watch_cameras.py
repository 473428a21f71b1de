"""`fovea watch` with cameras and servers that misbehave, and its PUB socket."""

import fcntl
import itertools
import json
import os
import re
import signal
import sys
import termios
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pytest
import zmq
import zmq.auth

from tests.support import media
from tests.support.camera import Camera, coded_frames
from tests.support.needs import need_module
from tests.support.program import BUILD, DINO, embed_one, fovea, on_cpu
from tests.support.server import documented
from tests.support.waiting import PATIENCE
from tests.support.watching import watching


def frames(size="96x64", pattern="testsrc2"):
    """Ten frames, of which the first is the only keyframe."""
    options = "-c:v libx264 -bf 0 -qp 10 -pix_fmt yuv420p"
    return coded_frames(media.encoded("clip.h264", f"{pattern}=s={size}:r=10:d=1", options))


@pytest.fixture
def stack():
    need_module("live")
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def camera(stack):
    def make(*arguments):
        made = Camera(*arguments or [frames()])
        stack.callback(made.close)
        return made

    return make


@pytest.fixture
def watch(stack, tmp_path):
    def start(*arguments, **options):
        model = [] if "--server" in arguments else [*on_cpu(DINO), "--threads", 1]
        return stack.enter_context(watching(tmp_path / "log", *model, *arguments, **options))

    return start


def test_a_camera_that_is_down_costs_the_others_nothing_and_is_awaited(camera, watch):
    up, down, mute = camera().switch_on(), camera(), camera()
    mute.listener.listen()  # it takes connections, and never answers
    watcher = watch(mute.url, down.url, up.url, "--stall", "1h")
    for _ in range(3):
        watcher.next(source=up.url)
    watcher.wait_logged(f"{down.url}: Connection refused; trying again")
    down.switch_on()
    watcher.next(source=down.url)
    assert watcher.end() == 0 and watcher.log.count("refused") == 1


@pytest.mark.parametrize(
    ("fault", "logged"), [("hang_up", "trying again"), ("fall_silent", "no video came in time")]
)
def test_it_reconnects(camera, watch, fault, logged):
    door = camera().switch_on()
    watcher = watch(door.url, "--stall", "500ms")
    watcher.next(width=96)
    getattr(door, fault)()
    watcher.wait_logged(logged)
    door.frames = frames("64x48")
    watcher.next(width=64)
    assert watcher.end() == 0 and len(door.connections) >= 2


def test_a_stall_ends_the_connection_at_once(camera, watch):
    """FFmpeg holds a frame until the next begins, and gives it out when it is interrupted. That frame must
    not pass for a sign of life, which would start the wait anew."""
    door = camera().switch_on()
    watcher = watch(door.url, "--stall", "300ms")
    watcher.next(width=96)
    door.frames = itertools.chain(frames("64x48")[:1], itertools.repeat([]))
    watcher.until(lambda: len(door.connections) > 1)
    assert watcher.end() == 0 and {result["width"] for result in watcher.results} == {96}


def test_the_resolution_may_change_within_a_stream(camera, watch):
    door = camera(frames() + frames("64x48")).switch_on()
    watcher = watch(door.url, "--stall", "1h")
    for width, height in [(96, 64), (64, 48), (96, 64)]:
        watcher.next(width=width, height=height)
    assert watcher.end() == 0 and len(door.connections) == 1


def test_damaged_frames_are_dropped_or_marked(camera, watch, tmp_path):
    good = frames()
    damaged = [*good[:3], [good[3][0][: len(good[3][0]) // 2]], *good[4:]]
    (tmp_path / "good.h264").write_bytes(b"".join(b"\0\0\0\1" + unit for frame in good for unit in frame))
    right = embed_one(tmp_path, *on_cpu(DINO), "--fit", "crop", tmp_path / "good.h264", "--num-frames", 10)

    def is_right(result):
        return (np.float32(result["embedding"]) == right).all(axis=1).any()

    door = camera(damaged).switch_on()
    strict = watch(door.url, "--fit", "crop")
    strict.wait_logged("the video is damaged")
    strict.next()
    assert strict.end() == 0 and all(map(is_right, strict.results))

    lenient = watch(door.url, "--fit", "crop", "--salvage")
    assert not is_right(lenient.next(salvaged=True))
    assert lenient.end() == 0 and all(is_right(r) for r in lenient.results if "salvaged" not in r)


def test_passwords_are_used_and_never_shown(camera, watch):
    door, down = camera(frames(), "admin:s3cret@1").switch_on(), camera()
    shown = {
        f"rtsp://admin:s3cret%401@{door.host}/a?channel=1&pwd=s3cret": f"rtsp://***@{door.host}/a?channel=1&pwd=***",
        f"rtsp://admin:s3cret@{door.host}/wrong": f"rtsp://***@{door.host}/wrong",
        f"rtsp://{down.host}/user=a_password=s3cret_channel=1": f"rtsp://{down.host}/user=***",
        f"rtsp://{down.host}/channel=1_password=s3cret": f"rtsp://{down.host}/channel=***",
        f"rtsp://{down.host}/b?s3cret&key=a/s3cret;s3cret": f"rtsp://{down.host}/b?***&key=***",
        f"rtsp://{down.host}/b?s3cret&key=s3cret": f"rtsp://{down.host}/b?***&key=***#2",
        f"rtsp://{down.host}/c?pwd=s3cret@s3cret": "rtsp://***",
        f"rtsp:/admin:s3cret/s3cret@{down.host}/typo": f"***@{down.host}/typo",
        f"yard=rtsp://admin:s3cret@{down.host}/d": "yard",
    }
    watcher = watch(*shown, "--set", "log_level=debug")
    assert watcher.next()["source"] == next(iter(shown.values()))
    for name in shown.values():
        watcher.wait_logged(f" {name}: ")
    watcher.wait_logged("401 Unauthorized")
    arguments = Path(f"/proc/{watcher.process.pid}/cmdline").read_text()
    assert watcher.end() == 3
    assert "s3cret" not in watcher.log + json.dumps(watcher.results) + arguments


def fill_output(watcher, door):
    """Waits until a line that is longer than the pipe is stuck in it, and twenty more frames are sent."""
    fcntl.fcntl(watcher.process.stdout, fcntl.F_SETPIPE_SZ, 4096)
    door.switch_on()
    watcher.until(
        lambda: int.from_bytes(fcntl.ioctl(watcher.process.stdout, termios.FIONREAD, bytes(4)), sys.byteorder)
    )
    sent = door.sent
    watcher.until(lambda: door.sent > sent + 20)


def test_frames_do_not_pile_up_behind_a_reader_that_stalls(camera, watch):
    door = camera()
    watcher = watch(door.url, "--output", "tokens", "--stall", "1h", read=False)
    fill_output(watcher, door)
    watcher.reader.start()
    watcher.until(lambda: any(result["dropped"] for result in watcher.results))
    assert watcher.end() == 0


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_while_its_reader_stalls(camera, watch, number):
    door = camera()
    watcher = watch(door.url, "--output", "tokens", read=False)
    fill_output(watcher, door)
    assert watcher.end(number) == 0


def test_a_signal_ends_it_while_the_server_is_silent(camera, watch, waiting):
    watcher = watch(camera().switch_on().url, "--server", waiting.endpoint, "--timeout", "1h")
    watcher.until(lambda: waiting.metric("queued_patches"))
    assert watcher.end() == 0
    waiting.end_with(signal.SIGKILL)


def test_it_outlasts_its_server(camera, watch, serve, tmp_path):
    endpoint = f"ipc://{tmp_path}/s"
    first = serve("dinov2", bind=endpoint)
    watcher = watch(camera().switch_on().url, "--server", endpoint, "--outage", "50ms")
    watcher.next()
    first.end_with(signal.SIGKILL)
    watcher.wait_logged("a frame was not embedded")
    serve("dinov2", bind=endpoint)
    watcher.next()
    assert watcher.end() == 0 and any(result["dropped"] for result in watcher.results)


def test_a_v4l2_camera_may_be_unplugged(watch, tmp_path):
    """FFmpeg's V4L2 code runs against a make-believe driver."""
    frame = tmp_path / "frame"
    wrapper = ["env", f"LD_PRELOAD={BUILD}/lib/libfake_v4l2.so", f"FAKE_V4L2_FRAME={frame}"]
    wrapper += [f"ASAN_OPTIONS={os.environ.get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"]
    watcher = watch("/dev/video-fake", "--fit", "crop", wrapper=wrapper)
    watcher.wait_logged("No such file or directory; trying again")
    for seed in range(2):
        (tmp_path / "next").write_bytes(np.random.default_rng(seed).bytes(96 * 64 * 2))
        right = embed_one(tmp_path, *on_cpu(DINO), tmp_path / "next", "--format", "uyvy", "--size", "96x64")
        (tmp_path / "next").rename(frame)
        watcher.until(
            lambda right=right: any((np.float32(r["embedding"]) == right).all() for r in watcher.results)
        )
        frame.unlink()
        watcher.wait_logged("No such device; trying again", seed + 1)
    assert watcher.end() == 0


def endpoint_of(watcher):
    watcher.wait_logged("publishing on")
    return re.search(r"publishing on (\S+)", watcher.log)[1]


def subscribe(stack, watcher, topic=b"", **options):
    socket = stack.enter_context(zmq.Context.instance().socket(zmq.SUB))
    for name, value in {"linger": 0, "rcvtimeo": PATIENCE * 1000, "subscribe": topic, **options}.items():
        setattr(socket, name, value)
    socket.connect(endpoint_of(watcher))
    return socket


def test_results_are_published_by_source(camera, watch, stack):
    url = camera().switch_on().url
    watcher = watch(f"door={url}", f"yard={url}", "--publish", "tcp://127.0.0.1:0")
    socket = subscribe(stack, watcher, b"yard")
    for _ in range(3):
        topic, header, array = socket.recv_multipart()
        header = json.loads(header)
        watcher.until(lambda header=header: any(header.items() <= r.items() for r in watcher.results))
        printed = next(result for result in watcher.results if header.items() <= result.items())
        assert topic == b"yard" == header["source"].encode()
        assert array == np.float32(printed["embedding"]).tobytes()
    assert watcher.end() == 0


def test_the_guides_subscriber_gets_vectors(camera, watch):
    watcher = watch(f"door={camera().switch_on().url}", "--publish", "tcp://127.0.0.1:0", "--normalize")
    names = {}
    exec(documented("camera.md", 0), names)
    with closing(names["results"](endpoint_of(watcher), "door")) as results:
        fields, vector = next(results)
    assert fields["source"] == "door" and np.linalg.norm(vector) == pytest.approx(1, abs=1e-5)


def test_publishing_beyond_loopback_needs_curve_or_insecure():
    need_module("live")
    run = fovea("watch", *on_cpu(DINO), "-", "--publish", "tcp://0.0.0.0:0", code=1)
    assert "beyond loopback" in run.stderr and "--insecure" in run.stderr


def test_curve_admits_only_listed_subscribers(camera, watch, stack, tmp_path):
    keys = {name: zmq.auth.create_certificates(tmp_path, name) for name in ("watch", "friend", "stranger")}
    flags = ["--curve-key", keys["watch"][1], "--curve-clients", keys["friend"][0]]
    watcher = watch(camera().switch_on().url, "--publish", "tcp://127.0.0.1:0", *flags)

    def subscribe_as(name):
        public, secret = zmq.auth.load_certificate(keys[name][1])
        server = zmq.auth.load_certificate(keys["watch"][0])[0]
        return subscribe(
            stack, watcher, curve_serverkey=server, curve_publickey=public, curve_secretkey=secret
        )

    stranger, plain = subscribe_as("stranger"), subscribe(stack, watcher)
    watcher.wait_logged("its key is not in curve_clients")
    assert len(subscribe_as("friend").recv_multipart()) == 3
    assert not stranger.poll(0) and not plain.poll(0) and watcher.end() == 0
