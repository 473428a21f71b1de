"""Real servers: replicas, restarts and keys. The scenarios in tests/clients have the finer points."""

import json
import os
import signal

import pytest
import zmq.auth

from tests.support.program import PHOTO, QWEN, embed_one, expected, fovea, info, relative_error, start
from tests.support.waiting import PATIENCE, growing_limits, wait_until


def test_replicas_that_restart_in_turn_fail_no_request(serve, tmp_path):
    endpoints = [f"ipc://{tmp_path}/{name}" for name in "ab"]
    replicas = [serve("dinov2", bind=endpoint, threads=1) for endpoint in endpoints]

    def await_work(replica):
        wait_until(lambda: replica.metric("patches_total") > 100)

    with start("load", "--server", ",".join(endpoints), PHOTO, "--duration", 3600, "--json") as load:
        for replica, ending in zip(replicas, [signal.SIGTERM, signal.SIGKILL], strict=True):
            await_work(replica)
            replica.end_with(ending)
            await_work(serve("dinov2", bind=replica.endpoint, threads=1))
        load.send_signal(signal.SIGINT)
        report = json.loads(load.communicate(timeout=PATIENCE)[0])
    assert (report["failed"], report["lost"], report["wrong"]) == (0, 0, 0)
    assert sorted(report["endpoints"]) == endpoints
    assert report["shared"] > 0


@pytest.mark.parametrize("successor", ["qwen3_vl", "qwen3_5"])
def test_a_request_outlives_its_server_but_not_its_model(successor, serve, tmp_path):
    first = serve(bind=f"ipc://{tmp_path}/a", batch_wait_ms="1min")
    with start("embed", "--server", first.endpoint, PHOTO, "--out", tmp_path / "x.npy") as embed:
        wait_until(lambda: first.metric("queued_patches"))
        first.end_with(signal.SIGKILL)
        serve(successor, bind=first.endpoint)
        message = embed.communicate(timeout=PATIENCE)[1]
    assert (tmp_path / "x.npy").exists() == (embed.returncode == 0) == (successor == "qwen3_vl"), message
    assert ("serves fingerprint" in message) == (successor == "qwen3_5")


def test_replicas_must_agree(server, serve):
    other = serve("dinov2")
    message = fovea(
        "info", "--server", server.endpoint, "--server", other.endpoint, "--wait", PATIENCE, code=1
    ).stderr
    assert server.endpoint in message
    assert other.endpoint in message


def test_one_replica_is_enough_and_may_have_a_name(server, silent_endpoint):
    named = server.endpoint.replace("tcp://127.0.0.1", "tcp://127.1")  # only the resolver reads this form
    assert info("--server", f"{silent_endpoint}, {named}")["family"] == "qwen3_vl"


def test_keygen_writes_certificates_and_replaces_nothing(tmp_path):
    public = fovea("keygen", tmp_path / "a").stdout.strip().encode()
    assert zmq.auth.load_certificate(tmp_path / "a.key") == (public, None)
    same, secret = zmq.auth.load_certificate(tmp_path / "a.key_secret")
    assert same == public == zmq.curve_public(secret)
    assert (tmp_path / "a.key_secret").stat().st_mode & 0o777 == 0o600
    (tmp_path / "a.key_secret").unlink()
    assert "File exists" in fovea("keygen", tmp_path / "a", code=1).stderr
    assert os.listdir(tmp_path) == ["a.key"]


def test_only_the_right_keys_get_in(serve, tmp_path):
    for name in "server", "friend", "stranger":
        fovea("keygen", tmp_path / name)
    server = serve(curve_key=tmp_path / "server.key_secret", curve_clients=tmp_path / "friend.key")

    def keys(theirs, own):
        return [
            "--server",
            server.endpoint,
            "--server-key",
            tmp_path / theirs,
            "--client-key",
            tmp_path / own,
        ]

    def refusal(*flags):
        return fovea("info", *flags, code=1).stderr

    friend = keys("server.key", "friend.key_secret")
    assert relative_error(embed_one(tmp_path, PHOTO, *friend), expected(QWEN, PHOTO, "tokens")) < 5e-5
    assert json.loads(fovea("load", PHOTO, *friend, "--no-shm", "--requests", 9, "--json").stdout)["ok"] == 9
    assert "does not allow this client's key" in refusal(*keys("server.key", "stranger.key_secret"))
    assert "holds no secret key" in refusal(*keys("server.key", "friend.key"))

    # A server hangs up on these two without a word, so the client goes on trying until its time is up.
    for flags, hint in [
        (keys("friend.key", "friend.key_secret"), "is its public key the one given?"),
        (["--server", server.endpoint], "does it need a key?"),
    ]:
        assert any(hint in refusal(*flags, "--wait", limit) for limit in growing_limits(0.25))
