"""`fovea index` follows a folder, and `fovea embed` keeps its own index true in the same way."""

import errno
import json
import os
import shutil
import signal
import zipfile
from pathlib import Path

import pytest

from tests.support.library import (
    check_nothing_lost,
    edit_in_secret,
    picture,
    play_rounds,
    put,
    read_contents,
    resume,
    stopped_at,
    with_faults,
)
from tests.support.media import encoded
from tests.support.needs import need_module
from tests.support.program import GOLDEN, fovea, on_cpu, start
from tests.support.waiting import PATIENCE, wait_until

MODEL = [*on_cpu(GOLDEN / "models" / "clip_vision"), "--threads", 1, "--decode-threads", 1]
both_commands = pytest.mark.parametrize("command", ["index", "embed"])


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """The working folder, with photos/0 to photos/2 and photos/old/3 to photos/old/5."""
    home = tmp_path / "home"
    for seed in range(6):
        put(home / "photos" / ("old" if seed > 2 else "") / str(seed), seed)
    monkeypatch.chdir(home)
    return home


def run(command, *arguments, out="ix", code=0, **faults):
    return fovea(command, *MODEL, *arguments, "--out", out, code=code, wrapper=with_faults(**faults))


def index(*arguments, **options):
    """The counts that are not zero."""
    counts = json.loads(run("index", "--json", *arguments, **options).stdout)
    return {name: count for name, count in counts.items() if count}


def fresh(*arguments, command="index"):
    shutil.rmtree("fresh", ignore_errors=True)
    run(command, *arguments, out="fresh", code=None)
    return read_contents(Path("fresh"))


def held(folder="ix", orderly=True):
    return read_contents(Path(folder), orderly)


def names(folder="ix"):
    return sorted(os.path.relpath(path) for path in held(folder))


def snapshot():
    return {path.name: path.read_bytes() for path in Path("ix").iterdir()}


# ---- Following ----


def test_seeded_rounds_with_kills_equal_a_fresh_index(tmp_path):
    counts = play_rounds(tmp_path, MODEL, seed=1, rounds=8)
    assert all(counts[name] for name in ("kills", "embedded", "reused", "dropped"))


def test_only_new_contents_are_embedded():
    assert index("photos") == {"embedded": 6}
    edit_in_secret(Path("photos/0"), 10)
    os.rename("photos/1", "photos/old/renamed")
    os.remove("photos/2")
    shutil.copy("photos/old/3", "photos/copy")
    Path("photos/old/4").touch()
    assert index("photos") == {"embedded": 1, "reused": 2, "unchanged": 3, "dropped": 1}
    assert held() == fresh("photos")


def test_unchanged_files_and_renamed_folders_are_not_read():
    put(Path("photos/notes.xmp"), b"<xmp/>")
    put(Path("photos/cut.bmp"), picture(9)[:70])
    index("photos", code=3)
    before = snapshot()
    unreadable = {"OPEN_PATTERN": "photos/*[0-9p]", "OPEN_ERRNO": errno.EIO}
    assert index("photos", code=3, **unreadable) == {"unchanged": 6, "passed_over": 1, "skipped": 1}
    assert snapshot() == before
    os.rename("photos/old", "photos/older")
    assert index("photos", code=3, **unreadable)["reused"] == 3
    assert held() == fresh("photos")
    run("index", "photos", "--verify", code=1, **unreadable)


def test_a_rerun_checks_the_model_before_it_writes():
    shutil.copytree(GOLDEN / "models" / "clip_vision", "model")
    assert "device" in run("index", "photos", "--model", "model").stderr
    assert "device" not in run("index", "photos", "--model", "model").stderr
    shutil.copytree(GOLDEN / "models" / "vit", "model", dirs_exist_ok=True)
    put(Path("photos/0"), 10)
    before = snapshot()
    assert "made with fingerprint" in run("index", "photos", "--model", "model", code=1).stderr
    assert snapshot() == before


