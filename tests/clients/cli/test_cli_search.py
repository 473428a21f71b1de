import base64
import io
import json
import os
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from fovea import index as python_index
from tests.support.library import put, resume, stopped_at
from tests.support.media import ffmpeg
from tests.support.program import (
    DINO,
    GOLDEN,
    PHOTO,
    PICTURES,
    QWEN,
    TEXT_CLIP,
    embed_one,
    fovea,
    on_cpu,
    read_store,
)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed in range(12):
        put(Path(f"photos/{seed}"), seed)


def index(*flags, model=DINO, code=0):
    fovea("index", *on_cpu(model), "photos", "--out", "ix", *flags, code=code)


def search(*flags, code=0):
    lines = fovea("search", "ix", "--device", "cpu", "--json", *flags, code=code).stdout.splitlines()
    return [json.loads(line) for line in lines]


def unit(rows):
    return rows / np.linalg.norm(rows, axis=-1, keepdims=True)


def floats(rows, dtype):
    if dtype == "fp8":
        codes = rows["values"].astype(int)
        exponent, mantissa = codes >> 3 & 15, codes & 7
        size = np.where(exponent, (8 + mantissa) * 2.0 ** (exponent - 10), mantissa / 512)
        return np.where(codes & 128, -size, size)
    if dtype == "bf16":
        return (rows.astype("u4") << 16).view("f4")
    if dtype == "binary":
        return np.unpackbits(rows, axis=-1) * 2.0 - 1
    return (rows["values"] if dtype == "int8" else rows).astype(float)


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16", "int8", "fp8", "binary"])
def test_scores_are_cosines_in_every_number_type(dtype, tmp_path):
    fovea("embed", *on_cpu(DINO), "photos", "--dtype", dtype, "--shard-files", 5, "--out", "ix")
    stored = python_index.read("ix")
    rows = unit(floats(stored.vectors, dtype))
    assert unit(stored.floats()) == pytest.approx(rows, abs=1e-6)
    query = rows[3] if dtype == "binary" else unit(embed_one(tmp_path, *on_cpu(DINO), "photos/3"))
    hits = search("--like", "photos/3", "--top", 99)
    scores = [hit["score"] for hit in hits]
    assert scores == sorted(scores, reverse=True) and hits[0]["path"] == str(tmp_path / "photos/3")
    cosines = dict(zip(stored.paths, rows @ query, strict=True))
    assert {hit["path"]: hit["score"] for hit in hits} == pytest.approx(cosines, abs=1e-5)

    pairs = {(hit["path"], hit["other"]): hit["score"] for hit in search("--duplicates", "--min-score=-1")}
    wanted = {(stored.paths[i], stored.paths[j]): rows[i] @ rows[j] for i in range(12) for j in range(i)}
    assert pairs == pytest.approx(wanted, abs=1e-5)


@pytest.fixture
def crowd():
    """An index as NumPy would write it: videos among pictures, with failures and rows that no line names."""
    index()
    header = read_store(Path("ix"))[0]
    rng = np.random.default_rng(0)
    lines, owners, kept = [header], [], []
    for shard in range(3):
        rows = rng.normal(size=(900, 64)).astype("f4")
        rows[500:520] = rows[400:420] + rng.normal(size=(20, 64)) * np.linspace(0, 0.6, 20)[:, None]
        np.save(f"ix/shard-{2 * shard:05}.npy", rows)
        row = 0
        while (count := int(rng.choice([1, 1, 1, 9]))) + row <= len(rows):
            line = {"path": f"/{len(lines)}", "shard": f"shard-{2 * shard:05}.npy", "row": row, "rows": count}
            if rng.random() < 0.1:
                lines.append({"path": line["path"], "error": {"code": "bad_media", "message": "x" * 900}})
            else:
                times = {"timestamps": list(range(count))} if count > 1 else {}
                lines.append(line | {"shape": [64]} | times)
                owners += [(line["path"], time if times else None) for time in range(count)]
                kept += list(rows[row : row + count])
            row += count
    Path("ix/manifest.jsonl").write_text(
        "".join(json.dumps(line) + "\n" for line in lines) + '{"path": "/half'
    )
    return owners, unit(np.array(kept, float))


