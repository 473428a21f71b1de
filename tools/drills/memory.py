"""What the server's memory and time do as the work grows, and as it goes on."""

import multiprocessing
import random
import subprocess
import time
from collections.abc import Callable

import numpy as np
import zmq

from tests.support.cgroups import confined
from tests.support.program import cpu_seconds
from tests.support.server import Client, Region, Server
from tests.support.waiting import PATIENCE, wait_until
from tools.drills.rig import Findings, Rig, picture

MB = 1e6

# ---- A small container ----

CAMERAS = [(4000, 3000), (4032, 3024), (5472, 3648), (6000, 4000), (8000, 6000)]


def container(rig: Rig) -> Findings:
    """The server reads its limit from files that stand for a cgroup's, and nothing enforces it."""
    limit = 512 << 20
    photos = [picture(*size, quality=95) for size in CAMERAS] * 2
    with rig.serve(wrapper=confined(rig.folder, "0::/fovea", {"fovea/memory.max": limit})) as server:
        fresh, done = server.memory("VmRSS"), 0
        waiting = [(server.client(), photo) for photo in photos]
        while waiting:
            for client, photo in waiting:
                client.send(photo)
            replies = [client.receive() for client, _ in waiting]
            done += sum(reply.code == "ok" and reply.item_codes == ["ok"] for reply in replies)
            waiting = [each for each, reply in zip(waiting, replies, strict=True) if reply.code == "busy"]
        time.sleep(11)
        peak, idle = server.memory("VmHWM"), server.memory("VmRSS")
    yield (
        done == len(photos) and peak < limit and idle < fresh + 64 * MB,
        (
            f"{done} of {len(photos)} photos of 12 to 48 megapixels, sent at once: "
            f"{fresh / MB:.0f} MB at the start, a peak of {peak / MB:.0f} MB (at most {limit / MB:.0f}), "
            f"and {idle / MB:.0f} MB when idle (at most 64 more than at the start)"
        ),
    )


# ---- Ten times the work ----


def many_items(server: Server, scale: int) -> None:
    reply = server.client().ask(*[picture(256, 256)] * 100 * scale, output="pooled")
    assert set(reply.item_codes) == {"ok"}


def many_pixels(server: Server, scale: int) -> None:
    client = server.client()
    for _ in range(5):
        assert client.ask(
            picture(*{1: (4000, 3000), 10: (12649, 9487)}[scale]), output="pooled"
        ).item_codes == ["ok"]


def many_connections(server: Server, scale: int) -> None:
    clients = [server.client() for _ in range(90 * scale)]
    for client in clients:
        client.send(picture(256, 256), output="pooled")
    assert all(client.receive().item_codes == ["ok"] for client in clients)


def cost(rig: Rig, work: Callable[[Server, int], None], scale: int) -> tuple[float, int]:
    with rig.serve(max_pixels="512x512") as server:
        cpu = cpu_seconds(server.process.pid)
        work(server, scale)
        return cpu_seconds(server.process.pid) - cpu, server.memory("VmHWM")


def scaling(rig: Rig) -> Findings:
    """Linear growth is ten times, give or take noise. A miss is more than that in all of three runs."""
    for name, work in [
        ("100 to 1,000 items", many_items),
        ("12 to 120 megapixels", many_pixels),
        ("90 to 900 connections", many_connections),
    ]:
        runs = np.array([[cost(rig, work, scale) for scale in (1, 10)] for _ in range(3)])
        (cpu, peak), (more_cpu, higher_peak) = np.median(runs, axis=0)
        yield (
            bool((runs[:, 1].min(axis=0) <= 10 * runs[:, 0].max(axis=0)).all()),
            (
                f"{name}: CPU time {cpu:.2f} to {more_cpu:.2f} s ({more_cpu / cpu:.1f} times), "
                f"peak memory {peak / MB:.0f} to {higher_peak / MB:.0f} MB; medians of three"
            ),
        )


# ---- A long run ----


def pester(endpoint: str, seed: int, files: list[bytes]) -> None:
    """A client process, which keeps four requests in flight until it is killed, or for a minute."""
    draw, client = random.Random(seed), Client(endpoint, zmq.DEALER, {})
    region = Region(client.ask(op="info").header["shm_socket"])
    bad: list[Callable[[], object]] = [
        lambda: client.send(draw.choice(files)[:-300]),
        lambda: client.send(draw.randbytes(draw.randrange(5000))),
        lambda: client.send(files[0], colour="red"),
        lambda: client.socket.send_multipart([draw.randbytes(50), files[0]]),
    ]
    end, sent = time.monotonic() + PATIENCE, 0
    while time.monotonic() < end:
        if draw.random() < 0.1:
            draw.choice(bad)()
        else:
            options = draw.choice(
                [{}, {"output": "pooled"}, {"dtype": "int8"}, {"stream": "a"}, {"shm": region.name}]
            )
            client.send(
                *draw.choices(files, range(len(files), 0, -1), k=draw.choice([1, 1, 1, 3])), **options
            )
        sent += 1
        if sent >= 4:
            client.receive()


def device_bytes(rig: Rig) -> int:
    if rig.device == "cpu":
        return 0
    command = ["nvidia-smi", "--query-gpu=memory.used", "--format=csv,noheader,nounits"]
    return sum(map(int, subprocess.check_output(command).split())) << 20


def answered(server: Server) -> float:
    return server.metric('requests_total{op="embed"}') + server.metric(
        'request_errors_total{code="bad_request"}'
    )


def churn(server: Server, until: int, draw: random.Random) -> int:
    """Keeps four clients going until the server has seen so many requests. Returns how many were killed."""
    sizes = [(32, 32), (64, 48), (96, 128), (160, 120), (320, 240)]
    files = [picture(*size, kind) for size in sizes for kind in ("JPEG", "PNG")]
    clients: list[multiprocessing.process.BaseProcess] = []
    killed, seen, progress = 0, 0.0, time.monotonic()
    try:
        while (now := answered(server)) < until:
            seen, progress = now, time.monotonic() if now > seen else progress
            assert time.monotonic() < progress + PATIENCE, "the server has stopped answering"
            while len(clients) < 4:
                arguments = (server.endpoint, draw.getrandbits(32), files)
                clients.append(multiprocessing.get_context("fork").Process(target=pester, args=arguments))
                clients[-1].start()
            time.sleep(draw.uniform(0, 1))
            victim = clients.pop(draw.randrange(4))
            victim.kill()
            victim.join()
            killed += 1
    finally:
        for client in clients:
            client.kill()
            client.join()
    wait_until(lambda: server.metric("connections") == server.metric("admitted_requests") == 0)
    time.sleep(2)  # for the spare regions to be replaced
    return killed + len(clients)


def soak(rig: Rig) -> Findings:
    with rig.serve() as server:
        draw, levels, killed = random.Random(0), [], 0
        for until in (rig.requests // 10, rig.requests):
            killed += churn(server, until, draw)
            levels.append((server.memory("VmRSS"), device_bytes(rig)))
        left = server.metric("queue_bytes") + server.metric("shm_bytes")
        yield (
            left == 0,
            f"{answered(server):.0f} requests, {killed} clients killed, {left:.0f} bytes still reserved",
        )
    for name, early, late in zip(("host", "device"), *levels, strict=True):
        if early:
            yield (
                late <= 1.02 * early,
                (
                    f"{name} memory {early / MB:.1f} MB after a tenth, {late / MB:.1f} MB at the end: "
                    f"{late / early - 1:+.1%} (at most 2%)"
                ),
            )
