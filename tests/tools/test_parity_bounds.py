"""The verdicts of `./run parity` in fp32, on made-up vectors. This needs no PyTorch."""

import numpy as np
import pytest

from tools.parity import bounds


def off_by(error):
    """A vector whose signed relative error from the exact one is this."""
    return np.array([1, error], np.float32)


def judge(**pictures):
    """Each picture is a pair of errors, ours and transformers'. Also returns those that needed fp64."""
    names, asked = list(pictures), []

    def fp64(index):
        asked.append(names[index])
        return off_by(0)

    ours, theirs = ([off_by(pair[side]) for pair in pictures.values()] for side in (0, 1))
    return *bounds.worst_in_fp32(names, ours, theirs, fp64), asked


def test_within_the_bound_fp64_is_never_computed():
    worst, notes, asked = judge(photo=(1e-6, 0), icon=(24e-5, 20e-5))
    assert (worst.where, worst.error, worst.bound) == ("icon", pytest.approx(4e-5), 5e-5)
    assert notes == asked == []


@pytest.mark.parametrize(("ours", "passes"), [(0, True), (5.3e-5, True), (-11e-5, True), (-12e-5, False)])
def test_on_an_ill_conditioned_picture_ours_must_be_as_near_to_fp64_as_theirs(ours, passes):
    worst, (note,), asked = judge(photo=(1e-6, 0), icon=(ours, 11e-5))
    assert (worst.share <= 1) == passes
    assert asked == ["icon"] and note.startswith("icon is judged against fp64: ")
    assert f"{abs(ours):.2e} from fp64" in note and "fp32 is 1.10e-04 from fp64" in note


def test_a_well_conditioned_picture_keeps_the_bound_even_if_ours_is_nearer_to_fp64():
    worst, (note,), _ = judge(photo=(-2e-5, 4e-5))
    assert (worst.error, worst.bound) == (pytest.approx(6e-5), 5e-5)
    assert note.startswith("photo is judged against fp32: ")


def test_an_ill_conditioned_picture_excuses_no_other():
    worst, _, asked = judge(photo=(6e-5, 0), icon=(0, 20e-5))
    assert worst.where == "photo" and worst.share > 1 and asked == ["icon", "photo"]


def test_a_broken_model_costs_one_picture_in_fp64():
    worst, _, asked = judge(a=(0.1, 0), b=(0.3, 0), c=(0.2, 0))
    assert worst.where == "b" and worst.share > 1 and asked == ["b"]


def test_a_nan_fails():
    worst, _, asked = judge(photo=(0, 0), icon=(np.nan, 20e-5))
    assert worst.where == "icon" and worst.share > 1 and asked == []
