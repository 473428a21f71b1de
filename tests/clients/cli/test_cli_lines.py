"""`embed --out -`, which prints JSON."""

import json

import numpy as np
import pytest

from tests.support.program import CLIP, PHOTO, PICTURES, embed_one, fovea


def lines_of(*arguments, code=0):
    return [
        json.loads(line) for line in fovea("embed", *arguments, "--out", "-", code=code).stdout.splitlines()
    ]


@pytest.mark.parametrize("output", ["pooled", "tokens"])
def test_the_numbers_are_the_arrays_own(source, output, tmp_path):
    (line,) = lines_of(*source, PHOTO, "--output", output)
    array = embed_one(tmp_path, *source, PHOTO, "--output", output)
    assert np.array_equal(np.array(line["embedding"], np.float32), array)
    assert (line["path"], line["shape"], len(line["fingerprint"])) == (str(PHOTO), list(array.shape), 32)


def test_other_types_are_printed_as_floats(server):
    exact, small = (lines_of("--server", server.endpoint, PHOTO, "--dtype", t)[0] for t in ("f32", "int8"))
    assert small["dtype"] == "int8" and len(small["shape"]) == 1
    assert np.allclose(small["embedding"], exact["embedding"], atol=np.abs(exact["embedding"]).max() / 250)


def test_a_bad_file_costs_only_its_own_line(source, tmp_path):
    (tmp_path / 'a"b').write_text("no picture")
    (tmp_path / "broken").symlink_to("absent")
    lines = lines_of(*source, tmp_path, PICTURES / "odd.png", code=3)
    assert [line["path"] for line in lines] == [
        f'{tmp_path}/a"b',
        f"{tmp_path}/broken",
        f"{PICTURES}/odd.png",
    ]
    assert ["embedding" in line for line in lines] == [False, False, True]
    assert "cannot open" in lines[1]["error"]["message"]
    assert len(lines_of(*source, tmp_path, code=1)) == 2


def test_a_list_of_frames_is_one_line(server):
    (line,) = lines_of("--server", server.endpoint, CLIP, "--type", "frames")
    assert line["frames"][:3] == [0, 1, 2]
