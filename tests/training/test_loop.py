"""The loop, DOC's step, the views and the pretext tasks, on small arrays."""

import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from torch import nn

from openset.base.errors import OpensetError
from openset.encoders.networks.specs import SmallSpec
from openset.encoders.pytorch.small import SmallEncoder
from openset.executors.executor import LocalExecutor
from openset.methods.doc.objectives import Doc
from openset.methods.fd.pretexts import PRETEXTS, Decoupling, Feed
from openset.modalities.views import TURNS, VIEWS, view_orders
from openset.training import loop
from openset.training.batches import PermutedViews, StoredViews
from openset.training.loop import Schedule, seed_initial_weights, train

SCHEDULE = Schedule(name="test", steps=1, seed=0, learning_rate=0.1, optimiser="sgd")


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setattr(loop, "_has_bfloat16", lambda device: False)


@pytest.mark.usefixtures("float32")
@pytest.mark.parametrize("low_memory", [False, True])
def test_both_forms_of_doc_make_the_update_of_the_composite_loss(low_memory):
    rng = np.random.default_rng(0)
    target, reference = rng.normal(size=(2, 1, 8, 5)).astype(np.float32)
    with seed_initial_weights(0):
        module = nn.Sequential(nn.Sequential(nn.Linear(5, 4), nn.Tanh()), nn.Linear(4, 3))
    plain, answers = copy.deepcopy(module), torch.tensor(rng.integers(3, size=8))
    objective = Doc(
        tail=module[0],
        head=module[1],
        target=StoredViews(target, "cpu"),
        labels=np.zeros(8, int),
        reference=StoredViews(reference, "cpu"),
        batch=8,
        answers=answers,
        frozen=torch.zeros(8, 4),
        weight=7,
        low_memory=low_memory,
    )
    assert len(list(objective(rng))) == 1 + low_memory
    train(module, objective, replace(SCHEDULE, weight_decay=0.01), LocalExecutor(), b"")

    outputs = plain(torch.tensor(target[0]))
    compactness = ((outputs - (outputs.sum(0) - outputs) / 7) ** 2).mean()
    descriptiveness = -plain(torch.tensor(reference[0])).log_softmax(1)[range(8), answers].mean()
    (descriptiveness + 7 * compactness).backward()
    for ours, start in zip(module.parameters(), plain.parameters(), strict=True):
        torch.testing.assert_close(ours, start - 0.1 * (start.grad + 0.01 * start))


def digits_task(kind, batch=64, **feed):
    cells = (load_digits().data * 15).astype(np.uint8)
    spec = SmallSpec(
        side=8, colours=1, dense=(64,), content=6, transformation=3 * (kind is Decoupling)
    )
    with seed_initial_weights(0):
        task = kind(
            SmallEncoder(spec),
            Feed(PermutedViews(cells, view_orders("rotation", 8), "cpu"), batch, **feed),
        )
    return task.to(memory_format=torch.channels_last)


def learn(task, steps, cache=None, objective=None, **schedule):
    schedule = Schedule(name="test", steps=steps, seed=0, learning_rate=5e-3, **schedule)
    return train(task, objective or task, schedule, LocalExecutor(cache=cache), b"")


@pytest.mark.parametrize("name", PRETEXTS)
def test_every_pretext_task_lowers_its_losses(name):
    for values in learn(digits_task(PRETEXTS[name]), 60).values():
        assert values[-10:].mean() < 0.8 * values[:3].mean()


def test_the_rotation_lies_in_the_transformation_part_and_the_digit_in_the_content():
    task = digits_task(Decoupling, reconstruction=10)
    learn(task, 400, anneal=True)
    digits = load_digits().target
    rows, views = np.arange(len(digits)), np.random.default_rng(1).integers(4, size=len(digits))
    with torch.no_grad():
        outputs = task.eval().encode_rows(rows, views).numpy()

    def probe(part, truth):
        return (
            LogisticRegression(max_iter=500)
            .fit(part[::2], truth[::2])
            .score(part[1::2], truth[1::2])
        )

    content, transformation = outputs[:, :6], outputs[:, 6:]
    assert probe(transformation, views) > max(0.9, probe(content, views) + 0.35)
    assert probe(content, digits) > probe(transformation, digits) + 0.3


def test_in_turn_each_loss_has_an_update_of_its_own():
    task = digits_task(Decoupling, in_turn=True)
    seen = []

    def objective(rng):
        for losses in task(rng):
            seen.append((list(losses), task.encoder.first[0].weight.sum().item()))
            yield losses

    learn(task, 1, objective=objective, update_each_pass=True)
    assert [names for names, _ in seen] == [["reconstruction"], ["transformation"]]
    assert seen[0][1] != seen[1][1]


@pytest.mark.parametrize("optimiser", ["adam", "sgd"])
def test_a_killed_run_goes_on_to_the_same_result(optimiser, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(loop, "_MOST_TIME_SAVING", float("inf"))
    monkeypatch.setattr(loop, "_WINDOW", 5)

    def run(cache, killed_at=None):
        task, calls = digits_task(Decoupling, 16), []

        def objective(rng):
            if len(calls) == killed_at:
                raise KeyboardInterrupt
            calls.append(rng)
            return task(rng)

        losses = learn(task, 18, cache, objective, anneal=True, optimiser=optimiser)
        return len(calls), (task.state_dict(), list(losses.values()))

    _, whole = run(None)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, killed_at=12)
    for steps_left in (8, 0):
        steps, result = run(tmp_path)
        assert steps == steps_left
        torch.testing.assert_close(result, whole, rtol=0, atol=0)


def descend(loss_of, **changes):
    module = nn.Linear(1, 1, bias=False)
    nn.init.ones_(module.weight)

    def objective(rng):
        yield {"own": loss_of(module.weight.sum())}

    return train(module, objective, replace(SCHEDULE, steps=400, **changes), LocalExecutor(), b"")[
        "own"
    ]


def test_training_stops_when_the_loss_settles_and_not_while_it_falls():
    assert len(descend(lambda w: 1 + w**2, settle=True)) <= 150
    assert len(descend(lambda w: 1 + w**2)) == 400
    assert len(descend(lambda w: w, settle=True, learning_rate=1e-3)) == 400


def test_a_loss_that_diverges_is_refused():
    with pytest.raises(OpensetError, match=r"diverged.*lower --set rate"):
        descend(lambda w: w**4, learning_rate=10)


@pytest.mark.parametrize("colours", [1, 3])
def test_views_made_by_permutation_are_the_turned_images(colours):
    images = np.random.default_rng(0).integers(0, 256, (5, 6, 6, colours), np.uint8)
    rows, views = np.array([4, 0, 2, 2]), np.arange(4)
    made = PermutedViews(images.reshape(5, -1), view_orders("rotation", 6), "cpu").take(rows, views)
    expected = [VIEWS[name](images[row]).ravel() for row, name in zip(rows, TURNS, strict=True)]
    np.testing.assert_array_equal(made, expected)
    assert made.dtype == torch.uint8


def test_seeding_leaves_the_callers_generator_alone():
    before = torch.get_rng_state()
    digits_task(Decoupling)
    assert torch.equal(torch.get_rng_state(), before)