def test_embed_renews_an_edited_file_and_drops_nothing():
    run("embed", "photos")
    before = held()
    edit_in_secret(Path("photos/0"), 10)
    os.rename("photos/1", "photos/renamed")
    shutil.rmtree("photos/old")
    run("embed", "photos")
    assert held() == before | fresh("photos", command="embed") != before


@both_commands
def test_each_file_appears_once_under_its_own_name(command):
    os.symlink("old", "photos/latest")
    os.symlink("0", "photos/00")
    os.link("photos/1", "photos/hard")
    for number in range(3):
        put(Path(f"outside/{number}/x"), 20 + number)
        for other in range(3):
            os.symlink(f"../{other}", f"outside/{number}/to{other}")
    os.symlink("../outside/0", "photos/out")
    for paths in (["photos"], ["photos/old", "photos", "./photos/2", os.path.abspath("photos/old/3")]):
        run(command, *paths)
        assert len(set(held().values())) == len(held()) == 9
        assert {"photos/0", "photos/1", "photos/old/3", "photos/out/x"} <= set(names())


# ---- What is left out ----


def test_an_ordinary_library_exits_0():
    need_module("ffmpeg")
    for name in (".DS_Store", "Thumbs.db", "a.xmp", "old/meta.json"):
        put(Path("photos", name), b'{"not": "media"}')
    put(Path("photos/.nomedia"), b"")
    put(Path("photos/note"), b"The free days")  # like an MP4's box
    put(
        Path("photos/sums.md5"), b"".join(b"%02x%s  IMG_0001.JPG\n" % (n, b"0" * 30) for n in range(20))
    )  # like MPEG-TS
    put(Path("photos/scan.pdf"), b"%PDF-1.7")
    shutil.copy(encoded("memo.m4a", "sine=d=0.1", ""), "photos")
    os.mkfifo("photos/pipe")
    os.symlink("nowhere", "photos/dangling")
    with zipfile.ZipFile("photos/all.zip", "w") as archive:
        archive.write("photos/0")
    os.truncate("photos/all.zip", 1 << 40)  # nothing could read that
    for folder in (".thumbnails", "old/@eaDir", "Thumbnails"):
        put(Path("photos", folder, "small"), 7)
    assert index("photos") == {"embedded": 6, "passed_over": 12}
    assert len(held()) == 6

    put(Path("photos/cut"), picture(8)[:70])
    for _ in range(2):
        assert "skipped 1 files" in run("index", "photos", code=3).stderr
    put(Path("photos/cut"), 8)
    assert index("photos", "--all") == {"embedded": 4, "unchanged": 6, "passed_over": 12}
    run("embed", "photos", "--normalize", code=3)
    assert len(held()) == 22
    index("photos")
    assert held() == fresh("photos")


@pytest.mark.parametrize(
    ("patterns", "left"),
    [
        (["[01]", "4"], "235"),
        (["old"], "012"),
        (["old/", "1/"], "012"),
        (["old/[34]", "./photos/0"], "125"),
        (["ol"], "012345"),
    ],
)
def test_exclude_takes_names_and_ends_of_paths(patterns, left):
    index("photos")
    index("photos", *(f"--exclude={pattern}" for pattern in patterns))
    assert "".join(path[-1] for path in names()) == left


# ---- What only seems to be gone ----


@pytest.mark.parametrize("way", ["missing", "empty", "link", "empty link", "mount"])
def test_an_unplugged_disk_drops_nothing(way, home):
    put(Path("disk/DCIM/x"), 9)
    paths = ["photos", "disk"] if way in ("missing", "empty") else ["photos"]
    if "link" in way:
        os.symlink("../disk", "photos/disk")
    if way == "mount":
        os.rename("disk", "photos/disk")
    index(*paths)
    if way == "mount":  # only root could make a real one
        header, lines = Path("ix/manifest.jsonl").read_text().split("\n", 1)
        header = json.loads(header) | {"mounts": [{"path": f"{home}/photos/disk"}]}
        Path("ix/manifest.jsonl").write_text(f"{json.dumps(header)}\n{lines}")
    before = snapshot()
    shutil.rmtree({"missing": "disk", "link": "disk", "mount": "photos/disk/DCIM"}.get(way, "disk/DCIM"))
    os.remove("photos/0")
    assert "disk" in run("index", *paths, code=1).stderr
    assert snapshot() == before
    assert index(*filter(os.path.exists, paths), "--drop-missing")["dropped"] == 2


