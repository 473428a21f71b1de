"""Users keep fingerprints beside their indexes, so none that was released may change."""

import pytest

from tests.release.samples import (
    HERE,
    MODELS,
    ask_fingerprints,
    ask_other_fingerprints,
    read_json,
    sample_name,
)

PINS = sorted(HERE.glob("*/fingerprints/*.json"))


def test_every_golden_model_has_pins():
    unpinned = {model.name for model in MODELS.iterdir()} - {path.stem for path in PINS}
    assert not unpinned, "run python -m tests.release.record --new-models"


@pytest.mark.parametrize("path", PINS, ids=sample_name)
def test_fingerprints_stay(path):
    pins = read_json(path)
    assert ask_fingerprints(MODELS / path.stem, pins) == pins


@pytest.mark.parametrize("path", sorted(HERE.glob("*/other_fingerprints.json")), ids=sample_name)
def test_those_of_text_towers_and_classifiers_stay(path):
    ours = ask_other_fingerprints()
    for key, pins in read_json(path).items():
        assert pins.items() <= ours[key].items()
