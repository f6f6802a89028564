"""Drift in batches and in streams, through real models and the commands."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
from made_up import blobs, fitted_on, picture
from PIL import Image

from openset.base.errors import OpensetWarning
from openset.executors.executor import LocalExecutor
from openset.model.file.reading import load_model
from openset.model.summary import percent
from openset.workflows.drift import Batch, Stream, drift
from openset.workflows.predict import predict

OLDEST = Path(__file__).parents[1] / "formats/v1"


@pytest.fixture(scope="module")
def model():
    return fitted_on(blobs(np.random.default_rng(0), each=50, width=16))


def fresh(count, seed=1):
    rng = np.random.default_rng(seed)
    return rng.permutation(blobs(rng, each=count // 3, width=16).embeddings)


def streamed(model, rows):
    """The places in the stream at which it warned, and its last state."""
    stream, places = Stream(model), []
    with warnings.catch_warnings(record=True, action="always") as caught:
        for place, _ in enumerate(stream.watching(predict(model, rows, LocalExecutor()))):
            places += [place] * (len(caught) - len(places))
    return places, stream.latest


def test_training_rows_are_named_and_do_not_count(model):
    alone = drift(model, rows := fresh(90) + 0.6, LocalExecutor())
    with pytest.warns(OpensetWarning, match="trained on 150 of the 240 samples"):
        mixed = drift(model, np.r_[model.examples.embeddings, rows], LocalExecutor())
    assert (alone["diagnosis"], alone["drifted"]) == ("shift", True)
    assert mixed == alone | {"inputs": 240, "copies_of_training": 150}


def test_a_long_batch_is_drawn_from_evenly(model, monkeypatch):
    monkeypatch.setattr("openset.workflows.drift._MOST_TESTED", 200)
    rows = fresh(900)
    rows[-270:] += 3
    batch = Batch(model)
    assert len(list(batch.watching(predict(model, rows, LocalExecutor())))) == 900
    found = batch.result()
    assert (found.tested, found.diagnosis, batch.warnings()) == (200, "unknowns", [])
    assert found.unknown_share == pytest.approx(0.3, abs=0.08)
    assert batch.result(np.arange(900) < 630).diagnosis == "unchanged"


def test_a_batch_or_a_stream_that_is_half_new_classes_has_not_drifted(model):
    for seed in range(1, 6):
        rows = fresh(300, seed)
        rows[::2, 3:] += 0.9  # so near the known classes that many are not caught
        found = drift(model, rows, LocalExecutor())
        assert (found["diagnosis"], found["drifted"]) == ("unknowns", False)
        assert streamed(model, rows)[0] == []


def test_a_stream_warns_once_of_drift_and_recovers(model):
    places, latest = streamed(model, np.r_[fresh(600), fresh(240, 2) + 0.8, fresh(120, 3)])
    assert len(places) == 1
    assert 600 < places[0] <= 720
    assert not latest.drifted


def test_a_stream_does_not_warn_of_one_thing_that_stays_in_view(model):
    rng, known = np.random.default_rng(0), fresh(60)
    stranger = 3 + np.cumsum(0.1 * rng.standard_normal((600, 16)), axis=0)
    assert streamed(model, np.r_[known, stranger, known.repeat(5, axis=0)])[0] == []


@pytest.mark.parametrize("name", ["support", "graphs", "patches"])
def test_the_oldest_model_files_can_be_asked(name):
    inputs = np.array(json.loads((OLDEST / f"{name}.json").read_text())["inputs"])
    inputs = inputs if inputs.ndim == 2 else list(inputs.astype(np.uint8))
    with warnings.catch_warnings(action="ignore"):
        found = drift(load_model(OLDEST / f"{name}.openset"), inputs, LocalExecutor())
    assert found["tested"] + found["copies_of_training"] == len(inputs)
    assert 0 <= json.loads(json.dumps(found, allow_nan=False))["p_value"] <= 1


def test_the_commands_say_the_same(openset, model_file, photos, tmp_path):
    rng, report = np.random.default_rng(0), tmp_path / "r.html"
    (dim := tmp_path / "dim").mkdir()
    for number, kind in enumerate(["red", "green", "blue"] * 8):
        Image.fromarray(picture(kind, rng) // 2).save(dim / f"{number}.png")
    (dim / "bad.png").write_text("no picture")
    outcome = openset("drift", model_file, dim, "--json")
    found = json.loads(outcome.out)
    assert (outcome.status, found["drifted"], found["tested"]) == (1, True, 24)
    assert [*found["unreadable"]] == [str(dim / "bad.png")]
    said = openset("predict", model_file, dim, photos / "train/red/00.png", "--report", report).err
    for words in (found["message"], "trained on 1 of the 26 images"):
        assert words in said
        assert words in report.read_text()
    assert "%" not in found["message"]  # the report's slider, or --adapt, would give another share
    shares = f"100% of 24 images, where {percent(found['expected_flagged_share'])} is usual"
    assert shares in openset("drift", model_file, dim).out
    known = [photos / "test" / name for name in ("red", "green", "blue")]
    assert openset("drift", model_file, *known).out.startswith("These images look like the")
    assert "warning" not in openset("predict", model_file, *known).err