def test_sources_that_are_not_named_stay():
    put(Path("card/x"), 9)
    put(Path("card/y"), 10)
    index("photos", "card")
    assert index("photos") == {"unchanged": 6}
    os.rename("card/y", "photos/y")
    shutil.rmtree("card")
    assert "kept 1 files" in run("index", "photos").stderr
    assert set(names()) >= {"card/x", "photos/y"} and "card/y" not in names()


@pytest.mark.parametrize(("error", "code"), [(errno.EACCES, 3), (errno.EIO, 1)])
@pytest.mark.parametrize("path", ["photos/old", "photos/0"])
def test_what_cannot_be_read_keeps_its_rows(path, error, code):
    index("photos")
    before = held()
    Path("photos/0").touch()
    for _ in range(2):
        assert path in run("index", "photos", code=code, OPEN_PATTERN=path, OPEN_ERRNO=error).stderr
        assert held().items() >= before.items()
    assert index("photos") == {"unchanged": 6}
    assert held() == before


def test_a_bad_sector_holds_up_only_its_own_file():
    index("photos")
    put(Path("photos/0"), 10)
    put(Path("photos/new"), 11)
    os.remove("photos/1")
    assert (
        "1 files are left" in run("index", "photos", code=1, OPEN_PATTERN="*/0", OPEN_ERRNO=errno.EIO).stderr
    )
    assert held().keys() == fresh("photos").keys()


def test_nothing_is_dropped_if_a_source_empties_during_the_run():
    put(Path("disk/x"), 9)
    index("photos", "disk")
    put(Path("disk/new"), 10)
    os.remove("disk/x")
    with stopped_at("disk/new", "index", *MODEL, "photos", "disk", "--out", "ix") as process:
        os.rename("disk/new", "disk/.DS_Store")
        assert "disk is missing or empty" in resume(process, code=1)[1]
    assert "disk/x" in names()


@both_commands
def test_a_disk_that_goes_during_a_run_is_not_its_files_fault(command):
    with stopped_at("photos/1", command, *MODEL, "photos", "--concurrency", 1, "--out", "ix") as process:
        os.rename("photos", "away")
        assert "5 files are left" in resume(process, code=1)[1]
    assert names() == ["photos/0"]
    os.rename("away", "photos")
    run(command, "photos")
    assert held() == fresh("photos", command=command)


def test_files_may_change_during_a_run():
    with stopped_at("photos/old/3", "index", *MODEL, "photos", "--concurrency", 1, "--out", "ix") as process:
        assert "another fovea" in run("index", "photos", code=1).stderr
        edit_in_secret(Path("photos/0"), 10)
        edit_in_secret(Path("photos/old/4"), 11)
        os.remove("photos/old/5")
        resume(process)
    assert index("photos") == {"embedded": 1, "unchanged": 4}
    assert held() == fresh("photos")


@both_commands
def test_a_lack_of_memory_is_not_a_files_fault(command):
    assert "the same command resumes" in run(command, "photos", "--set", "fault=alloc:3", code=1).stderr
    assert all(isinstance(rows, bytes) for rows in held().values())
    run(command, "photos")
    assert held() == fresh("photos", command=command)


def test_ctrl_c_keeps_the_work_and_waits_for_no_server(serve):
    server = serve("clip_vision")
    flags = ["--server", server.endpoint, "--concurrency", 1, "--out", "ix"]
    with stopped_at("photos/old/3", "index", "photos", *flags) as process:
        server.end_with(signal.SIGKILL)
        process.send_signal(signal.SIGINT)
        assert "interrupted" in resume(process, code=1)[1]
    assert names()[:1] == ["photos/0"]


