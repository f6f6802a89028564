"""Estimating how many unknown samples a model will catch, by hiding its known classes in turn.

In each round of this rehearsal a scorer is fitted without some classes, whose samples then stand in
for unknown ones.
"""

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

# The most rounds of hiding classes. Each round fits one scorer.
_ROUNDS = 5
# A rehearsal uses at most the first number of rows, or the second for each class if that is more.
_MOST_ROWS = 600
_ROWS_PER_CLASS = 5


def estimate_outlook(
    learned: Samples, recipe: Recipe, scored: Scored, encoder: Encoder, seed: int
) -> Outlook:
    """Find out how well a model will do, from what its fit has at hand.

    The outlook tells which classes are confused, which have a backdrop of their own, and how hidden
    classes were scored. It is empty for clusters, which are well separated by construction, and for
    defects, which do not resemble another class. A trained encoder has seen every class, so none
    can be hidden from it now. It has scores of hidden classes only if the trial before tuning made
    some.

    Parameters
    ----------
    learned : Samples
        The known samples without the strays, as the scorer sees them.
    recipe : Recipe
        How the scorer is fitted. It is fitted again in each round.
    scored : Scored
        The result of the calibration strategy, with each calibration sample's closest class.
    encoder : Encoder
        The finished encoder.
    seed : int
        The seed of the draws of rows and of hidden classes.

    Returns
    -------
    Outlook
        What the model stores, to tell the user what to expect.
    """
    if recipe.clusters or recipe.kind.faint_unknowns:
        return Outlook()
    # Each calibration sample's true class and closest class show which classes are confused.
    answers = np.column_stack([scored.labels, scored.closest])[scored.calibrates]
    rng = np.random.default_rng(seed)
    most_rows = max(_MOST_ROWS, _ROWS_PER_CLASS * learned.class_count)
    backdrops: Ints = np.zeros(0, np.int64)
    if encoder.modality.pixels:
        backdrops = classes_with_own_backdrop(learned[representatives(learned, rng, most_rows)])
    if encoder.is_trained:
        in_trial = Rehearsal(*encoder.log.rehearsal) if encoder.log else Rehearsal()
        return Outlook(in_trial, answers, backdrops)
    subset = learned[subsample(learned.labels, rng, most_rows)]
    rounds = progress.track(hiding_rounds(subset, _ROUNDS, rng), "Hiding classes in turn")
    rehearsals = (
        score_round(subset, hiding_round, fit_round(subset, hiding_round, recipe, rng))
        for hiding_round in rounds
    )
    return Outlook(pool_rehearsals(rehearsals), answers, backdrops)


def fit_round(
    samples: Samples, hiding_round: Round, recipe: Recipe, rng: np.random.Generator
) -> Scorer:
    """Fit a scorer on the rows that are learned in one round, as if no other class were known.

    Parameters
    ----------
    samples : Samples
        The table that the round was planned on, as the scorer sees it.
    hiding_round : Round
        Marks the rows that are learned, held out and hidden.
    recipe : Recipe
        How the scorer is fitted.
    rng : numpy.random.Generator
        The source of any random draws in the fit.

    Returns
    -------
    Scorer
        A scorer that has seen neither the held-out rows nor the hidden ones.
    """
    return recipe.fit(samples[hiding_round.learned].with_classes(), rng).scorer


def score_round(samples: Samples, hiding_round: Round, scorer: Scorer) -> Rehearsal:
    """Score a round's held-out rows as calibration does, and its hidden rows as new samples.

    Parameters
    ----------
    samples : Samples
        The table that the round was planned on, as the scorer sees it.
    hiding_round : Round
        Marks the rows that are learned, held out and hidden.
    scorer : Scorer
        The scorer that was fitted in this round.

    Returns
    -------
    Rehearsal
        The novelty scores of the held-out rows and of the hidden ones.
    """
    return Rehearsal(
        known=strictest_scores(scorer, samples[hiding_round.known]).novelty,
        hidden=scorer.score_outputs(samples[hiding_round.hidden].outputs).novelty,
    )


def pool_rehearsals(rounds: Iterable[Rehearsal]) -> Rehearsal:
    """Put the scores of several rounds together.

    Parameters
    ----------
    rounds : iterable of Rehearsal
        The scores of each round. There may be none.

    Returns
    -------
    Rehearsal
        All the known samples' scores, and all the hidden samples' scores.
    """
    parts = [Rehearsal(), *rounds]
    return Rehearsal(
        known=np.concatenate([part.known for part in parts]),
        hidden=np.concatenate([part.hidden for part in parts]),
    )
