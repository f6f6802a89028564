"""The scorer that the default chooses."""

import numpy as np
import pytest
from made_up import blobs

from openset import OpenSetClassifier
from openset.methods import frozen


@pytest.fixture(autouse=True)
def small_bounds(monkeypatch):
    monkeypatch.setattr(frozen, "MOST_ROWS", 80)
    monkeypatch.setattr(frozen, "_LARGE_CLASS", 20)


def fitted(classes, each):
    known = blobs(np.random.default_rng(0), classes, each)
    return OpenSetClassifier(0.2, settings={"normalize": True}).fit(known.embeddings, known.labels)


@pytest.mark.parametrize(
    ("classes", "each", "scorer"),
    [
        (1, 6, "mahalanobis"),
        (2, 40, "support"),
        (2, 41, "blend"),
        (1, 100, "support"),
        (6, 20, "support"),
        (6, 21, "blend"),
    ],
)
def test_the_scorer_follows_the_samples_of_each_class(classes, each, scorer):
    assert fitted(classes, each)._model.config.chosen_scorer == scorer


def test_the_scorer_is_chosen_again_when_a_class_goes():
    estimator = fitted(3, 30)
    assert estimator._model.config.chosen_scorer == "blend"
    estimator.remove(2)
    assert estimator._model.config.chosen_scorer == "support"
