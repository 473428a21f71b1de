"""The burst, the overload and the drain, over HTTP."""

import asyncio
import json
import re
import time
from collections import Counter

from tests.support.api import ANY_PORT, encoded, uri
from tests.support.server import Server
from tests.support.waiting import PATIENCE
from tools.drills.rig import Findings, Rig, picture

Stream = tuple[asyncio.StreamReader, asyncio.StreamWriter]


class ApiTraffic:
    """Posts one picture again and again. A request takes an idle connection, or else opens one."""

    def __init__(self, server: Server) -> None:
        api = server.api()
        self.address = api.host, api.port
        fields = {"input": uri(picture()), "encoding_format": "base64"}
        self.right = api.embed(**fields).json["data"]
        body = encoded(**fields)
        self.request = b"POST /v1/embeddings HTTP/1.1\r\nHost: a\r\nContent-Length: %d\r\n\r\n%s" % (
            len(body),
            body,
        )
        self.idle: list[Stream] = []
        self.outcomes: Counter[str] = Counter()

    async def _exchange(self, stream: Stream) -> str:
        reader, writer = stream
        writer.write(self.request)
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        reply = json.loads(await reader.readexactly(int(re.findall(r"Content-Length: (\d+)", head)[0])))
        if "Connection: close" in head:
            self.outcomes["doubled"] += bool(await reader.read())
            writer.close()
        else:
            self.idle.append(stream)
        status = head.split()[1]
        return "wrong" if status == "200" and reply["data"] != self.right else status

    async def post(self) -> str:
        """The status, or what went wrong."""
        try:
            stream = self.idle.pop() if self.idle else await asyncio.open_connection(*self.address)
        except ConnectionRefusedError:
            return "unsent"
        exchange, answered = asyncio.create_task(self._exchange(stream)), -1
        while not exchange.done() and answered < self.outcomes.total():  # it waits while others get answers
            answered = self.outcomes.total()
            await asyncio.wait([exchange], timeout=PATIENCE)
        outcome = exchange.result() if exchange.done() and not exchange.exception() else "lost"
        self.outcomes[outcome] += 1
        return outcome

    async def keep_in_flight(self, count: int, seconds: float) -> None:
        """Each of the `count` clients stops at its first answer that is not a success."""
        end = time.monotonic() + seconds

        async def client() -> None:
            while time.monotonic() < end and await self.post() == "200":
                pass

        await asyncio.gather(*(client() for _ in range(count)))
        await self.hang_up()

    async def at_rate(self, rate: float, seconds: float) -> None:
        start, posts = time.monotonic(), []
        for number in range(round(rate * seconds)):
            await asyncio.sleep(start + number / rate - time.monotonic())
            posts.append(asyncio.create_task(self.post()))
        await asyncio.gather(*posts)
        await self.hang_up()

    async def hang_up(self) -> None:
        """A second answer to any request would still be waiting on some connection."""
        while self.idle:
            reader, writer = self.idle.pop()
            writer.write_eof()
            self.outcomes["doubled"] += bool(await reader.read())
            writer.close()

    def only_had(self, *statuses: str) -> bool:
        return set(+self.outcomes) <= set(statuses)

    def ledger(self) -> str:
        answers = ", ".join(
            f"{n} with {status}" for status, n in sorted(self.outcomes.items()) if status.isdigit()
        )
        faults = ", ".join(f"{self.outcomes[fault]} {fault}" for fault in ("wrong", "lost", "doubled"))
        return f"{self.outcomes.total() - self.outcomes['doubled']} sent: {answers}, {faults}"


def api_burst(rig: Rig) -> Findings:
    async def burst() -> None:
        await asyncio.gather(*(traffic.post() for _ in range(1000)))
        await traffic.hang_up()

    with rig.serve(api=ANY_PORT) as server:
        traffic = ApiTraffic(server)
        asyncio.run(burst())
    yield traffic.only_had("200") and traffic.outcomes["200"] == 1000, f"all at once, {traffic.ledger()}"


def peak_rate(server: Server, seconds: float) -> float:
    traffic, start = ApiTraffic(server), time.monotonic()
    asyncio.run(traffic.keep_in_flight(48, seconds))
    assert traffic.only_had("200"), traffic.ledger()
    return traffic.outcomes["200"] / (time.monotonic() - start)


def api_overload(rig: Rig) -> Findings:
    with rig.apart() as parted, parted.serve(api=ANY_PORT, queue_bytes=200 * len(picture())) as server:
        peak = peak_rate(server, rig.seconds / 6)
        traffic, start = ApiTraffic(server), time.monotonic()
        asyncio.run(traffic.at_rate(5 * peak, rig.seconds / 3))
        took = time.monotonic() - start
        refused = server.metric('request_errors_total{code="busy"}')
    yield (
        traffic.only_had("200", "429") and traffic.outcomes["429"] == refused > 0,
        f"five times capacity for {took:.0f} s, {traffic.ledger()}; "
        f"{traffic.outcomes['200'] / took:.1f}/s against a peak of {peak:.1f}",
    )


def api_sigterm(rig: Rig) -> Findings:
    """The clients go on sending until they are refused."""

    async def interrupted() -> None:
        asyncio.get_running_loop().call_later(rig.seconds / 12, server.process.terminate)
        await traffic.keep_in_flight(64, PATIENCE)

    with rig.serve(api=ANY_PORT) as server:
        traffic = ApiTraffic(server)
        asyncio.run(interrupted())
        status = server.process.wait(PATIENCE)
        admitted = server.logged(r"stopping, with (\d+) requests")
    yield (
        traffic.only_had("200", "503") and status == 0 and "giving up" not in server.log,
        f"{admitted} admitted, exit status {status}; {traffic.ledger()}",
    )
