"""More work than the server can do, and clients that want more than their share."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.support.server import Client
from tools.drills.rig import Findings, Rig, Traffic, peak_rate, picture, useful_rate

BATCH = 16384  # patches


def burst(rig: Rig) -> Findings:
    with rig.serve() as server:
        traffic = Traffic([server.client() for _ in range(200)])
        for _ in range(1000):
            traffic.send()
        yield traffic.finish(), f"200 connections, {traffic.ledger()}"


def overload(rig: Rig) -> Findings:
    """The queue is small enough to fill. The peak is measured before and after.

    The clients work five times as hard under the overload, so on shared cores they would slow the server.
    """
    with rig.apart() as parted, parted.serve(queue_bytes=200 * len(picture())) as server:
        before = peak_rate(server, rig.seconds / 3)
        traffic = Traffic([server.client() for _ in range(20)])
        rate = useful_rate(server, traffic, lambda: traffic.at_rate(5 * before.per_second, rig.seconds))
        yield traffic.finish(), f"five times capacity for {rig.seconds:.0f} s, {traffic.ledger()}"
        after = peak_rate(server, rig.seconds / 3)
    share = 2 * rate.per_second / (before.per_second + after.per_second)
    cpu_share = 2 * rate.per_cpu_second / (before.per_cpu_second + after.per_cpu_second)
    cause = ""
    if share < 0.9 and max(rate.foreign_share, before.foreign_share, after.foreign_share) > 0.05:
        cause = (
            f"; the bound needs cores of the server's own, but other processes took {rate.foreign_share:.0%} "
            f"of them, and {before.foreign_share:.0%} and {after.foreign_share:.0%} during the peaks"
        )
    yield (
        share >= 0.9,
        (
            f"{rate.per_second:.1f}/s against peaks of {before.per_second:.1f} and {after.per_second:.1f}: "
            f"{share:.0%}, or {cpu_share:.0%} for each CPU second (at least 90%){cause}"
        ),
    )


def latencies(client: Client, seconds: float) -> list[float]:
    traffic = Traffic([client])
    traffic.keep_in_flight(1, seconds)
    assert traffic.finish() and len(traffic.good()) == traffic.count, traffic.ledger()
    return [answer.received - answer.sent for answer in traffic.answers]


def neighbours(rig: Rig) -> Findings:
    with rig.serve(batch_patches=BATCH, queue_bytes="1GiB", stall_timeout_ms="1h") as server:
        third = server.client()
        patches = np.prod(third.ask(picture(), op="plan").header["items"][0]["grid_thw"])
        batch_seconds = BATCH / patches / peak_rate(server, rig.seconds / 6).per_second
        alone = latencies(third, rig.seconds / 6)

        deaf, flood = server.client(rcvhwm=1, rcvbuf=4096), Traffic([server.client()])
        for _ in range(500):
            deaf.send(picture(), output="tokens")
        with ThreadPoolExecutor(1) as thread:
            flooding = thread.submit(flood.keep_in_flight, 500, rig.seconds + 1)
            time.sleep(1)
            crowded = latencies(third, rig.seconds)
            flooding.result()
    p99 = [float(np.percentile(times, 99)) for times in (alone, crowded)]
    batches = (p99[1] - p99[0]) / batch_seconds
    yield (
        batches <= 3,
        (
            f"p99 {p99[0] * 1e3:.0f} ms alone, {p99[1] * 1e3:.0f} ms over {len(crowded)} requests "
            f"beside a flood and a client that never reads: "
            f"{batches:.1f} batches of {batch_seconds * 1e3:.0f} ms more (at most 3)"
        ),
    )


def streams(rig: Rig) -> Findings:
    with rig.serve() as server:
        rate = 10 * peak_rate(server, rig.seconds / 6).per_second
        traffic = Traffic([server.client()])
        traffic.at_rate(rate, rig.seconds / 3, streams="abcd")
        yield traffic.finish(), f"ten times capacity, {traffic.ledger()}"
    good = traffic.good()
    shares = [sum(answer.tag == name for answer in good) / len(good) for name in "abcd"]
    early, late = (np.median(half) for half in np.array_split([a.received - a.sent for a in good], 2))
    yield (
        all(0.2 <= share <= 0.3 for share in shares),
        (
            f"shares of {', '.join(f'{share:.1%}' for share in shares)} (20% to 30%); "
            f"median latency {early * 1e3:.0f} ms in the first half, {late * 1e3:.0f} ms in the second"
        ),
    )
