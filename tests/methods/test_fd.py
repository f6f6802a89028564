"""The methods fd and autoencoder, from the command line and from Python."""

import json
import shutil

import numpy as np
import pytest
import torch
from made_up import check_trained
from PIL import Image
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.metrics import roc_auc_score

from openset import OneClassDetector, OpenSetClassifier, OpensetError, load
from openset.encoders.networks.specs import SmallSpec
from openset.encoders.pytorch.small import SmallEncoder, SmallTail, grey_of
from openset.methods.fd import training
from openset.samples.table import Role
from openset.training import loop


@pytest.fixture
def fit(openset, photos, tmp_path):
    def call(*flags, method="fd", data=photos / "train"):
        flags = ["--method", method, "--steps", 30, "--size", 12, *flags]
        return openset("fit", data, "-o", tmp_path / "model", *flags)

    return call


@pytest.fixture(scope="module")
def digits():
    loaded = load_digits()
    return (loaded.images * 15).astype(np.uint8), loaded.target


@pytest.mark.parametrize(
    ("flags", "stages"),
    [
        ([], "30 steps of pre-training and 30 steps of fine-tuning"),
        (["--pretext", "barlow", "--loss", "triplet"], "pre-training and"),
        (["--pretext", "rotnet", "--scorer", "knn"], "pre-training and"),
        (["--set", "tuning_steps=35"], "30 steps of pre-training and 35 steps"),
        (["--pretext", "none"], "Took 30 steps of fine-tuning."),
    ],
)
def test_a_small_network_is_saved_and_calibrated(flags, stages, fit, photos, tmp_path):
    outcome = fit(*flags)
    assert stages in outcome.out, outcome
    assert "19 samples held out" in outcome.out
    assert check_trained(tmp_path / "model", photos).encoder.trunk is None


def test_with_a_backbone_it_trains_on_the_features_of_four_views(fit, tiny, photos, tmp_path):
    assert fit(*tiny).status == 0
    assert check_trained(tmp_path / "model", photos).encoder.tail.spec.side == 0


def test_without_labels_it_is_only_pre_trained_and_clustered(fit, openset, photos, tmp_path):
    assert "Took 30 steps of pre-training." in fit("--clusters", 3).out
    figures = json.loads(openset("evaluate", tmp_path / "model", photos / "test", "--json").out)
    assert figures["closed_set_accuracy"] == 1
    fit("--clusters", 3, "--pretext", "none").refused("nothing to fine-tune")


def test_pre_training_sees_unlabelled_samples_but_never_the_held_out(
    fit, photos, tmp_path, monkeypatch
):
    seen, train = [], training.train
    monkeypatch.setattr(
        training,
        "train",
        lambda task, *rest: seen.append(task.feed.views.samples) or train(task, *rest),
    )
    pile = shutil.copytree(photos, tmp_path / "pile")  # the labelled files are in it too
    (pile / "cut.png").touch()
    shutil.copytree(pile / "test/red", pile / "again")
    for folder in ("train", "test"):
        (pile / folder).rename(pile / f"some{len(folder)}")
    outcome, more = fit("--set", f"unlabelled={pile}"), len([*photos.glob("test/*/*.png")])
    assert f"also saw {more} unlabelled images" in outcome.out
    assert "1 unreadable unlabelled file" in outcome.err
    trained = len(check_trained(tmp_path / "model", photos).samples.rows_with_roles(Role.TRAIN))
    assert seen == [trained + more, trained]
    fit("--set", f"unlabelled={pile}", "--pretext", "none").refused("only pre-training")
    fit("--set", "unlabelled=nowhere").refused("does not exist")


def test_the_autoencoder_scores_by_its_error(fit, photos, tmp_path):
    assert fit("--figures", tmp_path / "figures", method="autoencoder").status == 0
    assert check_trained(tmp_path / "model", photos).width == 12 * 12 * 3
    drawn = {path.name for path in (tmp_path / "figures").iterdir()}
    assert drawn == {"losses.png", "maps.png", "reconstructions.png"}


