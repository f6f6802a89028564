"""``fit --tune``: the trial, the training, and the model that comes of them."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from made_up import picture, scene, summarised

from openset import OneClassDetector, OpenSetClassifier, OpensetError, OpensetWarning, load
from openset.encoders.encoder import Encoder
from openset.methods.plan import make_plan
from openset.methods.tuning.tuner import Trained, Tuner
from openset.modalities.image.modality import Images
from openset.model.config import Config
from openset.model.file.reading import load_model
from openset.samples.outputs import SUMMARIES, Output
from openset.samples.table import Role
from openset.workflows.tuning_trial import try_tuning


class MadeUpTuner:
    """Its features show each row's class as clearly as it is told to, in each round in turn."""

    def __init__(self, table, clarities):
        self.table, self.clarities, self.lessons = table, list(clarities), []

    def train(self, learned, steps, name):
        self.lessons.append(learned)
        return Trained(self.clarities.pop(0), {})

    def features(self, clarity):
        noise = np.random.default_rng(0).normal(size=(len(self.table), 8))
        return 3 + noise + clarity * np.eye(8)[self.table.labels]


def trial(sizes, clarities, *, frozen_clarity=0, examples=0):
    rng = np.random.default_rng(0)
    table = summarised(rng, [*sizes, examples])
    noise = rng.normal(size=table.outputs[SUMMARIES].array.shape)
    table.outputs[SUMMARIES] = Output.of(noise + frozen_clarity * np.eye(8)[table.labels, None])
    is_example = table.labels == len(sizes)
    table = table[~is_example].with_classes().joined(table[is_example].as_unknown())
    tuner, plan = MadeUpTuner(table, clarities), make_plan(Config(tune=True), len(sizes))
    return try_tuning(table, lambda: tuner, Encoder(Images(size=8)), plan), tuner


def test_tuning_is_taken_where_it_rejects_hidden_classes_better():
    finding, tuner = trial([24] * 6, [12, 12, 12])
    assert finding.mix >= 0.5
    assert finding.rehearsal.caught(0.05) > 0.9
    assert [len({*tuner.table.labels[learned]}) for learned in tuner.lessons] == [4, 4, 4]


def test_one_round_with_no_gain_does_not_outweigh_two_with_much():
    assert trial([24] * 6, [12, 0, 12])[0].mix


def test_the_trial_ends_once_tuning_has_clearly_lost():
    finding, tuner = trial([24] * 6, [0, 12, 12], frozen_clarity=2)
    assert (finding.mix, len(tuner.lessons)) == (0, 1)
    assert "no clear gain" in finding.reason


@pytest.mark.parametrize(
    ("sizes", "options", "words"),
    [([24] * 6, {"frozen_clarity": 30}, "well enough"), ([24, 24], {}, "takes 3 classes")],
)
def test_nothing_is_trained_where_no_gain_can_be_shown(sizes, options, words):
    finding, tuner = trial(sizes, [], **options)
    assert (finding.mix, tuner.lessons) == (0, [])
    assert words in finding.reason


def test_one_class_is_tried_on_examples_of_the_unknown():
    finding, tuner = trial([45], [12, 12, 12], examples=15)
    assert finding.mix
    assert finding.rehearsal.caught(0.05) is None
    assert all((tuner.table.labels[learned] == 0).all() for learned in tuner.lessons)


@pytest.fixture(scope="module")
def tuned(photos, vit, tmp_path_factory):
    """A tuned model's file, and the pictures that its blocks were trained on."""
    path, seen = tmp_path_factory.mktemp("tuned") / "model", []
    train = Tuner.train

    def watched(self, learned, steps, name):
        seen.extend(self._samples[learned].ids)
        return train(self, learned, steps, name)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Tuner, "train", watched)
        settings = {"mix": 0.75, "rate": 1e-3}
        model = OpenSetClassifier(0.1, tune=True, backbone=vit, size=48, steps=8, settings=settings)
        model.fit(photos / "train").save(path)
    return SimpleNamespace(path=path, seen=seen, verdicts=model.inspect(photos / "test"))


def test_no_calibration_sample_is_trained_on(tuned):
    model = load_model(tuned.path)
    assert model.calibration.kind == "held-out"
    assert sorted(model.samples.rows_with_roles(Role.TRAIN).ids) == sorted(tuned.seen)
    assert len(model.calibration.scores) == 60 - len(tuned.seen) == 19


