"""Both clients against one scripted server. These scenarios test the rules in docs/retries.md."""

import numpy as np
import pytest
import zmq.auth

from tests.clients.drivers import TICK
from tests.clients.scripted_server import HOLD, failure, final, part, success
from tests.clients.steps import answer_and_sync, begin_outage
from tests.support.waiting import growing_limits

# ---- Opening ----


def test_opening_gives_up_after_five_seconds(driver, scripted):
    server = scripted(frozen=True)
    opening = driver.start_opening(server.endpoint)
    driver.wait(lambda: server.received)
    driver.advance(4.9)
    assert opening.code is None
    driver.advance(0.2)
    assert driver.finish(opening).code == driver.pick(c="deadline", python="unavailable")


def test_opening_says_that_nobody_listens(driver, silent_endpoint):
    driver.list_addresses("127.0.0.1")
    for limit in growing_limits(0.1):
        opening = driver.finish(driver.start_opening(silent_endpoint, connect_timeout=limit), TICK)
        assert opening.code == driver.pick(c="deadline", python="unavailable")
        if "nothing listens there" in opening.message:
            break


def test_curve_without_a_client_key(driver, scripted, tmp_path):
    public, secret = zmq.auth.create_certificates(tmp_path, "server")
    server = scripted(secret_key=zmq.auth.load_certificate(secret)[1])
    opening = driver.finish(driver.start_opening(server.endpoint, server_key=public))
    assert opening.code == driver.pick(c="ok", python="bad_request")
    assert bool(server.received) == driver.pick(c=True, python=False)


def test_limits_are_checked_before_sending(driver, scripted):
    driver.open(server := scripted())
    refused = driver.finish(driver.send("x" * 1001))
    assert refused.code == "too_large" and "max_request_bytes" in refused.message
    assert driver.finish(driver.send("x" * 1000)).code == "ok"
    assert len(server.embeds) == 1


# ---- Busy ----


def test_busy_is_waited_out_while_the_deadline_runs_on(driver, scripted):
    driver.open(server := scripted(*[failure("busy", retry_after_ms=200)] * 3, success(7)))
    request = driver.finish(driver.send(deadline_ms=60000), TICK)
    assert request.values == [7] and driver.now >= 0.6
    first, _, _, last = (embed.header["deadline_ms"] for embed in server.embeds)
    assert first == driver.pick(c=pytest.approx(60000, abs=20), python=60000)
    assert 0 < last <= 60000 - 600
    if driver.name == "c":
        assert request.reply["attempts"] == 4 and request.reply["elapsed_ms"] >= 600


def test_the_pause_after_busy_doubles(driver, scripted):
    driver.open(server := scripted(failure("busy", retry_after_ms=0)))
    driver.send()
    driver.run_until(lambda: len(server.embeds) >= 11, 2 * TICK)
    assert driver.now >= 1  # the first ten pauses are at least 1, 2, 4, ..., 256 and 500 ms


def test_a_deadline_ends_the_wait_for_a_busy_server(driver, scripted):
    driver.open(scripted(failure("busy", retry_after_ms=30)))
    request = driver.finish(driver.send(deadline_ms=50), TICK)
    assert request.code == "deadline" and not request.reply.get("lost")


def test_the_time_out_says_that_the_server_was_busy(driver, scripted):
    driver.open(server := scripted(HOLD))
    request = driver.send()
    driver.wait(lambda: server.embeds)
    answer_and_sync(driver, server, server.embeds, failure("busy", retry_after_ms=1000))
    driver.advance(121)
    assert request.code == driver.pick(c="busy", python="timeout")
    assert "busy" in request.message and not request.reply.get("lost")


def test_how_many_requests_return_after_busy(driver, scripted):
    driver.open(server := scripted(HOLD))
    oldest, *_ = [driver.send() for _ in range(10)]
    driver.wait(lambda: len(server.embeds) == 10)
    answer_and_sync(driver, server, server.embeds, failure("busy", retry_after_ms=100))
    server.forget()
    driver.advance(0.2)
    driver.cancel(oldest)  # it arrives after everything that the pause's end released
    driver.wait(lambda: server.of_op("cancel"))
    assert [message.op for message in server.received].index("cancel") == driver.pick(c=1, python=10)


# ---- Time-outs and cancelling ----


def test_a_request_that_times_out_is_cancelled_and_its_late_answer_ignored(driver, scripted):
    driver.open(server := scripted(HOLD, success(2)))
    request = driver.send()
    driver.wait(lambda: server.embeds)
    driver.advance(119.9)
    assert request.code is None
    driver.advance(0.2)
    assert request.code == driver.pick(c="deadline", python="timeout")
    driver.wait(lambda: server.of_op("cancel"))
    assert [cancel.header["target"] for cancel in server.of_op("cancel")] == [server.embeds[0].header["id"]]
    later = driver.finish(driver.send())
    assert later.values == [2]
    if driver.name == "c":
        assert request.reply["lost"] and later.reply["pending"] == 0


def test_cancel_reaches_only_its_request(driver, scripted):
    driver.open(server := scripted(HOLD))
    kept, dropped = driver.send(), driver.send()
    driver.cancel(dropped)
    driver.wait(lambda: server.of_op("cancel"))
    assert driver.finish(dropped).code == "cancelled" and kept.code is None
    assert [cancel.header["target"] for cancel in server.of_op("cancel")] == [server.embeds[1].header["id"]]
    if driver.name == "c":
        assert dropped.reply["pending"] == 1
    server.answer(server.embeds[0], success(1))
    assert driver.finish(kept).values == [1]


def test_a_result_that_crosses_a_cancel(driver, scripted):
    driver.open(server := scripted())
    server.freeze()
    request = driver.send()
    driver.cancel(request)
    server.thaw()
    assert driver.finish(request).code == driver.pick(c="ok", python="cancelled")


