import json
import re
import threading
import time
from contextlib import contextmanager
from xml.etree import ElementTree

import pytest
import zmq

from tests.support.program import CLIP, PHOTO, fovea, info, start
from tests.support.server import WIDE
from tests.support.waiting import PATIENCE, growing_limits, wait_until

SMALL = ["--max-pixels", 96 * 96]  # 4 x 6 patches


def load(endpoint, *arguments, code=0):
    return json.loads(fovea("load", "--server", endpoint, "--json", *arguments, code=code).stdout)


def counts(report):
    assert report["wrong"] == 0
    return report["ok"], report["failed"], report["lost"]


@contextmanager
def mock_server(facts, answer):
    """Answers `info` truly, and the nth `embed` with answer(n): a reply's fields, or None for silence."""
    stop = threading.Event()

    def serve(socket):
        embeds = 0
        while not stop.is_set():
            if not socket.poll(20):
                continue
            frames = socket.recv_multipart()
            at = next(i for i in range(1, len(frames)) if frames[i].startswith(b"{"))
            request = json.loads(frames[at])
            if request.get("op") == "info":
                fields = facts
            else:
                fields, embeds = answer(embeds), embeds + 1
            if fields is not None:
                header = json.dumps(fields | {"v": 1, "id": request.get("id")}).encode()
                arrays = [bytes.fromhex(fields.get("hex", "00" * 8)) for _ in fields.get("items", [])]
                socket.send_multipart([*frames[:at], header, *arrays])

    with zmq.Context() as context, context.socket(zmq.ROUTER) as socket:
        socket.linger = 0
        socket.bind("tcp://127.0.0.1:0")
        endpoint = socket.last_endpoint.decode()
        thread = threading.Thread(target=serve, args=(socket,))
        thread.start()
        try:
            yield endpoint
        finally:
            stop.set()
            thread.join()


GOOD = {
    "fingerprint": "f",
    "numerics": "mock",
    "items": [{"shape": [2], "dtype": "f32", "grid_thw": [1, 2, 2]}],
}


@pytest.mark.parametrize("pace", [("--concurrency", 1), ("--concurrency", 7), ("--rate", 500)])
def test_every_request_is_counted(server, pace):
    report = load(server.endpoint, PHOTO, *pace, "--requests", 21, "--batch", 2, *SMALL)
    assert counts(report) == (21, 0, 0)
    assert 0 < report["latency_ms"]["p50"] <= report["latency_ms"]["p99"] <= report["latency_ms"]["max"]
    assert report["cold_ms"] > 0
    assert report["per_second"] * report["seconds"] == pytest.approx(20, rel=1e-4), "the cold one is apart"
    assert report["patches_per_second"] / report["per_second"] == pytest.approx(2 * 4 * 6, rel=1e-4)


def test_every_crop_counts_among_the_patches(server):
    report = load(server.endpoint, PHOTO, "--requests", 3, *["--crops", "0,0,64,96"] * 5)
    assert report["patches_per_second"] / report["per_second"] == pytest.approx(5 * 4 * 6, rel=1e-4)


def test_shared_memory_is_used_unless_refused(server):
    assert load(server.endpoint, PHOTO, "--requests", 3)["shared"] == 3
    assert load(server.endpoint, PHOTO, "--requests", 3, "--no-shm")["shared"] == 0


def test_a_fixed_rate_keeps_its_timetable(server):
    report = load(server.endpoint, PHOTO, "--rate", 40, "--duration", 0.49, *SMALL)
    assert counts(report) == (1 + 20, 0, 0)
    assert report["seconds"] >= 19 / 40


def test_bad_files_count_as_failed(server, tmp_path):
    (tmp_path / "cut.jpg").write_bytes(PHOTO.read_bytes()[:1500])
    report = load(server.endpoint, PHOTO, tmp_path, "--requests", 10)
    assert counts(report) == (5, 5, 0)
    assert report["errors"] == {"bad_media": 5}
    assert "cut.jpg: " in report["first_error"]
    report = load(server.endpoint, tmp_path, "--requests", 2, code=1)
    assert counts(report) == (0, 2, 0)
    assert report["latency_ms"]["p50"] is None


def test_the_text_report(server):
    text = fovea("load", "--server", server.endpoint, PHOTO, "--requests", 5).stdout
    assert text.startswith("requests  5 ok")
    assert "\ncold " in text
    assert "\nsteady " in text


def test_silence_is_lost_and_refusal_is_failed(server):
    busy = {"error": {"code": "busy", "message": "full", "retry_after_ms": 1}}
    facts, answers = info("--server", server.endpoint), {2: None, 3: busy, 4: None}
    flags = ["--no-shm", "--json", "--requests", 9]
    for limit in growing_limits(0.25):
        with mock_server(facts, lambda n: answers.get(n, GOOD)) as endpoint:
            done = fovea("load", "--server", endpoint, PHOTO, *flags, "--timeout", limit, code=None)
        report = json.loads(done.stdout)
        if report["lost"] <= 2:  # no answer was merely late
            break
    assert done.returncode == 0
    assert counts(report) == (6, 1, 2)
    assert report["errors"] == {"busy": 1}


def test_a_stall_shows_in_the_latency_of_every_request_that_was_due(server):
    def stall_once(n):
        time.sleep(0.6 if n == 1 else 0)
        return GOOD

    with mock_server(info("--server", server.endpoint), stall_once) as endpoint:
        report = load(endpoint, PHOTO, "--no-shm", "--rate", 100, "--requests", 21)
    assert counts(report) == (21, 0, 0)
    assert report["latency_ms"]["p50"] > 400


