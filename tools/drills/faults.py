"""Signals, injected failures, and files made to be expensive."""

import resource
import struct
import time
import zlib

from tests.support.server import refusal
from tests.support.waiting import PATIENCE, wait_until
from tools.drills.rig import Findings, Rig, Traffic, picture


def sigterm(rig: Rig) -> Findings:
    with rig.serve() as server:
        traffic = Traffic([server.client() for _ in range(8)])
        traffic.keep_in_flight(64, rig.seconds / 12)
        wait_until(lambda: server.metric('requests_total{op="embed"}') == traffic.count)
        waiting, start = int(server.metric("admitted_requests")), time.monotonic()
        server.process.terminate()
        status = server.process.wait(PATIENCE)
        took = time.monotonic() - start
        good = traffic.finish(1) and len(traffic.good()) == traffic.count
    yield (
        good and status == 0,
        f"{waiting} admitted, exit status {status} after {took:.1f} s; {traffic.ledger()}",
    )


def injected(rig: Rig) -> Findings:
    with rig.serve() as server:
        right = server.client().ask(picture(), output="pooled")
    patches = right.header["items"][0]["grid_thw"][1] * right.header["items"][0]["grid_thw"][2]
    for fault, status in [("alloc:7", 0), ("device:10", 1), ("hang:10", 1)]:
        with rig.serve(fault=fault, watchdog_ms="5s", batch_patches=4 * patches) as server:
            server.expected_status = status
            traffic = Traffic([server.client() for _ in range(8)])
            for _ in range(100):
                traffic.send()
            answered = traffic.finish()
            if status:
                server.process.wait(PATIENCE)
        wrong = sum(answer.reply.frames != right.frames for answer in traffic.good())
        yield (
            answered and not wrong and 0 < len(traffic.good()) < traffic.count,
            (f"{fault}: {traffic.ledger()}, {wrong} wrong; exit status {server.process.returncode}"),
        )


def huge_headers() -> dict[str, bytes]:
    side, (jpeg, png, bmp, gif) = 60_000, (picture(64, 64, kind) for kind in ("JPEG", "PNG", "BMP", "GIF"))
    frame, chunk = jpeg.index(b"\xff\xc0") + 5, b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    return {
        "JPEG": jpeg[:frame] + struct.pack(">HH", side, side) + jpeg[frame + 4 :],
        "PNG": png[:12] + chunk + struct.pack(">I", zlib.crc32(chunk)) + png[33:],
        "BMP": bmp[:18] + struct.pack("<ii", side, side) + bmp[26:],
        "GIF": gif[:6] + struct.pack("<HH", side, side) + gif[10:],
    }


def many_scans() -> bytes:
    jpeg = picture(4000, 3000, progressive=True)
    last = jpeg.rindex(b"\xff\xda")
    return jpeg[:-2] + jpeg[last : last + 10] * 5000 + jpeg[-2:]


def bombs(rig: Rig) -> Findings:
    cap = 128 << 20
    requests = {f"{kind} of 60,000² pixels": [b'{"v":1}', file] for kind, file in huge_headers().items()}
    requests["JPEG of 5,000 scans"] = [b'{"v":1}', many_scans()]
    requests["JSON nested 100,000 deep"] = [b'{"v":1,"items":' + b"[" * 100_000]
    with rig.serve() as server:
        client = server.client()
        client.sync()
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (server.memory("VmData") + cap, -1))
        for name, frames in requests.items():
            start = time.monotonic()
            client.socket.send_multipart(frames)
            reply = client.receive()
            took, code = time.monotonic() - start, reply.item_codes[0] if reply.code == "ok" else reply.code
            yield (
                took < 1 and code not in ("ok", "internal"),
                (f"{name}: {code} in {took * 1e3:.0f} ms, with {cap >> 20} MiB to spare"),
            )

    levels = "".join(f"x-{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 30))
    (rig.folder / "bomb.yaml").write_text(f"x-0: &a0 {{}}\n{levels}<<: *a29\n")
    start = time.monotonic()
    message = refusal("--config", rig.folder / "bomb.yaml", wrapper=["prlimit", f"--data={cap}"])
    took = time.monotonic() - start
    yield (
        took < 1 and "too many merges" in message,
        (f"YAML of 9^29 aliases: refused in {took * 1e3:.0f} ms, within {cap >> 20} MiB"),
    )
