"""Starting, the probes, and stopping."""

import json
import re
import signal
import socket
import stat
from itertools import takewhile

import pytest

from tests.support.program import GOLDEN, ROOT
from tests.support.server import ODD, WIDE, refusal
from tests.support.waiting import PATIENCE, growing_limits, wait_until


@pytest.mark.parametrize(
    "argument", ["--bind=tcp://*:0", "--bind=tcp://0.0.0.0:0", "--bind=tcp://[::]:0", "--http=*:0"]
)
def test_binding_beyond_loopback_needs_insecure(argument):
    """The missing model would stop a server that got past the check."""
    assert "--insecure" in refusal(argument, "--model", GOLDEN / "pictures")


@pytest.mark.parametrize("bind", ["tcp://localhost:*", "TCP://127.0.0.1:0"])
def test_the_log_names_the_port_that_was_picked(serve, bind):
    server = serve(bind=bind)
    assert server.endpoint.startswith("tcp://127.0.0.1:")
    server.client().sync()


def test_a_port_in_use_is_named(qwen):
    assert f"{qwen.endpoint}: Address already in use" in refusal("--bind", qwen.endpoint)


def test_a_wrong_key_stops_start_up(tmp_path):
    (tmp_path / "a.yaml").write_text("threads: 2\nbatch_pathces: 5\n")
    message = refusal("--config", tmp_path / "a.yaml")
    assert 'a.yaml:2: unknown key "batch_pathces"; did you mean batch_patches?' in message


def test_a_broken_checkpoint_stops_start_up(tmp_path):
    (tmp_path / "config.json").write_text("{")
    assert "config.json" in refusal("--model", tmp_path)


def test_an_ipc_socket_is_private_and_replaces_only_a_dead_one(serve, tmp_path):
    path, bystander = tmp_path / "s", tmp_path / "file"
    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind(str(path))
    bystander.write_text("mine")

    server = serve(bind=f"ipc://{path}")
    assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0
    assert "another server" in refusal(f"--bind=ipc://{path}")
    assert "no socket" in refusal(f"--bind=ipc://{bystander}")
    assert server.client().ask(WIDE).code == "ok" and bystander.read_text() == "mine"
    server.stop()
    assert not path.exists()


def test_the_probes_and_metrics(serve):
    server = serve()
    assert [server.get(path)[0] for path in ("/healthz", "/readyz", "/metrics", "/")] == [200, 200, 200, 404]
    client = server.client()
    client.ask(WIDE, b"")
    client.ask(WIDE, dtype="f64")
    client.sync()  # a reply may leave before it is counted
    assert server.metric('items_total{code="ok"}') == server.metric('items_total{code="bad_media"}') == 1
    assert server.metric('request_errors_total{code="bad_request"}') == 1
    assert server.metric('stage_seconds_bucket{stage="total",le="+Inf"}') == 1
    assert server.metric("socket_reply_bytes_total") == 20 * 72 * 4
    wait_until(
        lambda: server.metric("batch_fill_count") == server.metric('batch_fill_bucket{le="0.125"}') == 1
    )
    assert server.metric("patches_total") == 80


def test_a_server_that_warms_up_is_healthy_but_not_ready_and_loses_no_request(serve, tmp_path):
    server = serve("mock", ready=False, keep_layers=tmp_path / "warm", bind=f"ipc://{tmp_path}/s")
    server.endpoint = f"ipc://{tmp_path}/s"
    wait_until(lambda: "metrics on" in server.log)
    early = server.client()
    early.send(b"1 1")
    assert [server.get(path)[0] for path in ("/healthz", "/readyz")] == [200, 503]
    (tmp_path / "warm").touch()
    assert early.receive().code == "ok" and server.get("/readyz")[0] == 200


def test_every_metric_is_well_formed_and_documented(qwen):
    page, manual = qwen.get("/metrics")[1], (ROOT / "docs" / "operations.md").read_text()
    names = re.findall(r"^# TYPE fovea_(\w+) (?:counter|gauge|histogram)$", page, re.MULTILINE)
    assert len(set(names)) == len(names) > 20
    assert [name for name in names if f"`{name}`" not in manual] == []
    sample = rf"fovea_({'|'.join(names)})(_bucket|_sum|_count)?({{(\w+=\"[^\"]+\",?)+}})? [\d.]+"
    assert [line for line in page.splitlines() if line[0] != "#" and not re.fullmatch(sample, line)] == []


