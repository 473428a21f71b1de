import json
import os
import stat
import subprocess
import sys

import pytest

from tests.support.program import PHOTO, fovea
from tests.support.server import MOCK_ROW, ODD, WIDE, documented
from tests.support.waiting import PATIENCE, wait_until


def test_a_region_holds_what_the_frames_would(qwen):
    client, region = qwen.client(), qwen.region()
    plain, shared = client.ask(WIDE, b"", ODD), client.ask(WIDE, b"", ODD, shm=region.name)
    assert shared.frames == [b"", b"", b""] and shared.item_codes == ["ok", "bad_media", "ok"]
    for i in (0, 2):
        assert shared.header["items"][i]["offset"] % 64 == 0
        assert region.read(shared, i, len(plain.frames[i])) == plain.frames[i]


def test_the_documented_example_runs(qwen):
    example = documented("shared-memory.md", 0).replace("tcp://127.0.0.1:5555", qwen.endpoint)
    names = {}
    exec(example.replace("photo.jpg", str(PHOTO)), names)
    assert names["tokens"].tobytes() == qwen.client().ask(WIDE).frames[0]
    names["server"].close()
    names["lease"].close()


def test_a_region_grows_to_fit_and_is_then_reused(serve):
    server = serve("mock")
    client, region = server.client(), server.region()
    sizes = []
    for rows in (1, 100, 3, 100):
        reply = client.ask(b"%d %d" % (rows, len(sizes) + 1), shm=region.name)
        sizes.append(reply.header["shm_bytes"])
        assert region.read(reply, 0, rows * MOCK_ROW) == bytes([len(sizes)]) * (rows * MOCK_ROW)
    assert sizes[0] < sizes[1] == sizes[2] == sizes[3] == server.metric("shm_bytes")


def test_regions_come_ready_in_memory_and_are_replaced(serve):
    server, size = serve(max_pixels="1024x1024"), 5 << 16  # 1,024 tokens of 72 floats, in steps of 64 KiB
    assert server.metric("shm_spare_bytes") == 3 * size
    for _ in range(3):
        fd = server.region().fd
        assert os.fstat(fd).st_blocks * 512 >= size and os.pread(fd, size + 1, 0) == bytes(size)
    wait_until(lambda: server.metric("shm_spare_bytes") == server.metric("shm_bytes") == 3 * size)


def test_spares_make_way_for_a_reply_that_needs_their_memory(serve):
    server = serve("mock", shm_bytes="1MiB", max_pixels=8)
    assert server.metric("shm_spare_bytes") == 3 * 8 * MOCK_ROW
    reply = server.client().ask(b"64 1", shm=server.region().name)
    assert reply.header["shm_bytes"] == 1 << 20 and server.metric("shm_spare_bytes") == 0


def test_a_region_never_holds_another_clients_results(serve):
    server = serve("mock")
    old = server.region()
    server.client().ask(b"4 9", shm=old.name)
    old.close()
    wait_until(lambda: server.metric("shm_regions") == 0)
    new = server.region()
    reply = server.client().ask(b"1 5", shm=new.name)
    assert set(new.read(reply, 0, reply.header["shm_bytes"])) == {0, 5}
    assert stat.S_IMODE(os.fstat(new.fd).st_mode) == 0o600


def test_a_wrong_name_gets_frames_and_touches_no_file(qwen, tmp_path):
    bystander = tmp_path / "file"
    bystander.write_bytes(b"mine")
    client = qwen.client()
    for name in ("0" * 32, "short", str(bystander)):
        reply = client.ask(WIDE, shm=name)
        assert "no region" in reply.header["shm_refused"] and "shm_bytes" not in reply.header
        assert reply.frames == client.ask(WIDE).frames
    assert bystander.read_bytes() == b"mine"


