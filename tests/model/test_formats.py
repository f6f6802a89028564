"""Files of every format version give the verdicts that they gave when they were saved."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from openset import load
from openset.base.archive import read_archive
from openset.estimators.base import PARAMETERS
from openset.methods.registry import resolve
from openset.model.config import Config
from openset.model.file.manifest import FORMAT_VERSION
from openset.model.file.reading import load_model
from openset.scorers.registry import STORED_SCORERS

FORMATS = Path(__file__).parents[1] / "formats"
FILES = sorted(FORMATS.glob("*/*.openset"))
DEFAULTS_THEN = {
    "v1/patches": {"tiles": 1},
    "v2/patches": {"per_class": False},
    "v1/adapted": {"anchor": 10, "optimiser": "adam"},
}


every_file = pytest.mark.parametrize(
    "path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}"
)


@every_file
def test_a_saved_file_opens_whole(path, tmp_path):
    """Beside each file lie some inputs, and the verdicts on them."""
    saved = json.loads(path.with_suffix(".json").read_text())
    inputs = np.array(saved["inputs"])
    inputs = inputs if inputs.ndim == 2 else inputs.astype(np.uint8)
    load(path).save(tmp_path / "again")
    for estimator in (load(path), load(tmp_path / "again")):
        assert type(estimator).__name__ == saved["estimator"]
        thumbnails = "thumbnails.safetensors" in read_archive(path)
        assert len(estimator._model.samples.thumbnails) == 15 * thumbnails
        for verdict, expected in zip(estimator.inspect(inputs), saved["verdicts"], strict=True):
            assert {column: getattr(verdict, column) for column in expected} == {
                column: pytest.approx(value, rel=1e-3) if isinstance(value, float) else value
                for column, value in expected.items()
            }


@every_file
def test_a_saved_file_gives_back_its_parameters(path):
    given, found = json.loads(path.with_suffix(".json").read_text())["parameters"], load(path)
    loaded = Config(
        **{name: found.get_params()[name] for name in PARAMETERS}, settings=found.settings or {}
    )
    then = DEFAULTS_THEN.get(f"{path.parent.name}/{path.stem}", {})
    given = {} if path.stem == "memory" else given  # a new fit cannot use that scorer
    assert resolve(loaded, 3).resolved == resolve(Config(**given), 3).resolved | then
    assert (found.scorer, found.backbone) == (given.get("scorer"), given.get("backbone"))
    assert len(found.settings or {}) <= len(given.get("settings", {})) + 3  # the steps of 3 stages


@every_file
def test_a_saved_file_can_be_corrected(path, openset, tmp_path):
    model = load_model(copy := Path(shutil.copy(path, tmp_path)))
    outcome = openset("remove", copy, "--label", model.classes[0])
    if path.stem in ("ocsvm", "svdd") or path == FORMATS / "v1/patches.openset":
        outcome.refused("only class" if len(model.classes) == 1 else "fit again")
    elif path.stem == "guarded":
        outcome.refused("just the classes")
    else:
        assert load_model(copy).classes == model.classes[1:], outcome


def test_every_version_and_scorer_has_a_file():
    assert {path.parent.name for path in FILES} == {f"v{n + 1}" for n in range(FORMAT_VERSION)}
    assert {load_model(path).config.chosen_scorer for path in FILES} == STORED_SCORERS.keys() - {
        "own"
    }