def test_a_clients_text_stays_text_in_json_logs(serve):
    server = serve(log_format="JSON", log_level="debug")
    server.client().ask(WIDE, **{'"}\n{"level":"é\\': 1})
    lines = [json.loads(line) for line in server.log.splitlines()]
    assert all(set(line) == {"time", "level", "message"} for line in lines)
    assert lines[-1]["level"] == "debug" and '"}?{"level":"é\\' in lines[-1]["message"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_admitted_work_finish(serve, number):
    server = serve("mock", drain_timeout_ms="1min", stall_timeout_ms="1h")
    slow, late = server.client(rcvhwm=1), server.client()
    for r in range(20):
        slow.send(b"128 7", id=str(r))
    wait_until(lambda: server.metric('requests_total{op="embed"}') == 20)
    server.process.send_signal(number)
    wait_until(lambda: server.get("/readyz")[0] == 503)
    assert server.get("/healthz")[0] == 200
    refused = late.ask(b"1 1")
    assert refused.code == "busy" and refused.header["error"]["draining"]
    assert late.ask(op="info").header["draining"]
    assert all(reply.item_codes == ["ok"] for reply in slow.collect(20).values())
    assert server.process.wait(PATIENCE) == 0


def test_the_engines_queue_is_finished_before_exit(serve):
    server = serve(batch_patches=80, drain_timeout_ms="1min")
    client = server.client()
    for r in range(10):
        client.send(WIDE, id=str(r))
    wait_until(lambda: server.metric('requests_total{op="embed"}') == 10)
    server.process.terminate()
    assert all(reply.item_codes == ["ok"] for reply in client.collect(10).values())
    assert server.process.wait(PATIENCE) == 0


@pytest.mark.parametrize("drain, signals", [(50, 1), ("1h", 2)])
def test_what_is_left_when_the_drain_ends_is_answered(serve, drain, signals):
    server = serve(batch_wait_ms="1min", drain_timeout_ms=drain)
    client = server.client()
    client.send(WIDE)
    client.sync()
    for _ in range(signals):
        server.process.terminate()
        wait_until(lambda: "stopping" in server.log)
    assert client.receive().code == "cancelled"
    assert server.process.wait(PATIENCE) == 0


def test_a_stalled_reader_cannot_prevent_the_exit(serve):
    server = serve("mock", drain_timeout_ms=50, stall_timeout_ms="1h")
    deaf = server.client(rcvhwm=1)
    for _ in range(20):
        deaf.send(b"128 7")
    wait_until(lambda: server.metric('items_total{code="ok"}') == 20)
    server.process.terminate()
    assert server.process.wait(PATIENCE) == 0


def test_a_failed_device_is_reported_and_ends_the_process(serve):
    server = serve("mock")
    server.expected_status = 1
    assert server.client().ask(b"fail").code == "internal"
    assert server.process.wait(PATIENCE) == 1
    assert "exiting: the mock device was told to fail" in server.log


@pytest.mark.parametrize("fault", ["device:3", "hang:3"])
def test_a_device_fault_answers_all_that_is_pending_and_ends_the_process(serve, qwen, fault):
    right = qwen.client().ask(WIDE).frames
    for limit in growing_limits(1):
        server = serve(fault=fault, watchdog_ms=limit * 1000, batch_patches=160, batch_wait_ms="1min")
        server.expected_status = 1
        client = server.client()
        healthy = list(
            takewhile(lambda reply: reply.code == "ok", (client.ask(WIDE, WIDE) for _ in range(2)))
        )
        if len(healthy) == 2:
            break
        server.process.wait(PATIENCE)
        assert "watchdog_ms" in server.log  # it took a healthy batch on a busy machine for a hang
    assert [reply.frames for reply in healthy] == [right * 2] * 2
    client.send(WIDE, id="a")
    client.sync()
    client.send(*[WIDE] * 5, id="b")
    assert [reply.code for reply in client.collect(2).values()] == ["internal", "internal"]
    assert server.process.wait(PATIENCE) == 1
    assert "error exiting" in server.log


def test_failed_allocations_give_errors_and_never_wrong_embeddings(serve, qwen):
    client, right = serve(fault="alloc:3").client(), qwen.client().ask(WIDE, ODD).frames
    codes = []
    for _ in range(10):
        reply = client.ask(WIDE, ODD)
        codes += reply.item_codes
        assert reply.frames == [
            frame * (code == "ok") for frame, code in zip(right, reply.item_codes, strict=True)
        ]
    assert set(codes) == {"ok", "internal"}