@pytest.mark.parametrize(("top", "threads"), [(1, 1), (10, 3), (5000, 2)])
def test_each_file_counts_once_with_its_best_row(crowd, top, threads, tmp_path):
    owners, rows = crowd
    scores = rows @ unit(embed_one(tmp_path, *on_cpu(DINO), PHOTO))
    best = {}
    for row in np.argsort(-scores):
        best.setdefault(owners[row][0], (owners[row][1], pytest.approx(scores[row], abs=1e-5)))
    hits = search("--like", PHOTO, "--top", top, "--threads", threads)
    assert len(hits) == min(top, len(best))
    assert {hit["path"]: (hit.get("time"), hit["score"]) for hit in hits} == dict(list(best.items())[:top])


@pytest.mark.parametrize(
    ("flags", "lowest", "top"), [([], 0.9, 1000), (["--min-score", 0.45, "--top", 300], 0.45, 300)]
)
def test_duplicates_are_all_the_close_pairs_of_files(crowd, flags, lowest, top):
    owners, rows = crowd
    scores = np.tril(rows @ rows.T, -1)
    best = {}
    for i, j in sorted(np.argwhere(scores >= lowest), key=lambda at: -scores[tuple(at)]):
        if owners[i][0] != owners[j][0]:
            best.setdefault((owners[i][0], owners[j][0]), (owners[i][1], owners[j][1]))
    hits = search("--duplicates", "--threads", 2, *flags)
    found = {(hit["path"], hit["other"]): (hit.get("time"), hit.get("other_time")) for hit in hits}
    assert len(hits) > 5 and found == dict(list(best.items())[:top])


def test_each_layer_of_a_video_has_the_times_of_its_frames(video):
    fovea("embed", *on_cpu(DINO), video, "--num-frames", 2, "--layers", "0,1", "--out", "ix")
    times = np.reshape(python_index.read("ix").times, (2, 2, -1))
    assert (times == [[0], [3.9]]).all()


def test_a_video_is_found_at_its_frame(video):
    shutil.copy(video, "photos/clip")
    ffmpeg("-i", video, "-vf", r"select=eq(n\,26)", "-frames:v", 1, "frame.png")
    index("--num-frames", 4)
    assert python_index.read("ix").times == [None] * 12 + [0, 1.3, 2.6, 3.9]
    table = fovea(
        "search", "ix", "--device", "cpu", "--like", "frame.png", "--top", 99, "--html", "page"
    ).stdout
    assert re.match(r" [01]\.\d{3}  photos/clip at 0:02\.6\n", table) and table.count("clip") == 1
    asked, found, *_ = Sheet("page").pictures
    assert np.abs(np.array(asked, float) - np.array(found)).mean() < 2
    assert search("--like", video)[0]["path"].endswith("clip")
    assert not [hit for hit in search("--duplicates", "--min-score=-1") if hit["path"] == hit["other"]]


@pytest.mark.parametrize(
    ("model", "flags"),
    [
        (QWEN, ["--max-pixels", 4096, "--min-pixels", 2048]),
        (DINO, ["--fit", "stretch", "--precision", "int8"]),
        (DINO, ["--size", "56x28"]),
    ],
)
def test_the_query_is_embedded_as_the_index_was(model, flags, tmp_path, monkeypatch):
    shutil.copy(PHOTO, "photos")
    os.symlink(model, "model")
    index(*flags, model="model")
    monkeypatch.chdir("photos")
    table = fovea("search", "../ix", "--device", "cpu", "--like", PHOTO, "--top", 1).stdout
    assert table == f" 1.000  {PHOTO.name}\n"
    other = GOLDEN / "models" / "qwen3_5" if model == QWEN else GOLDEN / "models" / "dinov2_registers"
    assert "this one differs" in fovea("search", "../ix", *on_cpu(other), "--like", PHOTO, code=1).stderr


def test_by_words_here_or_at_a_server_of_several_models(serve, tmp_path):
    model = TEXT_CLIP
    index("--fit", "stretch", model=model)
    stored = python_index.read("ix")
    cosines = stored.vectors @ embed_one(tmp_path, *on_cpu(model), "--text", "a red fox", "--normalize")
    hits = search("--text", "a red fox", "--top", 3)
    assert [hit["path"] for hit in hits] == [stored.paths[row] for row in np.argsort(-cosines)[:3]]
    assert hits[0]["score"] == pytest.approx(cosines.max(), abs=1e-5)
    server = serve("dinov2", models=model, text_tower=True)
    remote = fovea("search", "ix", "--server", server.endpoint, "--text", "a red fox", "--top", 3, "--json")
    assert [json.loads(line) for line in remote.stdout.splitlines()] == hits


