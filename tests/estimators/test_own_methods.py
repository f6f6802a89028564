"""A researcher's own scorer and network, in an estimator and in a benchmark."""

import json

import numpy as np
import pytest
from made_up import blobs
from scipy.stats import rankdata
from sklearn.base import clone
from sklearn.neighbors import KernelDensity

from openset import OneClassDetector, OpenSetClassifier, OpensetError, benchmark

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")


class Nearest:
    """It knows its training rows by heart, so only calibration can give it a threshold."""

    def fit(self, X):
        self.rows = X

    def decision_function(self, X):
        return np.linalg.norm(X[:, None] - self.rows, axis=2).min(axis=1)


class RankedInItsBatch(Nearest):
    def decision_function(self, X):
        return rankdata(np.linalg.norm(np.vstack([X, self.rows]), axis=1))[: len(X)]


class NearestMean(Nearest):
    def fit(self, X, y):
        self.rows = np.array([X[y == label].mean(axis=0) for label in np.unique(y)])


@pytest.mark.parametrize("scorer", [Nearest(), KernelDensity(), RankedInItsBatch()])
def test_a_detector_is_calibrated_as_a_scorer_is(scorer):
    flagged = []
    caught = []
    for rng in map(np.random.default_rng, range(15)):
        detector = OneClassDetector(0.1, scorer=scorer).fit(rng.normal(size=(99, 3)))
        flagged.append(detector.predict(rng.normal(size=(200, 3))) == -1)
        caught.append(detector.predict(20 + rng.normal(size=(9, 3))) == -1)
    assert 0.06 < np.mean(flagged) < 0.125
    assert np.mean(caught) > 0.9
    assert not hasattr(scorer, "rows")


def test_a_detector_may_take_labels_and_be_corrected_but_not_saved(tmp_path):
    samples = blobs(np.random.default_rng(0))
    rows = samples.embeddings
    labels = samples.labels
    model = clone(OpenSetClassifier(scorer=NearestMean())).fit(rows, labels)
    assert model.score(rows, labels) > 0.9
    assert np.mean(model.add(rows[:30] + 40, label=7).predict(rows[:30] + 40) == 7) > 0.8
    for write in (model.save, model.export):
        with pytest.raises(OpensetError, match="cannot hold your own NearestMean"):
            write(tmp_path / "m")
    with pytest.raises(OpensetError, match="decision_function"):
        OpenSetClassifier(scorer=Nearest).fit(rows, labels)


def test_a_benchmark_compares_own_scorers_and_backbones_with_the_commands(
    openset, photos, resnet, vit
):
    def mean_colour(pictures):
        return np.array([np.mean(each, axis=(0, 1)) for each in pictures])

    table = benchmark(
        "one-class",
        photos,
        scorer=["knn", Nearest()],
        backbone=[resnet, mean_colour],
        size=32,
        classes=["red", "blue"],
        settings={"neighbours": 1, "calibration": "held-out"},
    )
    auroc = table.groupby(["backbone", "scorer"]).auroc.agg(list)
    assert len(table) == 8
    for backbone in (str(resnet), "mean_colour"):
        assert auroc[backbone, "Nearest"] == pytest.approx(auroc[backbone, "knn"])

    flags = "--classes", "red", "--size", 32, "--scorer", "knn", "--set", "neighbours=1"
    flags += "--set", "calibration=held-out"
    command = "benchmark", "one-class", photos, *flags, "--backbone", resnet, "--backbone", vit
    rows = json.loads(openset(*command, "--json").out)["rows"]
    assert [row["backbone"] for row in rows] == [str(resnet), str(vit)]
    assert rows[0]["mean"]["auroc"] == pytest.approx(auroc[str(resnet), "knn"][0])
    printed = openset(*command).out
    assert f"auto on {vit}" in printed
    assert "+-" not in printed
