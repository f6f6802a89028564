"""Finding out whether tuning helps to reject unknown kinds, and how far to trust it.

In each round some classes are hidden, and a copy of the last blocks is trained on the others. Each
mix of tuned and frozen features is then compared with the frozen ones alone, by how well it tells
the hidden classes from held-out pictures of the known ones.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import TYPE_CHECKING

import numpy as np

from openset.encoders.encoder import Encoder
from openset.methods.frozen import can_weigh_summaries
from openset.methods.plan import Plan
from openset.methods.tuning.settings import TuneSettings
from openset.model.outlook import Rehearsal
from openset.samples.hiding import LEAST_CLASSES, Round, hiding_rounds
from openset.samples.outputs import TUNED, Output
from openset.samples.table import Samples
from openset.scorers.combined.tuned_support import TunedSupport
from openset.scorers.scorer import Scorer
from openset.workflows.fit_steps import as_scored
from openset.workflows.metrics import Roc
from openset.workflows.rehearsing import fitted_in, pooled, tried_on

if TYPE_CHECKING:
    from openset.methods.tuning.tuner import Tuner

_ROUNDS = 3
_SHARE_OF_STEPS = 0.5  # in a round, which has under half of the pictures
_MIXES = (0.5, 0.75, 0.9, 1.0)
# The best mix is taken if its mean gain in AUROC reaches this. The trial ends early once every
# mix's losses, summed over the rounds so far, exceed it.
_CLEAR_CHANGE = 0.02


@dataclass(frozen=True)
class Finding:
    """The tuned features' share, which is 0 where they are not to be used, and the reason.

    ``rehearsal`` has the scores of hidden classes under that share, if any were hidden.
    """

    mix: float
    reason: str
    rehearsal: Rehearsal = field(default_factory=Rehearsal)


def try_tuning(
    table: Samples, tuner: Callable[[], "Tuner"], encoder: Encoder, plan: Plan
) -> Finding:
    """Choose the tuned features' share. ``tuner`` gives one that was made for this table."""
    rng = np.random.default_rng(plan.config.seed)
    table = as_scored(table, encoder, plan.config)
    known, unknown = table.parted()
    rounds = hiding_rounds(table, _ROUNDS, rng)
    if not (rounds and can_weigh_summaries(known)):
        return _not_tuned(
            f"a trial of that takes {LEAST_CLASSES} classes or examples of the unknown, and about "
            "a dozen independent pictures"
        )
    hides_classes = known.class_count >= LEAST_CLASSES
    strangers = "hidden classes" if hides_classes else "your examples of the unknown"
    no_examples = unknown[np.zeros(0, int)]
    recipe = plan.method.make_scorer(known, no_examples, encoder, plan.config)
    scorers = [fitted_in(table, each, recipe, rng) for each in rounds]
    frozen = [_auroc(tried_on(table, *each)) for each in zip(rounds, scorers, strict=True)]
    if fmean(frozen) > 1 - _CLEAR_CHANGE:
        return _not_tuned(f"in a trial it rejected {strangers} well enough as it is")

    steps = math.ceil(_SHARE_OF_STEPS * TuneSettings.of(plan.config.resolved).steps)
    trials: dict[float, list[Rehearsal]] = {mix: [] for mix in _MIXES}
    gains = dict.fromkeys(_MIXES, 0.0)
    for number, (turn, scorer) in enumerate(zip(rounds, scorers, strict=True)):
        name = f"trying whether tuning helps, round {number + 1} of {len(rounds)}"
        features = tuner().features(tuner().train(turn.learned, steps, name).branch)
        with_tuned = replace(table, outputs={**table.outputs, TUNED: Output.of(features)})
        for mix, result in _of_each_mix(with_tuned, turn, scorer, rng).items():
            trials[mix].append(result)
            gains[mix] += _auroc(result) - frozen[number]
        if max(gains.values()) < -_CLEAR_CHANGE:
            break

    best = max(gains, key=gains.__getitem__)
    mean_gain = gains[best] / len(rounds)
    if mean_gain < _CLEAR_CHANGE:
        return _not_tuned(f"a trial showed no clear gain in rejecting {strangers}")
    reason = (
        f"In a trial, tuning helped to reject {strangers} (AUROC {fmean(frozen):.2f} before, and "
        f"{fmean(frozen) + mean_gain:.2f} after), so the tuned features count for {best:.0%}."
    )
    return Finding(best, reason, pooled(trials[best] if hides_classes else []))


def _of_each_mix(
    table: Samples, turn: Round, frozen: Scorer, rng: np.random.Generator
) -> dict[float, Rehearsal]:
    """Score a round under every mix of the frozen scorer and one of the tuned features."""
    mixed = TunedSupport.around(frozen, table[turn.learned].with_classes(), 1, rng)
    return {mix: tried_on(table, turn, replace(mixed, mix=np.array(mix))) for mix in _MIXES}


def _not_tuned(why: str) -> Finding:
    return Finding(0, f"The network was not tuned, since {why}.")


def _auroc(rehearsal: Rehearsal) -> float:
    return Roc(rehearsal.known, rehearsal.hidden).area()
