"""Default budgets under a cgroup's limit, and memory that lies idle."""

import io
import re

import pytest
from PIL import Image

from tests.support.cgroups import confined
from tests.support.server import WIDE
from tests.support.waiting import wait_until

LIMIT = 512 << 20

LAYOUTS = {
    "container": ("0::/", {"memory.max": LIMIT}),
    "service": (
        "0::/a.slice/b.service",
        {"a.slice/memory.max": 8 * LIMIT, "a.slice/b.service/memory.max": LIMIT},
    ),
    "ancestor": (
        "0::/a.slice/b.service",
        {"a.slice/memory.max": LIMIT, "a.slice/b.service/memory.max": "max"},
    ),
    "throttled": ("0::/a", {"a/memory.max": "max", "a/memory.high": LIMIT}),
    "version 1": ("5:cpu,cpuacct:/b\n4:memory:/a\n0::/", {"memory/a/memory.limit_in_bytes": LIMIT}),
    "version 1 container": ("4:memory:/docker/id", {"memory/memory.limit_in_bytes": LIMIT}),
}


def budgets(server):
    """The bytes of decode_bytes, queue_bytes and shm_bytes."""
    decoding = float(server.logged(r"decoding up to (\d+)")) * 1e6
    return decoding, *(int(server.logged(rf"{name}_bytes (\d+)")) for name in ("queue", "shm"))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_default_budgets_together_fit_the_cgroups_limit(serve, tmp_path, layout):
    server = serve(wrapper=confined(tmp_path, *LAYOUTS[layout]))
    plan = re.findall(r"\d+", server.logged(r"memory in MB: (.*), decoding"))
    assert sum(budgets(server)) + sum(map(int, plan)) * 1e6 <= LIMIT
    assert min(budgets(server)) >= LIMIT / 16 and "warning" not in server.log

    frame = WIDE.index(b"\xff\xc0") + 5
    photo = WIDE[:frame] + (6000).to_bytes(2, "big") + (8000).to_bytes(2, "big") + WIDE[frame + 4 :]
    assert server.client().ask(photo.ljust(1 << 20, b"\0"), op="plan").item_codes == ["ok"]


def test_another_groups_limit_is_ignored(serve, tmp_path):
    assert budgets(serve(wrapper=confined(tmp_path, "0::/a", {"b/memory.max": LIMIT})))[0] > LIMIT


def test_given_budgets_are_kept_and_the_defaults_make_room_for_them(serve, tmp_path):
    wrapper = confined(tmp_path, *LAYOUTS["container"])
    server = serve(wrapper=wrapper, cache_bytes="96MiB")
    assert sum(budgets(server)) + (96 << 20) <= LIMIT and "warning" not in server.log
    server = serve(wrapper=wrapper, queue_bytes="1GiB")
    assert budgets(server)[1] == 1 << 30 and "but the process may use 537 MB" in server.log


def test_an_idle_server_gives_back_the_memory_of_a_large_picture(serve):
    file = io.BytesIO()
    Image.new("RGB", (4000, 3000)).save(file, "JPEG")
    server = serve(max_pixels="64x64")
    assert server.client().ask(file.getvalue()).item_codes == ["ok"]
    wait_until(lambda: server.memory("VmHWM") - server.memory("VmRSS") > 30e6)