def test_a_client_cannot_shrink_its_region_and_may_grow_it(serve):
    server = serve("mock")
    client, region = server.client(), server.region()
    client.ask(b"8 1", shm=region.name)
    with pytest.raises(PermissionError):
        os.ftruncate(region.fd, 0)
    os.ftruncate(region.fd, 1 << 30)
    assert region.read(client.ask(b"16 2", shm=region.name), 0, 16 * MOCK_ROW) == b"\2" * (16 * MOCK_ROW)


def test_a_region_takes_one_reply_at_a_time(waiting):
    client, region = waiting.client(), waiting.region()
    client.send(WIDE, shm=region.name, id="a")
    client.send(WIDE, shm=region.name, id="b")
    replies = client.collect(2)
    assert "another reply" in replies["b"].header["shm_refused"]
    assert region.read(replies["a"], 0, len(replies["b"].frames[0])) == replies["b"].frames[0]


def test_a_region_that_is_closed_early_lasts_until_its_request_is_done(waiting):
    client, region = waiting.client(), waiting.region()
    client.send(WIDE, shm=region.name)
    client.sync()
    region.close()
    client.sync()
    assert waiting.metric("shm_regions") == 1
    assert waiting.client().ask(WIDE).code == client.receive().code == "ok"
    wait_until(lambda: waiting.metric("shm_regions") == waiting.metric("shm_bytes") == 0)


def test_a_killed_clients_region_is_reclaimed(serve):
    server = serve("mock")
    region = server.region()
    server.client().ask(b"64 1", shm=region.name)
    holder = subprocess.Popen(["sleep", str(PATIENCE)], pass_fds=[region.connection.fileno()])
    region.close()
    held = server.metric("shm_bytes")
    holder.kill()
    holder.wait()
    assert held == 64 * MOCK_ROW
    wait_until(lambda: server.metric("shm_regions") == server.metric("shm_bytes") == 0)


def test_beyond_shm_bytes_or_without_shm_replies_come_in_frames(serve):
    server = serve("mock", shm_bytes="1MiB")
    client, region = server.client(), server.region()
    assert client.ask(b"64 1", shm=region.name).frames == [b""]
    reply = client.ask(b"65 1", shm=region.name)
    assert "shm_bytes" in reply.header["shm_refused"] and reply.frames == [b"\1" * (65 * MOCK_ROW)]

    client = serve("mock", shm=False).client()
    assert "shm_socket" not in client.ask(op="info").header
    assert client.ask(b"1 1", shm=region.name).frames == [b"\1" * MOCK_ROW]


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can run a client as another user")
@pytest.mark.parametrize("any_user", [False, True])
def test_other_users_get_a_region_only_if_allowed(serve, any_user):
    address = serve("mock", shm_any_user=any_user).client().ask(op="info").header["shm_socket"]
    script = (
        "import array, os, socket; os.setuid(65534); s = socket.socket(socket.AF_UNIX);"
        f"s.connect({address.replace('@', chr(0))!r}); print(len(socket.recv_fds(s, 32, 1)[1]))"
    )
    assert int(subprocess.check_output([sys.executable, "-c", script], timeout=PATIENCE)) == any_user


def test_the_socket_may_be_a_private_file(serve, tmp_path):
    server = serve("mock", shm_socket=tmp_path / "s")
    assert stat.S_IMODE((tmp_path / "s").stat().st_mode) == 0o600
    assert server.client().ask(b"1 1", shm=server.region().name).frames == [b""]
    server.stop()
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize(
    "settings, shared", [({}, True), ({"shm": False}, False), ({"shm_bytes": "1MiB"}, False)]
)
def test_the_c_client_uses_shared_memory_and_falls_back(serve, tmp_path, settings, shared):
    server = serve("mock", **settings)
    (tmp_path / "a.jpg").write_bytes(b"100 1")
    run = fovea(
        "load", "--server", server.endpoint, tmp_path / "a.jpg", "--requests=40", "--concurrency=4", "--json"
    )
    assert json.loads(run.stdout)["ok"] == 40
    assert server.metric("shm_reply_bytes_total" if shared else "socket_reply_bytes_total") == 4000 * MOCK_ROW
    wait_until(lambda: server.metric("shm_regions") == 0)