# ---- Lost connections ----


def test_a_restart_is_survived_by_all_but_a_streams_older_request(driver, scripted):
    driver.open(server := scripted(HOLD, success(1)))
    first = driver.send("first")
    driver.wait(lambda: server.embeds)
    begin_outage(driver, server)
    older, newer = driver.send("older", stream="camera"), driver.send("newer", stream="camera")
    urgent = driver.send("urgent", priority=1)
    assert older.code == "cancelled"
    server.thaw()
    assert [driver.finish(request, TICK).code for request in (first, newer, urgent)] == ["ok"] * 3
    order = [embed.payloads[0].decode() for embed in server.embeds]
    assert order == driver.pick(c=["urgent", "first", "newer"], python=["first", "newer", "urgent"])
    if driver.name == "c":
        assert first.reply["attempts"] == 2


def test_a_request_that_crashes_its_servers_is_given_up(driver, scripted):
    driver.open(server := scripted(HOLD))
    request = driver.send()
    for _ in range(driver.pick(c=3, python=4)):
        driver.run_until(lambda: server.embeds or request.code)
        assert request.code is None
        server.stop()
        server.start()
    driver.finish(request)
    if driver.name == "c":
        assert request.code == "internal" and request.reply["lost"]
    else:
        assert request.code == "unavailable" and "lost 4 times" in request.message


@pytest.mark.parametrize("seconds", [None, 30])
def test_how_long_a_request_waits_for_a_server(driver, scripted, seconds):
    driver.open(server := scripted(), **{"reconnect_timeout": seconds} if seconds else {})
    begin_outage(driver, server)
    request = driver.send()
    driver.advance((seconds or driver.pick(c=120, python=60)) - 0.1)
    assert request.code is None
    driver.advance(0.2)
    assert request.code == driver.pick(c="deadline", python="unavailable")
    assert driver.name != "c" or request.reply["lost"]


def test_a_lone_silent_server_keeps_its_work(driver, scripted):
    driver.open(server := scripted())
    server.freeze()
    request = driver.send()
    for _ in range(3):
        driver.advance(20)
    server.thaw()
    assert driver.finish(request).code == "ok" and len(server.embeds) == 1


def test_a_server_that_returns_with_another_model_gets_no_work(driver, scripted):
    driver.open(server := scripted(), silence_timeout=1000)
    begin_outage(driver, server)
    request = driver.send()
    server.facts["fingerprint"] = "B"
    server.thaw()
    driver.run_until(lambda: len(server.of_op("info")) > 1)  # so the first one's answer has been read
    assert request.code == driver.pick(c="mismatch", python=None)
    driver.advance(60)
    assert request.code == "mismatch" and not server.embeds


# ---- Parts ----


def test_parts_come_before_the_rest(driver, scripted):
    rows = np.arange(15, dtype="<f2").reshape(5, 3)
    header = {"more": True, "item": 0, "shape": [2, 3], "dtype": "f16"}
    driver.open(
        server := scripted([(header | {"first_row": i}, [rows[i : i + 2].tobytes()]) for i in (0, 2)])
    )
    request = driver.send(parts=True)
    driver.wait(lambda: len(request.parts) == 2)
    assert request.code is None and request.reply.get("pending") == driver.pick(c=1, python=None)

    whole = {"shape": [5, 3], "dtype": "f16", "grid_thw": [2, 1, 1], "timestamps": [1, 2.5]}
    server.answer(server.embeds[0], final([rows[4].tobytes()], first_row=4, **whole))
    assert driver.finish(request).timestamps == [1, 2.5]
    assert request.parts == [(i, rows[i : i + 2].ravel().tolist()) for i in (0, 2, 4)]


@pytest.mark.parametrize("ending", ["crash", "drain"])
def test_an_attempt_that_ends_after_some_parts(driver, scripted, ending):
    again = part(0, 0, 1) + part(2, 2, 3) + success(4, shape=[5, 1], first_row=4)
    driver.open(server := scripted(part(0, 0, 1, 2), again))
    request = driver.send(parts=True)
    driver.wait(lambda: request.parts)
    if ending == "crash":
        server.stop()
        server.start()
    else:
        server.answer(server.embeds[0], failure("cancelled"))
    driver.finish(request, TICK)
    assert request.code == driver.pick(c="internal" if ending == "crash" else "cancelled", python="ok")
    assert request.parts == [(0, [0, 1, 2]), *driver.pick(c=[], python=[(3, [3]), (4, [4])])]


# ---- Answers that break the protocol ----

MALFORMED = {
    "empty": [({}, [])],
    "no items": [({"items": []}, [])],
    "no frame": final([]),
    "short frame": final([bytes(7)]),
    "half the values": final([bytes(4)]),
    "rows that never came": final([bytes(4)], first_row=1),
    "unknown type": final([bytes(16)], dtype="f64"),
    "overflowing shape": final([b""], shape=[1 << 30, 1 << 30, 4]),
    "memory that was not offered": [({"shm_bytes": 64, "items": [{}]}, [b""])],
    "gap between parts": part(2, 1, 2) + final(),
    "part of no item": [({"more": True, "item": 7}, [b""])],
}


@pytest.mark.parametrize("case", MALFORMED)
def test_a_malformed_answer_fails_its_request_alone(driver, scripted, case):
    answer = MALFORMED[case]
    driver.open(scripted(answer, success(3)))
    request = driver.finish(driver.send(parts="more" in answer[0][0]))
    assert request.code == "internal"
    assert driver.pick(c=request.reply.get("malformed"), python="malformed" in request.message)
    assert driver.finish(driver.send(), TICK).values == [3]
