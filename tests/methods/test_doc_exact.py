"""DOC's linear adapter, solved with no steps."""

from dataclasses import replace

import numpy as np
import pytest
from made_up import table_of
from scipy.spatial.distance import cdist
from sklearn.preprocessing import normalize

from openset import OpenSetClassifier, load
from openset.encoders.encoder import Encoder
from openset.executors.executor import LocalExecutor
from openset.methods.doc.exact import solve_adapter
from openset.methods.plan import make_plan
from openset.methods.registry import METHODS, resolve
from openset.modalities.table.modality import Table
from openset.model.config import Config
from openset.scorers.adjustments.wrappers import Mapped
from openset.workflows.fit import fit_and_calibrate, prepare


@pytest.mark.parametrize(("count", "classes"), [(8, 1), (60, 3)])
def test_the_map_is_the_least_squares_minimum_and_then_a_stretch(count, classes):
    rng, labels, eye = np.random.default_rng(0), np.arange(count) % classes, np.eye(12)
    rows = normalize(rng.normal(size=(count, 12)) * np.arange(12) + 20 * eye[labels])
    reference = normalize(rng.normal(size=(200, 12)) @ rng.normal(size=(12, 12)))
    adapter, losses = solve_adapter(table_of(rows, labels, np.arange(count)), reference, 0.7, 256)

    own = rows - np.array([rows[labels == label].mean(axis=0) for label in labels])
    others = reference - reference.mean(axis=0)
    own *= 0.7**0.5 / np.linalg.norm(own)
    held = np.vstack([others / np.linalg.norm(others), eye * (0.5 / 12) ** 0.5]) / 1.5**0.5
    best = np.linalg.lstsq(np.vstack([own, held]), np.vstack([0 * own, held]))[0]
    assert losses["compactness"] == pytest.approx([0.7, ((own @ best) ** 2).sum()])
    assert losses["anchor"][1] == pytest.approx(((held @ best - held) ** 2).sum())

    moved = (reference - (centre := rows.mean(axis=0))) @ best
    near = moved[cdist(moved, 0 * eye[:1])[:, 0].argsort()[:50]]
    scatter = 49 * np.cov(near.T)
    away = normalize([np.linalg.solve(scatter + scatter.trace() / 50 * eye, near.mean(axis=0))])
    expected = normalize(centre + moved @ (eye + away.T @ away))
    np.testing.assert_allclose(adapter(reference), expected, atol=1e-9)


def test_the_rate_holds_though_the_adapter_learns_every_sample():
    rng, flagged = np.random.default_rng(0), []
    plan = make_plan(
        Config(method="doc", false_alarm=0.1, keep_suspects=True, settings={"normalize": True}), 1
    )
    reference = normalize(rng.normal(size=(100, 60)))
    for _ in range(30):
        known, fresh = (3 + rng.normal(size=(count, 60)) for count in (29, 100))
        table = table_of(known, np.zeros(29, int), np.arange(29))
        table = replace(table, classes=["a"], reference=reference)
        model = fit_and_calibrate(*prepare(table, plan, LocalExecutor(), Encoder(Table())), plan)
        assert (type(model.scorer), model.calibration.kind) == (Mapped, "cross-fit")
        novelty = model.scorer.score(normalize(fresh)).novelty
        flagged.append((novelty > model.calibration.threshold(0.1)).mean())
    assert 0.04 < np.mean(flagged) < 0.12


@pytest.mark.parametrize(
    ("settings", "steps"),
    [
        ({}, False),
        ({"lambda": 3, "anchor": 1, "calibration": "cross-fit"}, False),
        *(({name: 2}, True) for name in ("steps", "depth", "batch", "rate", "views")),
        ({"anchor": 0}, True),
        ({"optimiser": "adam"}, True),
        ({"normalize": False}, True),
    ],
)
def test_it_takes_steps_only_where_they_are_needed_or_asked_for(settings, steps):
    assert METHODS["doc"].trains(resolve(Config(method="doc", settings=settings), 1)) == steps


@pytest.mark.filterwarnings("ignore::openset.OpensetWarning")
def test_it_is_drawn_saved_and_solved_again_when_corrected(openset, photos, tiny, tmp_path):
    path, red = tmp_path / "m", photos / "train/red"
    flags = *tiny, "--method", "doc", "--set", "references=24", "--figures", tmp_path / "figures"
    assert "Adapted the features" in openset("fit", red, "-o", path, *flags).out
    assert {each.name for each in (tmp_path / "figures").iterdir()} == {"losses.png", "maps.png"}
    frozen = OpenSetClassifier(backbone=tiny[1], size=int(tiny[3])).fit(red).transform(red)
    assert load(path).transform(red).var(axis=0).sum() < frozen.var(axis=0).sum() / 2
    before = load(path).transform(photos / "train/blue").var(axis=0).sum()
    assert openset("add", path, photos / "train/blue", "--label", "blue").status == 0
    assert load(path).transform(photos / "train/blue").var(axis=0).sum() < before / 2
    found = load(path).inspect(photos / "test/blue")
    assert {each.closest_class for each in found} == {"blue"}
