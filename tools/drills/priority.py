"""Urgent requests beside work of low priority that would fill the server."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.support.waiting import wait_until
from tools.drills.rig import Findings, Rig, Traffic, picture

DEADLINE_MS = 500


def long_video(folder: Path) -> bytes:
    """Three and a half hours, made of one short clip over and over."""
    ffmpeg = ["ffmpeg", "-y", "-v", "error"]
    subprocess.check_call([*ffmpeg, "-f", "lavfi", "-i", "testsrc2=s=96x64:r=30:d=10", folder / "clip.mp4"])
    subprocess.check_call(
        [*ffmpeg, "-stream_loop", "1259", "-i", folder / "clip.mp4", "-c", "copy", folder / "long.mp4"]
    )
    return (folder / "long.mp4").read_bytes()


def videos(rig: Rig) -> Findings:
    """Pictures that need a worker to plan them keep coming until the videos are done."""
    video, pictures = long_video(rig.folder), [picture(kind="WEBP"), picture().ljust(5 << 20, b"\0")]
    with rig.serve() as server:
        urgent, others = server.client(), [server.client() for _ in range(8)]
        for client in others:
            client.send(video, priority=-9, output="pooled")
        wait_until(lambda: server.metric('requests_total{op="embed"}') == len(others))
        times: list[float] = []
        late = 0
        while not all(client.socket.poll(0) for client in others):
            start = time.monotonic()
            reply = urgent.ask(pictures[len(times) % 2], priority=9, deadline_ms=DEADLINE_MS, output="pooled")
            times.append((time.monotonic() - start) * 1e3)
            late += reply.code != "ok" or reply.item_codes != ["ok"] or times[-1] > DEADLINE_MS
            time.sleep(0.1)
        done = sum(client.receive().item_codes == ["ok"] for client in others)
    yield (
        not late and done == len(others),
        (
            f"{len(times)} pictures beside {done} videos of 3.5 hours: {late} missed {DEADLINE_MS} ms; "
            f"the median took {sorted(times)[len(times) // 2]:.0f} ms, and the slowest {max(times):.0f} ms"
        ),
    )


def admission(rig: Rig) -> Findings:
    """The flood's requests have priority 0. The large one takes a fifth of the queue."""
    queue = 400 * len(picture())
    large = picture().ljust(queue // 5, b"\0")
    with rig.serve(queue_bytes=queue) as server, ThreadPoolExecutor(1) as thread:
        client, flood = server.client(), Traffic([server.client() for _ in range(8)])
        flooding = thread.submit(flood.keep_in_flight, 800, rig.seconds / 6)
        wait_until(lambda: server.metric('request_errors_total{code="busy"}') > 0)
        codes = []
        while not flooding.done():
            codes.append(client.ask(large, priority=100, output="pooled").code)
            time.sleep(0.1)
        flooding.result()
        yield (
            flood.finish() and set(codes) == {"ok"},
            f"{codes.count('ok')} of {len(codes)} large urgent requests got in; the flood: {flood.ledger()}",
        )
