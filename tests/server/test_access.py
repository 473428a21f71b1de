"""CURVE and the allow-list. The key files are pyzmq's, which shows that the format is ZeroMQ's own."""

import signal
from contextlib import suppress

import pytest
import zmq
import zmq.auth
from zmq.utils.monitor import recv_monitor_message

from tests.support.program import GOLDEN
from tests.support.server import WIDE, refusal
from tests.support.waiting import PATIENCE, wait_until


@pytest.fixture
def keys(tmp_path):
    for name in ("server", "friend", "stranger"):
        zmq.auth.create_certificates(tmp_path, name, metadata={"name": name})
    (tmp_path / "allowed").mkdir()
    (tmp_path / "allowed" / "friend.key").write_bytes((tmp_path / "friend.key").read_bytes())
    return tmp_path


@pytest.fixture
def guarded(serve, keys):
    return serve(curve_key=keys / "server.key_secret", curve_clients=keys / "allowed")


def public_key(keys, name):
    return zmq.auth.load_certificate(keys / f"{name}.key")[0]


def credentials(keys, name):
    public, secret = zmq.auth.load_certificate(keys / f"{name}.key_secret")
    return {
        "curve_serverkey": public_key(keys, "server"),
        "curve_publickey": public,
        "curve_secretkey": secret,
    }


def connect(server, keys, name):
    return server.client(**credentials(keys, name))


def assert_turned_away(server, **options):
    """Sends a request, and follows the connection to its end, after which no answer can come."""
    with zmq.Context.instance().socket(zmq.DEALER) as client, client.get_monitor_socket() as events:
        client.linger, events.rcvtimeo = 0, PATIENCE * 1000
        for name, value in options.items():
            setattr(client, name, value)
        client.connect(server.endpoint)
        with suppress(zmq.Again):  # the refusal may come first, and the socket then has no peer
            client.send_multipart([b'{"v":1}', WIDE], zmq.DONTWAIT)
        while (event := recv_monitor_message(events)["event"]) != zmq.EVENT_DISCONNECTED:
            assert event != zmq.EVENT_HANDSHAKE_SUCCEEDED
        client.disable_monitor()
        assert not client.poll(0)
    assert server.metric('requests_total{op="embed"}') == 0


def test_an_allowed_key_gets_what_a_plain_server_gives(guarded, keys, qwen):
    client, right = connect(guarded, keys, "friend"), qwen.client().ask(WIDE).frames
    assert client.ask(WIDE, WIDE).frames == right * 2
    assert zmq.auth.load_certificate(keys / "server.key_secret")[1].decode() not in guarded.log


def test_another_key_is_turned_away_and_named(guarded, keys):
    assert_turned_away(guarded, **credentials(keys, "stranger"))
    wait_until(lambda: public_key(keys, "stranger").decode() in guarded.log)
    connect(guarded, keys, "friend").sync()
    assert guarded.metric("denied_keys_total") > 0 and guarded.metric('requests_total{op="embed"}') == 0


def test_a_client_without_curve_is_turned_away(guarded):
    assert_turned_away(guarded)


def test_sighup_admits_and_revokes_keys_and_survives_a_bad_list(guarded, keys):
    friend = connect(guarded, keys, "friend")
    friend.sync()
    (keys / "allowed" / "friend.key").write_bytes(b"oops")
    guarded.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "keeping the old client keys" in guarded.log)
    friend.sync()

    (keys / "allowed" / "friend.key").write_bytes(public_key(keys, "stranger"))
    guarded.process.send_signal(signal.SIGHUP)
    wait_until(lambda: guarded.log.count("admitting 1 client") == 2)
    friend.send(WIDE)
    wait_until(lambda: "revoked" in guarded.log)
    connect(guarded, keys, "stranger").sync()
    assert not friend.socket.poll(0) and guarded.metric('requests_total{op="embed"}') == 0


def test_the_list_may_be_one_file_as_people_save_it(serve, keys):
    text = (keys / "friend.key").read_text() + f"\n{public_key(keys, 'stranger').decode()}  # a camera"
    (keys / "list").write_text(text, encoding="utf-8-sig", newline="\r\n")
    server = serve(curve_key=keys / "server.key_secret", curve_clients=keys / "list")
    connect(server, keys, "friend").sync()
    connect(server, keys, "stranger").sync()
    assert "admitting 2 client keys" in server.log


def test_an_empty_list_admits_nobody(serve, keys):
    (keys / "list").write_text("# nobody yet\n")
    server = serve(curve_key=keys / "server.key_secret", curve_clients=keys / "list")
    assert_turned_away(server, **credentials(keys, "friend"))
    wait_until(lambda: server.metric("denied_keys_total") > 0)


def test_encryption_without_a_list_needs_insecure(serve, keys):
    assert "curve_clients" in refusal("--curve-key", keys / "server.key_secret")
    connect(serve(curve_key=keys / "server.key_secret", insecure=True), keys, "stranger").sync()


@pytest.mark.parametrize(
    "key, clients, reason",
    [
        ("", "allowed", "curve_clients needs curve_key"),
        ("server.key", "allowed", "holds no secret key"),
        ("missing", "allowed", "missing: cannot open it"),
        ("mixed", "allowed", "does not belong"),
        ("server.key_secret", "missing", "missing: cannot open it"),
        ("server.key_secret", "friend.key_secret", "a secret key, which only its client should have"),
        ("server.key_secret", "short", "short:2: expected a key of 40"),
        ("server.key_secret", GOLDEN / "pictures" / "odd.png", "odd.png:1"),
    ],
)
def test_a_wrong_key_file_stops_start_up(keys, key, clients, reason):
    own, other = public_key(keys, "server"), public_key(keys, "friend")
    (keys / "mixed").write_bytes((keys / "server.key_secret").read_bytes().replace(own, other))
    (keys / "short").write_bytes(own + b"\n" + other[:-1])
    assert reason in refusal(f"--curve-key={key and keys / key}", "--curve-clients", keys / clients)
