"""Files of every format version give the verdicts that they gave when they were saved."""

import json
from pathlib import Path

import numpy as np
import pytest

from openset import load
from openset.model.file import FORMAT_VERSION
from openset.scoring.table import SCORERS

FORMATS = Path(__file__).with_name("formats")
FILES = sorted(FORMATS.glob("*/*.openset"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_saved_file_opens_whole(path, tmp_path):
    """Beside each file lie some inputs, and the verdicts on them."""
    saved = json.loads(path.with_suffix(".json").read_text())
    inputs = np.array(saved["inputs"])
    inputs = inputs if inputs.ndim == 2 else inputs.astype(np.uint8)
    load(path).save(tmp_path / "again")
    for estimator in (load(path), load(tmp_path / "again")):
        assert type(estimator).__name__ == saved["estimator"]
        assert len(estimator._model.thumbnails) == saved["thumbnails"]
        for verdict, expected in zip(estimator.inspect(inputs), saved["verdicts"], strict=True):
            assert vars(verdict) == {
                column: pytest.approx(value, rel=1e-3) if isinstance(value, float) else value
                for column, value in expected.items()
            }


def test_every_version_and_scorer_has_a_file():
    assert {path.parent.name for path in FILES} == {f"v{n + 1}" for n in range(FORMAT_VERSION)}
    assert {path.stem for path in FILES} >= set(SCORERS)
