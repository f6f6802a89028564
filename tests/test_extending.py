"""A new kind of input, a scorer and a trained method each take a class and a line in a registry."""

from dataclasses import dataclass

import numpy as np
import onnxruntime
import pytest
import torch
from PIL import Image

from openset import OpenSetClassifier, load
from openset.base.settings import Settings
from openset.encoders.export import export_tail
from openset.encoders.networks.specs import TracedSpec
from openset.methods.method import Method, Preset
from openset.methods.registry import METHODS
from openset.modalities.modality import Modality
from openset.modalities.registry import MODALITIES
from openset.samples.files import open_file
from openset.scorers.numerics.geometry import probabilities_of
from openset.scorers.registry import SCORERS
from openset.scorers.scorer import Scorer, Scores


class LetterSettings(Settings):
    alphabet: str = "abcdef"


class Letters(Modality):
    name = "words"
    noun = "word"
    suffixes = frozenset({".word"})
    settings = LetterSettings

    alphabet: str

    @classmethod
    def fit(cls, sources, settings, size):
        return cls(alphabet=settings.alphabet)

    def load(self, source):
        with open_file(source) as file:
            text = file.read().decode()
        return np.array([text.count(letter) for letter in self.alphabet], np.float32)


class TaxiSettings(Settings):
    fare: float = 1


@dataclass(frozen=True)
class Taxi(Scorer):
    """Novelty is the Manhattan distance to the nearest class mean."""

    settings = TaxiSettings

    means: np.ndarray
    fare: np.ndarray

    @classmethod
    def fit(cls, samples, settings, rng):
        return cls(samples.centroids(), np.array(settings.fare, float))

    def score(self, features):
        distances = self.fare * np.abs(features[:, None] - self.means).sum(axis=2)
        return Scores(distances.min(axis=1), probabilities_of(distances))

    def to_onnx(self, g, x):
        closeness = g.Mul(g.sum(g.Abs(g.Sub(self.means, x))), -self.fare)
        return g.Neg(g.max(closeness)), g.argmax(closeness)


class Centred(Method):
    presets = {"default": Preset("taxi", "taxi", {"normalize": False})}  # noqa: RUF012
    trainer = f"{__name__}:centre"


def centre(samples, encoder, config, executor):
    layer = torch.nn.BatchNorm1d(samples.embeddings.shape[1], momentum=1)
    layer(torch.tensor(samples.embeddings))
    return encoder.with_tail(export_tail(layer, TracedSpec(), samples.embeddings[0]))


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(MODALITIES, Letters.name, Letters)
    monkeypatch.setitem(SCORERS, "taxi", Taxi)
    monkeypatch.setitem(METHODS, "centred", Centred())


@pytest.fixture
def words(tmp_path):
    rng = np.random.default_rng(0)
    for name, count in {"train/aab": 40, "train/ccd": 40, "test/aab": 9, "test/xxy": 9}.items():
        (tmp_path / name).mkdir(parents=True)
        for number in range(count):
            text = "".join(rng.choice([*name[-3:], *"abcdxy"], rng.integers(300, 400)))
            (tmp_path / name / f"{number}.word").write_text(text)
    return tmp_path


@pytest.mark.parametrize("flags", [["--scorer", "taxi"], ["--method", "centred"]])
def test_they_fit_save_load_and_predict(flags, openset, words):
    model, settings = words / "m", ["--set", "alphabet=abcdxy", "--set", "fare=2"]
    assert (
        "2 classes from 80 words"
        in openset("fit", words / "train", "-o", model, *flags, *settings).out
    )
    assert (load(model)._model.scorer.fare, load(model)._model.modality.alphabet) == (2, "abcdxy")
    rows = openset("predict", model, words / "test", "--report", words / "r.html").rows
    assert [row["label"] for row in rows] == load(model).predict(words / "test").tolist()
    assert [row["label"] for row in rows[9:]] == ["unknown"] * 9
    assert [row["label"] for row in rows[:9]].count("aab") >= 7


def test_they_are_corrected_and_kept_from_other_kinds(openset, words, photos):
    OpenSetClassifier(scorer="taxi").fit(words / "train").save(model := words / "m")
    assert "xxy (9)" in openset("add", model, words / "test/xxy").out
    openset("predict", model, photos / "test").refused("is for words, not images")


def test_the_scorer_is_exported(openset, photos, tiny, tmp_path):
    openset("fit", photos / "train", "-o", model := tmp_path / "m", "--scorer", "taxi", *tiny)
    assert openset("export", model, "-o", tmp_path / "m.onnx").status == 0
    image = np.asarray(Image.open(path := photos / "test/stripes/00.png"))
    (novelty,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").run(
        ["novelty"], {"image": [image]}
    )
    assert novelty[0] == pytest.approx(load(model).inspect(path)[0].novelty, rel=1e-3)