def test_a_search_is_right_while_a_run_moves_the_shards():
    index("--shard-files", 4)
    flags = ["--device", "cpu", "--like", "photos/9", "--json"]
    with stopped_at("ix/shard-00001.npy", "search", "ix", *flags) as opening:
        with stopped_at("photos/9", "search", "ix", *flags) as opened:
            before = search("--like", "photos/9")
            for seed in range(5):
                os.remove(f"photos/{seed}")
            index()
            assert list(map(json.loads, resume(opened)[0].splitlines())) == before
        assert list(map(json.loads, resume(opening)[0].splitlines())) == search("--like", "photos/9")


def test_python_reads_again_if_a_run_moves_the_shards(monkeypatch):
    index("--shard-files", 4)
    load = np.load

    def load_after_a_run(*arguments, **options):
        if os.path.exists("photos/0"):
            os.remove("photos/0")
            index()
        return load(*arguments, **options)

    monkeypatch.setattr(np, "load", load_after_a_run)
    read = python_index.read("ix")
    assert len(read.paths) == 11 and np.array_equal(read.vectors, python_index.read("ix").vectors)


def test_damage_is_reported_and_the_rest_is_searched():
    index("--shard-files", 4)
    os.remove("ix/shard-00001.npy")
    os.truncate("ix/shard-00002.npy", os.path.getsize("ix/shard-00002.npy") - 1)
    found = {Path(hit["path"]).name for hit in search("--like", PHOTO, code=3)}
    assert found == {"0", "1", "2", "3", "8", "9", "10"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "give one of"),
        (["--duplicates", "--text", "a"], "give one of"),
        (["--text", "a", "fox"], "needs quotes"),
        (["--text", "a"], "text"),
        (["--like", "nothing"], "nothing: cannot open"),
        (["--like", "ix/manifest.jsonl"], "are not a JPEG"),
        (["--duplicates", "--html", "no/page"], "cannot write no/page"),
    ],
)
def test_mistakes_are_explained(flags, message):
    index()
    assert message in fovea("search", "ix", "--device", "cpu", *flags, code=1).stderr


def test_only_an_index_of_pooled_vectors_is_searched():
    assert "is no index" in fovea("search", "photos", "--duplicates", code=1).stderr
    fovea("embed", *on_cpu(DINO), PHOTO, "--output", "tokens", "--out", "ix")
    assert "holds tokens" in fovea("search", "ix", "--duplicates", code=1).stderr


class Sheet(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.texts, self.pictures = set(), [], []
        self.feed(Path(path).read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        for name, value in attributes:
            if name in ("src", "href"):
                data = base64.b64decode(value.removeprefix("data:image/jpeg;base64,"), validate=True)
                self.pictures.append(Image.open(io.BytesIO(data)))

    def handle_data(self, data):
        self.texts.append(data)


def test_the_contact_sheet_stands_alone_and_names_stay_text():
    names = ["<script>alert(1)", '"><iframe src=x>{{index}}&amp;', os.fsdecode(b"caf\xe9\x1b[2J")]
    for seed, name in enumerate(names):
        os.rename(f"photos/{seed}", f"photos/{name}")
    exif = Image.Exif()
    exif[0x112] = 6
    Image.open(PICTURES / "odd.png").convert("RGB").resize((1600, 800)).save("turned.jpg", exif=exif)
    index()
    os.remove("photos/5")
    done = fovea("search", "ix", "--device", "cpu", "--like", "turned.jpg", "--top", 12, "--html", "page")
    assert "caf??[2J" in done.stdout
    sheet = Sheet("page")
    assert not sheet.tags & {"script", "iframe", "link"} and {*names[:2], "caf??[2J"} <= set(sheet.texts)
    assert len(sheet.pictures) == 12 and any("No such file" in text for text in sheet.texts)
    upright = ImageOps.exif_transpose(Image.open("turned.jpg")).resize((180, 360))
    assert np.abs(np.array(sheet.pictures[0], float) - np.array(upright)).mean() < 6
    (odd,) = (hit for hit in search("--like", PHOTO, "--top", 12) if "path_hex" in hit)
    assert os.path.exists(bytes.fromhex(odd["path_hex"]))