def test_retrying_waits_out_busy(server):
    busy = {"error": {"code": "busy", "message": "full", "retry_after_ms": 1}}
    with mock_server(info("--server", server.endpoint), lambda n: busy if n in (2, 3) else GOOD) as endpoint:
        report = load(endpoint, PHOTO, "--no-shm", "--retry", "--requests", 6, "--concurrency", 1)
    assert (*counts(report), report["retried"]) == (6, 0, 0, 1)


def test_wrong_replies_are_counted(server):
    words = [f"{n:016x}" for n in range(9)]
    good = GOOD | {"items": [{"shape": [18], "dtype": "f32", "grid_thw": [1, 2, 2]}], "hex": "".join(words)}
    changes = {
        2: {"hex": good["hex"][:-1] + "9"},
        3: {"hex": "1" + good["hex"][1:]},
        4: {"hex": "".join([words[4], *words[1:4], words[0], *words[5:]])},
        5: {"hex": "00"},
        6: {"fingerprint": "another"},
        7: {"hex": "ff" * 72, "numerics": "another device, which may differ"},
    }
    with mock_server(info("--server", server.endpoint), lambda n: good | changes.get(n % 9, {})) as endpoint:
        checked = load(endpoint, PHOTO, "--no-shm", "--requests", 9)
        unchecked = load(endpoint, PHOTO, "--no-shm", "--requests", 9, "--no-check")
    assert (checked["ok"], checked["wrong"], checked["failed"]) == (4, 5, 0)
    assert unchecked["wrong"] == 1


def test_stage_percentiles(server):
    def timed(n):
        return GOOD | {"timing_ms": {"decode": n, "queue": 0, "encode": 1000 * n, "total": 0.001 * n}}

    with mock_server(info("--server", server.endpoint), timed) as endpoint:
        stages = load(endpoint, PHOTO, "--no-shm", "--requests", 201)["server_ms"]
    exact = {"p50": 100, "p90": 180, "p99": 198, "p999": 200, "max": 200, "mean": 100.5}
    for stage, unit in ("decode", 1), ("queue", 0), ("encode", 1000), ("total", 0.001):
        assert stages[stage] == pytest.approx({key: ms * unit for key, ms in exact.items()}, rel=0.0014)


def test_a_list_of_frames_is_one_item(server):
    report = load(server.endpoint, CLIP, "--type", "frames", "--requests", 4)
    assert counts(report) == (4, 0, 0)
    assert report["items_per_second"] == report["per_second"]


def test_a_stream_replaces_the_frames_that_wait(waiting, tmp_path):
    """Only the cold frame and the last one are given a picture to fill their batch with."""
    flags = ["--stream", "camera", "--connections", 1, "--concurrency", 8, "--requests", 9, "--json"]
    flags += ["--html", tmp_path / "report.html"]
    with start("load", "--server", waiting.endpoint, PHOTO, *flags) as tester:
        waiting.client().ask(WIDE)
        wait_until(lambda: waiting.metric('request_errors_total{code="cancelled"}') == 7)
        waiting.client().ask(WIDE)
        report = json.loads(tester.communicate(timeout=PATIENCE)[0])
    assert (report["ok"], report["replaced"], report["failed"], report["errors"]) == (2, 7, 0, {})
    page = (tmp_path / "report.html").read_text()
    assert "<dt>replaced</dt><dd>7</dd>" in page and 'class="bad"' not in page


def test_a_sweep_finds_the_rate_of_a_server_that_has_a_limit(server):
    """The mock is at least as slow as it sleeps, so only the upper bound is certain."""

    def slow(n):
        time.sleep(0.01)
        return GOOD

    with mock_server(info("--server", server.endpoint), slow) as endpoint:
        for limit in growing_limits(0.25):
            report = load(
                endpoint, PHOTO, "--no-shm", "--sweep", PATIENCE * 1000, "--duration", limit, code=None
            )
            steps = report["sweep"]["steps"]
            passed = [step["rate"] for step in steps if step["verdict"] == "passed"]
            # A tester that loses its core for a whole step sees nothing, or sees all the replies at once.
            if steps and max(passed, default=0) < 150:
                break
    failed = [step["rate"] for step in steps if step["verdict"] == "falling behind"]
    assert len(passed) + len(failed) == len(steps)
    assert max(passed, default=0) < min(failed)
    assert report["sweep"]["rate"] == max(passed, default=None)
    assert not passed or report["test"]["rate"] == max(passed)


def test_a_sweep_that_no_rate_passes_fails(server):
    for limit in growing_limits(0.02):
        sweep = load(server.endpoint, PHOTO, "--sweep", 0.001, "--duration", limit, code=1)["sweep"]
        if sweep["steps"]:  # there was time to send a request, and so to find a first rate
            break
    assert sweep["rate"] is None
    assert {step["verdict"] for step in sweep["steps"]} == {"too slow"}


def test_the_page_stands_alone_and_keeps_text_as_text(server, tmp_path):
    text = '<script>"&'
    facts, refusal = (
        info("--server", server.endpoint) | {"model": text},
        {"error": {"code": "bad_media", "message": text}},
    )
    with mock_server(facts, lambda n: refusal if n == 5 else GOOD) as endpoint:
        load(endpoint, PHOTO, "--no-shm", "--requests", 30, "--html", tmp_path / "page")
    page = (tmp_path / "page").read_text()
    assert page.count("&#60;script&#62;&#34;&#38;") == 2
    assert not re.search(r"<script|src=|href=|url\(|\b(nan|inf)\b", page)
    charts = [ElementTree.fromstring(svg) for svg in re.findall("<svg.*?</svg>", page, re.DOTALL)]
    assert [bool(chart.findall(".//circle")) for chart in charts] == [True] * 3