def test_the_paper_preset_flags_one_training_sample_in_a_hundred(digits, openset, tmp_path):
    images, labels = (each[digits[1] < 6][:999] for each in digits)
    np.savez(tmp_path / "digits.npz", x=images, y=labels)
    flags = ["--method", "fd", "--preset", "paper", "--steps", 40]
    outcome = openset("fit", tmp_path / "digits.npz", "-o", tmp_path / "model", *flags)
    assert "uncalibrated" in outcome.out
    assert "40 steps of pre-training and 40 steps" in outcome.out
    classifier = load(tmp_path / "model")
    model, answers = classifier._model, classifier.predict(images)
    assert (answers == "unknown").sum() == 9  # the tenth highest score is the threshold
    assert (model.width, model.encoder.tail.spec.transformation) == (6, 3)
    assert (answers == labels.astype(str)).mean() > 0.5
    assert not np.allclose(model.scorer.head.weights, 2 * model.scorer.centroid.points.rows.T)


@pytest.mark.filterwarnings("ignore:.* are near-copies")
def test_digits_are_told_from_unknown_ones_at_the_rate_asked(digits):
    images, labels = digits
    train = (labels < 6) & (np.arange(len(labels)) % 3 > 0)
    classifier = OpenSetClassifier(0.1, method="fd", steps=80).fit(images[train], labels[train])
    verdicts, unknown = classifier.inspect(images[~train]), labels[~train] > 5
    assert roc_auc_score(unknown, [verdict.novelty for verdict in verdicts]) > 0.93
    assert 0.04 < np.array([verdict.is_unknown for verdict in verdicts])[~unknown].mean() < 0.2
    assert (
        classifier._model.encoder.tail.spec.side,
        classifier._model.encoder.tail.spec.colours,
    ) == (8, 1)


def test_one_pre_training_serves_several_fine_tunings(fit, monkeypatch, tmp_path):
    stages, real = [], loop._run
    monkeypatch.setattr(loop, "_run", lambda *given: stages.append(given[2].name) or real(*given))
    fit("--seed", 77)
    fit("--seed", 77, "--loss", "triplet")
    reused = (tmp_path / "model").read_bytes()
    assert stages == ["pre-training", "fine-tuning", "fine-tuning"]
    fit("--seed", 77, "--loss", "triplet", "--no-cache")
    assert (tmp_path / "model").read_bytes() == reused


def test_training_never_sees_a_sample_that_calibrates(photos, monkeypatch):
    taught, real = [], training.train_fd
    monkeypatch.setattr(
        training, "train_fd", lambda *given: taught.append(given[0]) or real(*given)
    )
    model = OneClassDetector(method="fd", steps=2, size=12).fit(photos / "train")._model
    names = np.array(model.examples.ids)
    assert set(taught[0].ids) == set(names[model.examples.roles == Role.TRAIN])
    assert (model.examples.roles == Role.CALIBRATION).sum() == len(model.calibration.scores) == 19


@pytest.mark.parametrize("side", [8, 9, 28, 63, 70, 131])
@torch.no_grad()
def test_the_network_takes_any_size(side):
    spec = SmallSpec(side=side, colours=3, dense=(8,), content=5, transformation=2)
    assert SmallTail(spec).eval()(torch.zeros(2, side * side * 3)).shape == (2, 5)
    assert SmallEncoder(spec).first[0].in_features <= 64 * 16 * 16


def test_grey_is_pillows_and_leaves_grey_as_it_is():
    colours = np.random.default_rng(0).integers(0, 256, (30, 30, 3), np.uint8)
    grey = np.array(Image.fromarray(colours).convert("L"))
    assert np.abs(grey_of(torch.tensor(colours).flatten(1)).numpy() - grey).max() <= 1
    np.testing.assert_array_equal(grey_of(torch.tensor(grey.repeat(3, axis=1))), grey)


def test_what_it_cannot_train_on_is_refused(fit):
    fit("--size", 4).refused("8 to 256 px")
    fit("--loss", "hinge").refused("loss", "'ce' or 'triplet'")
    fit("--reference", "somewhere").refused("use --method doc or binary")
    with pytest.raises(OpensetError, match="needs images or graphs"):
        OneClassDetector(method="fd").fit(np.eye(30))


def test_python_takes_the_paper_presets_rate_as_the_command_does(digits):
    images, labels = (each[:200] for each in digits)
    paper = OpenSetClassifier(method="fd", preset="paper", steps=2)
    assert paper.false_alarm == 0.05
    assert (clone(paper).fit(images, labels).predict(images) == -1).sum() == 2
    paper.set_params(false_alarm=0.05)
    assert (paper.fit(images, labels).predict(images) == -1).sum() == 10
