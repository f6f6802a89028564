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
from openset.workflows.metrics import Roc
from openset.workflows.rehearsing import fit_round, pool_rehearsals, score_round
from openset.workflows.scorer_steps import normalize_for_scorer

if TYPE_CHECKING:
    from openset.methods.tuning.tuner import Tuner

# The most rounds of hiding classes. Each round trains the last blocks once.
_ROUNDS = 3
# A round trains for this share of the usual steps, since it has under half of the pictures.
_SHARE_OF_STEPS = 0.5
# The weights of the tuned features that are tried. The frozen features have the rest.
_MIXES = (0.5, 0.75, 0.9, 1.0)
# The best mix is taken if its mean gain in AUROC reaches this. The trial ends early once every
# mix has lost more AUROC than this, summed over the rounds so far.
_CLEAR_CHANGE = 0.02


@dataclass(frozen=True)
class TrialResult:
    """What the trial decided about tuning.

    Attributes
    ----------
    mix : float
        The weight of the tuned features in a score, from 0 to 1. It is 0 if the network is not to
        be tuned.
    reason : str
        A sentence for the user that says why.
    rehearsal : Rehearsal
        The scores of held-out and of hidden samples under that mix. It is empty unless classes were
        hidden and tuning helped.
    """

    mix: float
    reason: str
    rehearsal: Rehearsal = field(default_factory=Rehearsal)


def try_tuning(
    table: Samples, get_tuner: Callable[[], "Tuner"], encoder: Encoder, plan: Plan
) -> TrialResult:
    """Find out whether tuning helps, and choose the weight of the tuned features.

    With too few classes to hide any, the examples of the unknown stand in for hidden classes.

    Parameters
    ----------
    table : Samples
        The training pictures and any examples of the unknown, with their frozen outputs. It holds
        no calibration sample.
    get_tuner : callable
        Returns the ``Tuner`` that was made for this table. It is not called unless a round is
        trained.
    encoder : Encoder
        The frozen encoder that made the table's outputs.
    plan : Plan
        The user's choices for this fit, with every default filled in.

    Returns
    -------
    TrialResult
        The best mix, or a mix of 0 if no trial is possible or none shows a clear gain.
    """
    rng = np.random.default_rng(plan.config.seed)
    table = normalize_for_scorer(table, encoder, plan.config)
    known, unknown = table.known_and_unknown()
    rounds = hiding_rounds(table, _ROUNDS, rng)
    if not (rounds and can_weigh_summaries(known)):
        return _not_tuned(
            f"finding out whether that helps takes {LEAST_CLASSES} classes or some examples of the "
            "unknown, and about a dozen independent pictures"
        )
    hides_classes = known.class_count >= LEAST_CLASSES
    stand_ins = (
        "classes that were hidden from it" if hides_classes else "your examples of the unknown"
    )
    no_examples = unknown[np.zeros(0, int)]
    recipe = plan.method.make_scorer(known, no_examples, encoder, plan.config)
    scorers = [fit_round(table, hiding_round, recipe, rng) for hiding_round in rounds]
    frozen_aurocs = [
        _auroc(score_round(table, hiding_round, scorer))
        for hiding_round, scorer in zip(rounds, scorers, strict=True)
    ]
    if fmean(frozen_aurocs) > 1 - _CLEAR_CHANGE:  # there is no room for a clear gain
        return _not_tuned(f"in a trial it rejected {stand_ins} well enough as it is")

    steps = math.ceil(_SHARE_OF_STEPS * TuneSettings.of(plan.config.resolved).steps)
    rehearsals: dict[float, list[Rehearsal]] = {mix: [] for mix in _MIXES}
    gains = dict.fromkeys(_MIXES, 0.0)
    for number, (hiding_round, scorer) in enumerate(zip(rounds, scorers, strict=True)):
        progress_title = f"trying whether tuning helps, round {number + 1} of {len(rounds)}"
        tuner = get_tuner()
        branch = tuner.train(hiding_round.learned, steps, progress_title).branch
        features = tuner.features(branch)
        with_tuned = replace(table, outputs={**table.outputs, TUNED: Output.of(features)})
        for mix, rehearsal in _score_each_mix(with_tuned, hiding_round, scorer, rng).items():
            rehearsals[mix].append(rehearsal)
            gains[mix] += _auroc(rehearsal) - frozen_aurocs[number]
        if max(gains.values()) < -_CLEAR_CHANGE:
            break

    best_mix = max(gains, key=gains.__getitem__)
    mean_gain = gains[best_mix] / len(rounds)
    if mean_gain < _CLEAR_CHANGE:
        return _not_tuned(f"a trial showed no clear gain in rejecting {stand_ins}")
    reason = (
        f"In a trial, tuning helped the network to reject {stand_ins} (AUROC "
        f"{fmean(frozen_aurocs):.2f} before, and {fmean(frozen_aurocs) + mean_gain:.2f} after, "
        f"where 1 is perfect), so the tuned features count for {best_mix:.0%}."
    )
    return TrialResult(
        best_mix, reason, pool_rehearsals(rehearsals[best_mix] if hides_classes else [])
    )


def _score_each_mix(
    table: Samples, hiding_round: Round, frozen: Scorer, rng: np.random.Generator
) -> dict[float, Rehearsal]:
    """Score a round under every mix of the frozen scorer and one of the tuned features."""
    # The fit does not depend on the mix, so it is made once, with a mix of 1.
    mixed = TunedSupport.around(frozen, table[hiding_round.learned].with_classes(), 1, rng)
    return {
        mix: score_round(table, hiding_round, replace(mixed, mix=np.array(mix))) for mix in _MIXES
    }


def _not_tuned(why: str) -> TrialResult:
    return TrialResult(0, f"The network was not tuned, since {why}.")


def _auroc(rehearsal: Rehearsal) -> float:
    """Measure how well a round's novelty scores tell the hidden samples from the known ones."""
    return Roc(rehearsal.known, rehearsal.hidden).area()
