"""What a fit says that its model will catch, and which classes it confuses."""

import json

import numpy as np
import pytest
from made_up import blobs, fitted_on, rows_of, table_of

from openset import OpenSetClassifier, load
from openset.model.notes import confused, expected_catch
from openset.model.outlook import Outlook
from openset.samples.hiding import hiding_rounds


@pytest.mark.parametrize("seed", range(20))
def test_a_round_learns_nothing_that_it_is_tried_on(seed):
    rng = np.random.default_rng(seed)
    rows, labels = rows_of(rng, rng.integers(10, 20, rng.integers(3, 9)))
    samples = table_of(rows, labels, np.arange(len(labels)) // 2)
    rounds = hiding_rounds(samples, int(rng.integers(3, 6)), rng)
    assert (sum(each.hidden for each in rounds) == 1).all()
    for learned, known, hidden in rounds:
        assert (learned.astype(int) + known + hidden == 1).all()
        assert not {*labels[hidden]} & {*labels[~hidden]}
        assert {*labels[known]} <= {*labels[learned]}
        assert len({*labels[learned]}) >= 2
        assert not {*samples.groups[known]} & {*samples.groups[learned]}


def test_examples_of_the_unknown_stand_in_where_no_class_can_be_hidden():
    rng = np.random.default_rng(0)
    known = blobs(rng, 2, 9)
    assert hiding_rounds(known, 3, rng) == []
    rounds = hiding_rounds(known.joined(blobs(rng, 1, 4).as_unknown()), 3, rng)
    assert [np.flatnonzero(each.hidden).tolist() for each in rounds] == [[18, 19, 20, 21]] * 3
    assert sum(each.known for each in rounds).tolist() == [1] * 18 + [0] * 4


@pytest.mark.parametrize("apart", [2, 4, 5, 8])
def test_the_expected_catch_is_near_that_of_new_classes_like_the_known(apart):
    rng, errors = np.random.default_rng(0), []
    for _ in range(4):
        model = OpenSetClassifier(scorer="centroid").fit(*rows_of(rng, [40] * 6, apart=apart))
        rows, labels = rows_of(rng, [100] * 10, apart=apart)
        errors.append(model.expected_catch_ - np.mean(model.predict(rows[labels >= 6]) == -1))
    assert abs(np.mean(errors)) < 0.08


def test_it_follows_the_rate_and_is_saved(tmp_path):
    model = OpenSetClassifier().fit(*rows_of(np.random.default_rng(0), [30] * 4, apart=2))
    model.save(tmp_path / "m")
    assert load(tmp_path / "m").expected_catch_ == (usual := model.expected_catch_)
    assert model.set_params(false_alarm=0.3).expected_catch_ > usual + 0.1
    assert model.set_params(false_alarm=0).expected_catch_ == 0


@pytest.mark.parametrize(("classes", "config"), [(1, {}), (2, {}), (4, {"clusters": 4})])
def test_nothing_is_promised_where_no_class_can_be_hidden(classes, config):
    model = fitted_on(blobs(np.random.default_rng(0), classes), **config)
    assert model.expected_catch() is None
    assert expected_catch(model) is None


def test_confusions_are_counted_in_both_directions():
    answers = [[0, 0]] * 8 + [[0, 2]] * 2 + [[2, 0]] * 3 + [[2, 2]] * 7 + [[1, 1]] * 9 + [[1, 0]]
    assert Outlook(answers=np.array(answers)).confusions() == [([0, 2], 5 / 20)]
    assert Outlook().confusions() == []


def test_the_classes_that_overlap_are_named():
    rows, labels = rows_of(np.random.default_rng(0), [40, 40, 80], apart=8)
    names = np.array(["oak", "elm", "ash"])[labels]
    names[-40:] = "yew"
    message = confused(OpenSetClassifier().fit(rows, names)._model)
    assert "ash and yew" in message
    assert "oak" not in message


def test_fit_and_info_tell_what_to_expect(openset, model_file):
    summary = json.loads(openset("info", model_file, "--json").out)
    assert summary["expected_catch"] > 0.95
    assert summary["confused"] == summary["own_backdrops"] == []
    assert "It should catch nearly all unknown samples" in openset("info", model_file).out
