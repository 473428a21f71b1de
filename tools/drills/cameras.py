"""`fovea watch` on four streams from a real RTSP server, MediaMTX, one of which dies and returns."""

import json
import re
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from tests.support.media import encoded
from tests.support.waiting import wait_until
from tests.support.watching import Result, Watch, watching
from tools.drills.rig import Findings, Rig

NAMES = "abcd"
RATE = 30  # frames a second, with a keyframe every two seconds
FIFTHS = range(5)


@contextmanager
def running(*command: object, log: Path) -> Iterator["subprocess.Popen[bytes]"]:
    with (
        log.open("w") as file,
        subprocess.Popen(list(map(str, command)), stdout=file, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def rtsp_server(folder: Path) -> Iterator[str]:
    """Its URL. It speaks nothing but RTSP over TCP, on loopback."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    settings = {"rtspAddress": address, "rtspTransports": ["tcp"], "paths": {"all_others": {}}}
    others = dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
    (folder / "mediamtx.yml").write_text(json.dumps(settings | others))
    with running("mediamtx", folder / "mediamtx.yml", log=folder / "mediamtx.log"):
        wait_until(lambda: "listener opened" in (folder / "mediamtx.log").read_text())
        yield f"rtsp://{address}"


def switch_on(stack: ExitStack, url: str, folder: Path) -> "subprocess.Popen[bytes]":
    """A camera that repeats one clip, without encoding it again."""
    clip = encoded("camera.mp4", f"testsrc2=s=640x360:r={RATE}:d=10", f"-c:v libx264 -bf 0 -g {2 * RATE}")
    source = ["-v", "error", "-nostdin", "-re", "-stream_loop", -1, "-i", clip]
    sink = ["-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", url]
    return stack.enter_context(running("ffmpeg", *source, *sink, log=folder / f"{url[-1]}.log"))


def resident_mb(watch: Watch) -> float:
    status = Path(f"/proc/{watch.process.pid}/status").read_text()
    return int(re.findall(r"VmRSS:\s+(\d+) kB", status)[0]) / 1e3


def counts(results: list[Result], names: str) -> list[int]:
    return [sum(result["source"] == name for result in results) for name in names]


def judge_shares(results: list[Result], names: str, when: str) -> tuple[bool, str]:
    shares = counts(results, names)
    return min(shares) >= 0.9 * max(shares) > 0, f"results of each stream {when}: {shares}"


def judge_lag(results: list[Result]) -> tuple[bool, str]:
    """A frame's number says when the camera sent it. So this sees a delay that builds up in sockets."""
    number, lags = 0, []
    for result in results:
        number += result["dropped"] + 1
        lags.append(result["time"] - number / RATE)
    fifth = len(lags) // 5
    growth_ms = (median(lags[-fifth:]) - median(lags[:fifth])) * 1e3
    return abs(
        growth_ms
    ) < 100, f"frames arrive {growth_ms:+.0f} ms later in the last fifth than in the first"


def cameras(rig: Rig) -> Findings:
    if not shutil.which("mediamtx"):
        yield False, "it needs MediaMTX, such as conda-forge's mediamtx, on the PATH"
        return
    with ExitStack() as stack:
        base = stack.enter_context(rtsp_server(rig.folder))
        senders = [switch_on(stack, f"{base}/{name}", rig.folder) for name in NAMES]
        model = ["--model", rig.model, "--device", rig.device, "--threads", 1]
        sources = [f"{name}={base}/{name}" for name in NAMES]
        watch = stack.enter_context(watching(rig.folder / "log", *model, *sources))
        watch.until(lambda: all(counts(watch.results, NAMES)))

        # The last camera is dead throughout the third fifth.
        fifths, memory = [], []
        for fifth in FIFTHS:
            first = len(watch.results)
            if fifth == 2:
                senders[-1].kill()
            if fifth == 3:
                restarted = time.time()
                switch_on(stack, f"{base}/{NAMES[-1]}", rig.folder)
            time.sleep(rig.seconds)
            fifths.append(watch.results[first:])
            memory.append(resident_mb(watch))
        status = watch.end()

    every = [result for fifth in fifths for result in fifth]
    dropped = sum(result["dropped"] for result in every)
    yield (
        dropped > len(every) and status == 0,
        f"{len(every)} frames embedded, {dropped} dropped; exit status {status}",
    )
    latency = [round(median(r["read_at"] - r["time"] for r in fifth) * 1e3) for fifth in fifths]
    yield (
        latency[-1] <= 1.25 * latency[0],
        f"median ms from a frame's arrival to its line, by fifths: {latency}",
    )
    yield judge_lag([result for result in every if result["source"] == NAMES[0]])
    yield memory[-1] <= 1.05 * memory[0], f"MB resident after each fifth: {[round(mb) for mb in memory]}"
    yield judge_shares(fifths[0] + fifths[1] + fifths[4], NAMES, "with all alive")
    yield judge_shares(fifths[2], NAMES[:-1], "with one dead")
    back = (
        min((r["read_at"] for r in fifths[3] + fifths[4] if r["source"] == NAMES[-1]), default=float("inf"))
        - restarted
    )
    yield back <= 5, f"the dead stream gave a result {back:.1f} s after its sender was started again"