def test_a_tuned_model_is_saved_whole_and_needs_no_pytorch(tuned, photos, openset, tmp_path):
    assert load(tuned.path).inspect(photos / "test") == tuned.verdicts
    assert all(each.is_unknown for each in tuned.verdicts if "stripes" in each.path)
    assert json.loads(openset("info", tuned.path, "--json").out)["tuned_share"] == 0.75
    copy = shutil.copy(tuned.path, tmp_path)
    hidden = "import sys; sys.modules.update(torch=None, timm=None); import openset.__main__"
    command = [sys.executable, "-c", hidden, "add", copy, photos / "test/stripes"]
    assert subprocess.run([*command, "--unknown"], capture_output=True).returncode == 0


def test_a_tuned_model_exports(tuned, openset, tmp_path):
    assert openset("export", tuned.path, "-o", tmp_path / "model.onnx").status == 0


@pytest.mark.filterwarnings("ignore:the threshold")
def test_a_correction_keeps_the_tuned_blocks_and_the_calibration_samples(tuned):
    model, rng = load(tuned.path), np.random.default_rng(3)
    before = model._model
    after = model.add([picture("red", rng) for _ in range(12)], label="red")._model
    assert after.encoder.trunk.fingerprint == before.encoder.trunk.fingerprint
    calibrating = [
        {*each.samples.rows_with_roles(Role.CALIBRATION).ids} for each in (before, after)
    ]
    assert calibrating[0] < calibrating[1]
    assert not calibrating[1] & {*tuned.seen}


@pytest.mark.filterwarnings("ignore:the threshold", "ignore:the false-alarm rate does not cover")
def test_pictures_that_were_trained_on_never_come_back_to_calibrate(tuned, photos, tmp_path):
    load(tuned.path).remove("red").save(tmp_path / "model")
    with pytest.raises(OpensetError, match="trained on all of these"):
        load(tmp_path / "model").calibrate(
            [each for each in tuned.seen if Path(each).parent.name == "red"]
        )
    model = load(tmp_path / "model").add(photos / "train/red", label="red")._model
    assert len(model.samples) == 60
    assert not {*model.samples.rows_with_roles(Role.CALIBRATION).ids} & {*tuned.seen}


def test_figures_are_drawn_when_nothing_was_tuned(openset, photos, vit, tmp_path):
    flags = ["--tune", "--backbone", vit, "--size", 48, "--figures", tmp_path / "figures"]
    outcome = openset("fit", photos / "train/red", "-o", tmp_path / "model", *flags)
    assert "The network was not tuned" in outcome.out
    assert [path.name for path in (tmp_path / "figures").glob("*.png")] == ["maps.png"]


def test_a_model_that_was_not_tuned_is_the_default_one(photos, vit):
    common = {"false_alarm": 0.1, "backbone": vit, "size": 48}
    with pytest.warns(OpensetWarning, match="not tuned"):
        asked = OneClassDetector(tune=True, **common).fit(photos / "train/red")
    plain = OneClassDetector(**common).fit(photos / "train/red")
    assert asked.inspect(photos / "test") == plain.inspect(photos / "test")


@pytest.mark.parametrize(
    ("labels", "losses", "expected"),
    [
        ([0, 1] * 10, "cross-entropy,triplet", {"cross-entropy", "triplet"}),
        ([0] * 20, (), {"pretext", "compactness", "descriptiveness"}),
    ],
)
def test_training_lowers_its_losses(labels, losses, expected, vit, monkeypatch):
    found, train = {}, Tuner.train

    def watched(self, *arguments):
        found.update((trained := train(self, *arguments)).losses)
        return trained

    monkeypatch.setattr(Tuner, "train", watched)
    settings = {"mix": 1, "losses": losses, "rate": 1e-3, "keep_suspects": True}
    model = OpenSetClassifier(0.3, tune=True, backbone=vit, size=48, steps=30, settings=settings)
    rng = np.random.default_rng(0)
    model.fit([scene(rng, 48) for _ in labels], labels)
    assert found.keys() == expected
    total = sum(found.values())
    assert total[-8:].mean() < total[:3].mean()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--tune", "--method", "patch"], "--method patch"),
        (["--tune", "--scorer", "knn"], "--scorer"),
        (["--tune", "--clusters", 2], "--clusters"),
        (["--tune", "--set", "calibration=cross-fit"], "cannot be cross-fitted"),
        (["--tune", "--set", "losses=hinge"], "losses"),
        (["--tune"], "vision transformer"),
        (["--steps", 5], "--tune"),
    ],
)
def test_what_cannot_be_tuned_is_refused(flags, words, openset, photos, tiny, tmp_path):
    openset("fit", photos / "train", "-o", tmp_path / "model", *tiny, *flags).refused(words)
