"""Two models in one server, under load from both."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import zmq

from tests.support.server import Client, Server
from tools.drills.rig import Findings, Rig

LEAST_SHARE = 0.4
IN_FLIGHT = 8  # of each model's requests
REQUEST_MS = 20  # with requests this long, a client in Python can keep the device busy
MOST_ITEMS = 256

# Small raw frames need next to no sending or decoding, so the device is what the models compete for.
FRAME = np.random.default_rng(0).bytes(64 * 48 * 3)
ITEM = {"type": "raw", "format": "rgb", "width": 64, "height": 48}


@dataclass
class Load:
    model: str
    items: int  # in each request
    alone: bytes  # the frame's vector from a server of this model alone
    answers: int = 0
    wrong: int = 0

    def send(self, client: Client) -> None:
        client.send(*[FRAME] * self.items, items=[ITEM] * self.items, model=self.model, output="pooled")

    def receive(self, client: Client) -> None:
        self.answers += 1
        self.wrong += client.receive().frames != [self.alone] * self.items


def measure_alone(rig: Rig, model: str) -> Load:
    """Also finds how many items make a request that takes about REQUEST_MS."""
    with rig.serve(model) as server:
        client, items = server.client(), 1
        while True:
            replies = [client.ask(*[FRAME] * items, items=[ITEM] * items, output="pooled") for _ in range(5)]
            assert set(replies[0].item_codes) == {"ok"}, replies[0].header
            if (
                min(reply.header["timing_ms"]["total"] for reply in replies) >= REQUEST_MS
                or items == MOST_ITEMS
            ):
                return Load(model, items, replies[0].frames[0])
            items *= 2


def device_seconds(server: Server, loads: Sequence[Load]) -> list[float]:
    lines = server.get("/metrics")[1].splitlines()
    seconds = [
        float(line.split()[-1]) for line in lines if line.startswith("fovea_model_compute_seconds_total")
    ]
    assert len(seconds) == len(loads)
    return seconds


def compete(server: Server, loads: Sequence[Load], connections: Sequence[int], seconds: float) -> list[float]:
    """Each model's part of the time that passed, on the device."""
    poller, owners = zmq.Poller(), {}
    for load, count in zip(loads, connections, strict=True):
        for client in (server.client() for _ in range(count)):
            poller.register(client.socket, zmq.POLLIN)
            owners[client.socket] = (load, client)
            for _ in range(IN_FLIGHT // count):
                load.send(client)

    def run(duration: float) -> tuple[float, list[float]]:
        end = time.monotonic() + duration
        while (left := end - time.monotonic()) > 0:
            for socket, _ in poller.poll(round(left * 1000)):
                load, client = owners[socket]
                load.receive(client)
                load.send(client)
        return time.monotonic(), device_seconds(server, loads)

    (began, before), (ended, after) = run(seconds / 10), run(seconds)
    server.hang_up()
    return [(b - a) / (ended - began) for a, b in zip(before, after, strict=True)]


def two_models(rig: Rig) -> Findings:
    """Each model in turn has the most connections."""
    loads = [measure_alone(rig, str(path)) for path in (rig.model, rig.second_model)]
    with rig.serve(models=rig.second_model) as server:
        for connections in (1, 1), (IN_FLIGHT, 1), (1, IN_FLIGHT):
            times = compete(server, loads, connections, rig.seconds / 6)
            shares = [part / sum(times) for part in times]
            yield (
                min(shares) >= LEAST_SHARE,
                (
                    f"on {connections[0]} and {connections[1]} connections, the models got {shares[0]:.0%} "
                    f"and {shares[1]:.0%} of the device's time; it was {sum(times):.0%} busy"
                ),
            )
    for which, load in zip(("first", "second"), loads, strict=True):
        yield (
            load.answers > 0 and not load.wrong,
            f"{which} model: {load.wrong} of {load.answers} replies differed from those it gives alone",
        )
