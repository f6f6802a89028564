"""Finding out what a model will catch, by hiding its known classes in turn."""

from collections.abc import Iterable

import numpy as np

from openset.base import progress
from openset.base.arrays import Ints
from openset.conformal.strategies import Scored
from openset.encoders.encoder import Encoder
from openset.model.outlook import Outlook, Rehearsal
from openset.samples.hiding import Round, hiding_rounds
from openset.samples.splits import representatives, subsample
from openset.samples.table import Samples
from openset.scorers.recipe import Recipe, strictest_scores
from openset.scorers.scorer import Scorer
from openset.screening.backdrops import classes_with_own_backdrop

_ROUNDS = 5
# A rehearsal rests on so many rows, or on so many for each class if that is more.
_MOST_ROWS = 600
_ROWS_A_CLASS = 5


def outlook_of(
    learned: Samples, recipe: Recipe, scored: Scored, encoder: Encoder, seed: int
) -> Outlook:
    """Note which classes are confused or have their own backdrop, and rehearse if that can be done.

    There is no outlook for clusters, which are well separated by construction, nor for defects,
    which do not resemble another class. A trained encoder has seen every class, so none can be
    hidden from it now. It has an estimate only if the trial before tuning made one.
    """
    if recipe.clusters or recipe.kind.faint_unknowns:
        return Outlook()
    answers = np.column_stack([scored.labels, scored.closest])[scored.calibrates]
    rng = np.random.default_rng(seed)
    most = max(_MOST_ROWS, _ROWS_A_CLASS * learned.class_count)
    backdrops: Ints = np.zeros(0, np.int64)
    if encoder.modality.pixels:
        backdrops = classes_with_own_backdrop(learned[representatives(learned, rng, most)])
    if encoder.is_trained:
        in_trial = Rehearsal(*encoder.log.rehearsal) if encoder.log else Rehearsal()
        return Outlook(in_trial, answers, backdrops)
    some = learned[subsample(learned.labels, rng, most)]
    rounds = progress.track(hiding_rounds(some, _ROUNDS, rng), "Hiding classes in turn")
    tried = (tried_on(some, each, fitted_in(some, each, recipe, rng)) for each in rounds)
    return Outlook(pooled(tried), answers, backdrops)


def fitted_in(samples: Samples, turn: Round, recipe: Recipe, rng: np.random.Generator) -> Scorer:
    """Fit a scorer on the rows that are learned in a round, as if no other class were known."""
    return recipe.fit(samples[turn.learned].with_classes(), rng).scorer


def tried_on(samples: Samples, turn: Round, scorer: Scorer) -> Rehearsal:
    """Score a round's held-out rows as calibration does, and its hidden rows as new samples."""
    return Rehearsal(
        known=strictest_scores(scorer, samples[turn.known]).novelty,
        hidden=scorer.score_outputs(samples[turn.hidden].outputs).novelty,
    )


def pooled(rounds: Iterable[Rehearsal]) -> Rehearsal:
    """Put the scores of all the rounds together."""
    parts = [Rehearsal(), *rounds]
    return Rehearsal(
        known=np.concatenate([each.known for each in parts]),
        hidden=np.concatenate([each.hidden for each in parts]),
    )
