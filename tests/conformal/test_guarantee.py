"""The false-alarm rate holds under combinations of options, by seeded simulation.

Half of all combinations are fitted, so that each mix of all but one option is among them. Each has
a draw with its own width, class sizes, scorer and rate. The results are then averaged for every
pair of choices, which is where an interaction would show.
"""

import warnings
from dataclasses import fields
from itertools import combinations, product

import numpy as np
import pytest
from scipy.stats import betabinom

from openset import OpenSetClassifier, OpensetWarning
from openset.methods.method import MethodSettings
from openset.model.config import Config
from openset.samples.outputs import EMBEDDING
from openset.scorers.registry import SCORERS
from openset.workflows.batch import Judging

# These are combined. Each has two values, so a combination's number has a bit for each.
OPTIONS = {
    "calibration": ["cross-fit", "held-out"],
    "per_class": [False, True],
    "keep_suspects": [False, True],
    "near_copies": [False, True],
    "normalize": [False, True],
    "clusters": [None, 2],
    "unknown": [False, True],
    "corrected": [False, True],
}
# One of each of these is drawn for a combination.
DRAWN = {
    "false_alarm": [0.02, 0.05, 0.2],
    "width": [1, 2, 16, 64],
    "sizes": [(90,), (40, 40, 40), (60, 20, 5), (45, *[5] * 9)],
    "tails": ["normal", "long"],
    "grouped": [False, True],
}
# Every model is tried with each of these.
JUDGING = {"adapt", "false_discovery"}
# The other options, and why the simulation can do without them.
ELSEWHERE = {
    "they choose the encoder, which never sees a calibration sample": {
        *("method", "preset", "backbone", "size", "architecture", "inputs", "ignore"),
        *("reference", "pretext", "loss", "steps", "tune"),
    },
    "they say which columns of a table there are": {"label_column", "drop_columns", "keep_columns"},
    "it needs pictures, and only raises calibration scores": {"augment"},
    "they change no verdict": {"thumbnails", "least_area", "review"},
    "it rejects other classes on purpose": {"expect"},
    "they have simulations of their own": {"classifier", "preprocess", "own_scorer"},
    "they hold or follow from the others": {
        *("model", "settings", "resolved", "chosen_scorer", "recalibrated", "seed", "scorer"),
    },
}
QUICK_SCORERS = ["centroid", "knn", "mahalanobis", "support"]
ALL_SCORERS = [name for name, kind in SCORERS.items() if kind.needs == (EMBEDDING,)]
ALL_SCORERS.remove("residual")  # at unit length its scores differ only by rounding
NEW_SAMPLES = 240


def test_no_option_escapes_the_simulation():
    options = {each.name for kind in (Config, Judging) for each in fields(kind)}
    covered = {*OPTIONS, *DRAWN, *JUDGING}.union(*ELSEWHERE.values())
    assert (options | MethodSettings.names()) - covered == set()


def population(rng, width, sizes, tails):
    """Give a function that draws rows of the given classes, which differ in spread."""
    centres = 8 + 4 * rng.normal(size=(len(sizes), width))
    spreads = rng.uniform(0.5, 2, len(sizes))

    def draw(labels):
        scales = spreads[labels] * rng.lognormal(0, 0.5 * (tails == "long"), len(labels))
        return centres[labels] + scales[:, None] * rng.normal(size=(len(labels), width))

    return draw


def fitted(choices, draw, rng):
    labels = np.repeat(np.arange(len(choices["sizes"])), choices["sizes"])
    rows = draw(labels)
    unknown = draw(labels[::3]) + rng.normal(size=rows[::3].shape) if choices["unknown"] else None
    groups = None
    if choices["grouped"]:  # every sample was taken twice
        groups = np.tile(np.arange(len(rows)), 2)
        rows = rows[groups] + 0.01 * rng.normal(size=rows[groups].shape)
        labels = labels[groups]
    model = OpenSetClassifier(
        **{name: choices[name] for name in ("false_alarm", "scorer", "clusters")},
        **{name: choices[name] for name in ("per_class", "keep_suspects")},
        settings={name: choices[name] for name in ("calibration", "near_copies", "normalize")},
    )
    model.fit(rows, labels, groups, unknown=unknown)
    if choices["corrected"]:  # the user teaches it the strangest of some known samples
        seen = draw(rng.choice(labels, 50))
        verdicts = model.inspect(seen)
        row = np.argmax([each.novelty for each in verdicts])
        model.add(seen[[row]], label=verdicts[row].closest_class)
    return model, draw(rng.choice(labels, NEW_SAMPLES))


def trial(seed, values):
    """Give the choices, and what was flagged over what was promised in each way of judging."""
    rng = np.random.default_rng(seed)
    choices = dict(zip(OPTIONS, values, strict=True))
    choices |= {name: each[rng.integers(len(each))] for name, each in DRAWN.items()}
    scorers = ALL_SCORERS if choices["calibration"] == "held-out" else QUICK_SCORERS
    one_class = len(choices["sizes"]) == 1 or choices["clusters"]  # equal rows make one cluster
    choices["scorer"] = str(rng.choice([n for n in scorers if not (one_class and n == "openmax")]))
    model, new = fitted(
        choices, population(rng, *map(choices.get, ["width", "sizes", "tails"])), rng
    )
    calibration = model._model.calibration
    promised = calibration.expected_rate(choices["false_alarm"])
    verdicts = model.inspect(new)
    p_values = np.array([each.p_value for each in verdicts])
    flagged = np.array([each.is_unknown for each in verdicts])
    assert (flagged == (p_values <= promised + 1e-12)).all(), choices
    weight = calibration.group_count + 1
    most = betabinom.isf(1e-6, NEW_SAMPLES, promised * weight, (1 - promised) * weight)
    assert flagged.sum() <= most, choices
    return choices, {
        "at its own rate": flagged.mean() / promised,
        "at another rate": np.mean(p_values <= 0.1) / 0.1,
        "adapt": np.mean([each.is_unknown for each in model.inspect(new, adapt=True)]) / promised,
        "false_discovery": any(e.is_unknown for e in model.inspect(new, false_discovery=0.3)) / 0.3,
    }


@pytest.fixture(scope="module")
def trials():
    with warnings.catch_warnings(action="ignore", category=OpensetWarning):
        numbered = enumerate(product(*OPTIONS.values()))
        return [trial(number, values) for number, values in numbered if number.bit_count() % 2]


@pytest.mark.parametrize("way", ["at its own rate", "at another rate", *sorted(JUDGING)])
def test_no_pair_of_choices_breaks_the_rate(way, trials):
    ratios = np.array([found[way] for _, found in trials])
    assert ratios.mean() < 1.05 + 2 * ratios.std() / np.sqrt(len(ratios))
    having = {
        (name, value): np.array([choices[name] == value for choices, _ in trials])
        for name, values in (OPTIONS | DRAWN).items()
        for value in values
    }
    for first, second in combinations(having, 2):
        some = ratios[having[first] & having[second]]
        if len(some):
            assert some.mean() < 1.1 + 4 * ratios.std() / np.sqrt(len(some)), (first, second)


def test_the_rate_is_used_and_not_merely_kept(trials):
    assert np.mean([found["at another rate"] for _, found in trials]) > 0.65