def test_ctrl_c_does_not_wait_for_a_batch():
    with start("index", *MODEL, "photos", "--batch-wait-ms", "1min", "--out", "ix") as process:
        wait_until(Path("ix/manifest.jsonl").exists)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE / 2)


# ---- Other working folders ----


@both_commands
def test_two_cards_with_the_same_names_are_not_confused(command, home, monkeypatch):
    for card in (1, 2):
        for name in range(3):
            os.utime(put(home / f"card{card}/DCIM/{name}", 10 * card + name), (0, 0))
    for card in (1, 2):
        monkeypatch.chdir(home / f"card{card}")
        run(command, "DCIM", out=home / "ix")
        shutil.rmtree(home / f"card{card}")
    monkeypatch.chdir(home)
    assert names() == [f"card{card}/DCIM/{name}" for card in (1, 2) for name in range(3)]
    assert len(set(held().values())) == 6


@both_commands
@pytest.mark.parametrize("first", ["inside", "outside"])
def test_a_working_folder_may_move(command, first, home, monkeypatch):
    run(command, "photos")
    moved = home.rename(home.with_name("moved"))
    put(moved / "photos/new", 9)
    for place in (first, "inside", "outside"):
        monkeypatch.chdir(moved if place == "inside" else moved.parent)
        run(command, os.path.relpath(moved / "photos"), out=moved / "ix")
        assert len(held(moved / "ix")) == 7 and all(map(os.path.exists, held(moved / "ix")))


# ---- Released indexes ----


def as_released():
    """Takes from the lines what release 0.1.0 did not write."""
    header, *lines = map(json.loads, Path("ix/manifest.jsonl").read_text().splitlines())
    released = ("path", "shard", "row", "rows", "shape", "grid_thw", "error")
    lines = [{name: line[name] for name in released if name in line} for line in lines]
    Path("ix/manifest.jsonl").write_text("".join(json.dumps(line) + "\n" for line in (header, *lines)))


def test_a_released_index_is_updated_in_place():
    put(Path("photos/a.xmp"), b"<xmp/>")
    put(Path("photos/late"), picture(7)[:70])
    run("embed", "photos", "--shard-files", 2, code=3)
    as_released()
    edit_in_secret(Path("photos/0"), 10)
    put(Path("photos/late"), 7)
    os.remove("photos/1")
    assert index("photos") == {"embedded": 2, "unchanged": 4, "dropped": 1, "passed_over": 1}
    os.remove("photos/a.xmp")
    os.rename("photos/2", "photos/two")
    assert index("photos") == {"reused": 1, "unchanged": 5}
    assert held() == fresh("photos", command="embed")  # its vectors stay as they were, not of unit length


# ---- Damage ----


def replace(name, old, new):
    data = Path("ix", name).read_bytes()
    assert old in data
    Path("ix", name).write_bytes(data.replace(old, new, 1))


def cut(name, count):
    os.truncate(f"ix/{name}", os.path.getsize(f"ix/{name}") - count)


def splice():
    """The first file's rows get the second's stamp and hash."""
    text = Path("ix/manifest.jsonl").read_bytes()
    first = text.index(b'"size"')
    replace("manifest.jsonl", text[first : text.index(b'"size"', first + 1)], b"")


def reorder(order):
    lines = Path("ix/manifest.jsonl").read_text().splitlines(True)
    Path("ix/manifest.jsonl").write_text("".join(lines[i] for i in order))


SHARD, MANIFEST = "shard-00000.npy", "manifest.jsonl"
# What happens, and how many files it may cost: with checksums, and in a released index.
DAMAGE = {
    "short shard": (lambda: cut(SHARD, 10), 1, 1),
    "long shard": (lambda: cut(SHARD, -10), 0, 0),
    "missing shard": (lambda: os.remove(f"ix/{SHARD}"), 3, 3),
    "shard's header": (lambda: replace(SHARD, b"descr", b"\0\0\0\0\0"), 0, 3),
    "shard's shape": (lambda: replace(SHARD, b"(3, 16", b"(3, 12"), 0, 0),
    "shard's values": (lambda: replace(SHARD, Path("ix", SHARD).read_bytes()[-8:], bytes(8)), 1, None),
    "last newline": (lambda: cut(MANIFEST, 1), 0, 0),
    "last line": (lambda: cut(MANIFEST, 30), 1, 1),
    "line": (lambda: replace(MANIFEST, b'photos/1"', b"\0\xff"), 1, 1),
    "row": (lambda: replace(MANIFEST, b'"row": 1', b'"row": 2'), 1, 2),
    "two lines in one": (splice, 2, None),
    "order": (lambda: reorder([0, 6, 2, 1, 3, 4, 5]), 0, 0),
    "repeated line": (lambda: reorder([0, 1, 2, 2, 3, 4, 5, 6]), 0, 1),
    "values, then a line": (lambda: [DAMAGE[kind][0]() for kind in ("shard's values", "last line")], 2, None),
    "header": (lambda: replace(MANIFEST, b"{", b"\0"), 0, None),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_damage_costs_only_the_damaged_rows(kind):
    damage, *costs = DAMAGE[kind]
    index("photos", "--shard-files", 3)
    before = held()
    lines = map(json.loads, Path("ix", MANIFEST).read_text().splitlines())
    Path("ix", MANIFEST).write_text("".join(json.dumps(line) + "\n" for line in lines))
    for cost in filter(lambda cost: cost is not None, costs):
        damage()
        assert index("photos", "--shard-files", 3).get("embedded", 0) == cost
        assert held() == before
        shutil.rmtree("ix")
        index("photos", "--shard-files", 3)
        as_released()


def test_a_header_is_not_replaced_by_that_of_other_vectors():
    index("photos")
    replace(MANIFEST, b"{", b"\0")
    before = snapshot()
    assert "first line is damaged" in run("index", "photos", "--fit", "stretch", code=1).stderr
    assert snapshot() == before


def test_verify_finds_rows_that_rotted():
    index("photos")
    before = held()
    DAMAGE["shard's values"][0]()
    os.utime(f"ix/{MANIFEST}", (2**32, 2**32))  # so that the shard seems untouched
    assert index("photos", "--verify") == {"embedded": 1, "unchanged": 5}
    assert held() == before


@pytest.mark.parametrize(
    ("fault", "code", "stride"), [("KILL_AT_STEP", -signal.SIGKILL, 1), ("FULL_AT_STEP", 1, 4)]
)
def test_a_kill_or_a_full_disk_at_any_step_loses_nothing(fault, code, stride):
    index("photos", "--shard-files", 2, out="first")
    before = held("first")
    os.remove("photos/0"), os.remove("photos/1")
    put(Path("photos/2"), 10)
    after = fresh("photos")
    for step in range(1, 200, stride):
        shutil.rmtree("ix", ignore_errors=True)
        shutil.copytree("first", "ix")
        done = run("index", "photos", code=None, **{fault: step})
        now = held(orderly=False)
        check_nothing_lost(now, before, after)
        assert now.keys() >= after.keys()
        if not done.returncode:
            break
        assert done.returncode == code and (code < 0 or "No space left" in done.stderr)
        index("photos")
        assert held() == after
    assert 15 < step < 100


@both_commands
def test_a_later_run_may_salvage_what_was_skipped(command):
    whole = encoded("whole.jpg", "testsrc2=s=320x200", "-frames:v 1").read_bytes()
    put(Path("photos/cut"), whole[: len(whole) // 2])
    assert "set salvage" in run(command, "photos", code=3).stderr
    run(command, "photos", "--salvage")
    assert held() == fresh("photos", "--salvage", command=command)
    before = held()
    assert "damaged" not in run(command, "photos", "--verify").stderr
    assert held() == before
