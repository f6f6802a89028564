"""Listing the training samples of a model that a user should look at again, with the reasons."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.errors import listed
from openset.samples.table import Role, Samples
from openset.screening.copies import copy_sets
from openset.screening.misfits import find_misfits
from openset.screening.outliers import LEAST_JUDGED, fence

# A larger model has only so many of its samples judged. ``audit`` judges them all.
_MOST_JUDGED = 5000
_UNLIKE = "unlike the other samples"


@dataclass(frozen=True)
class Suspect:
    """A training sample that may not belong. It is one row of ``fit --suspects``.

    Attributes
    ----------
    path : str
        The sample's path, or ``#N`` for row N of data in memory.
    label : str
        The class that it was given.
    reason : str
        Why it is doubted, in words for the user.
    set_aside : bool
        Whether it is a stray, which the model neither learned nor counted in its threshold.
    """

    path: str
    label: str
    reason: str
    set_aside: bool


def find_suspects(known: Samples, novelty: Floats, *, labelled: bool) -> list[Suspect]:
    """List the strays, the copies with conflicting labels, and the other samples that do not fit.

    A sample that the user has confirmed is not listed as an outlier or as a wrong label.

    Parameters
    ----------
    known : Samples
        The model's known samples, with their roles and with embeddings scaled as for the scorer.
    novelty : ndarray of shape (n_samples,)
        The calibration scores, where they tell more than the embeddings do, as those of patches do.
        All other entries are NaN.
    labelled : bool
        Whether the classes came from the user. If they are clusters, no label can be wrong.

    Returns
    -------
    list of Suspect
        The strays first, then the conflicting copies, and then the others. Each sample occurs once.
    """
    set_aside = known.roles == Role.SET_ASIDE
    judged = known if labelled else replace(known, labels=np.zeros_like(known.labels))
    misfits = _misfit_reasons(judged)
    strays = {row: misfits.get(row, _UNLIKE) for row in np.flatnonzero(set_aside).tolist()}
    reasons = strays | _conflicting_copies(known)
    for row, reason in (misfits | _high_scores(known, novelty)).items():
        if not known.vouched[row]:
            # A misfit's reason, which may name a class, is preferred to that of a high score.
            reasons.setdefault(row, misfits.get(row, reason))
    return [
        Suspect(known.ids[row], str(known.classes[known.labels[row]]), reason, bool(set_aside[row]))
        for row, reason in reasons.items()
    ]


def _misfit_reasons(known: Samples) -> dict[int, str]:
    """Give the reason for each outlier and each wrong label, by its row."""
    rows = _rows_to_judge(known)
    return {
        int(rows[misfit.row]): (
            _UNLIKE if misfit.issue == "outlier" else f"looks like {known.classes[misfit.related]}"
        )
        for misfit in find_misfits(known[rows])
    }


def _rows_to_judge(known: Samples) -> Ints:
    """Draw a bounded number of rows, preferring those whose role is anything but ``TRAIN``."""
    shuffled = np.random.default_rng(0).permutation(len(known))
    only_train = known.roles[shuffled] == Role.TRAIN
    return np.sort(shuffled[np.argsort(only_train, kind="stable")][:_MOST_JUDGED])


def _high_scores(known: Samples, novelty: Floats) -> dict[int, str]:
    """Give the reason for each row whose novelty lies beyond the outliers' fence, by its row.

    A small defect shows only in the novelty, and not in the embedding.
    """
    scored = np.flatnonzero(~np.isnan(novelty))
    if len(np.unique(known.groups[scored])) < LEAST_JUDGED:
        return {}
    beyond = scored[novelty[scored] > fence(novelty[scored])]
    return dict.fromkeys(beyond[np.argsort(-novelty[beyond])].tolist(), _UNLIKE)


def _conflicting_copies(known: Samples) -> dict[int, str]:
    """Give the reason for each row that has a copy in another class, by its row."""
    # Copies share a group, so a row that is alone in its group need not be compared.
    grouped = np.flatnonzero(np.bincount(known.groups)[known.groups] > 1)
    copies = defaultdict(list)
    if grouped.size:
        for row, number in zip(grouped.tolist(), copy_sets(known[grouped]), strict=True):
            copies[number].append(row)
    reasons = {}
    for rows in copies.values():
        if len(set(known.labels[rows])) > 1:
            for row in rows:
                others = (known.ids[other] for other in rows if other != row)
                reasons[row] = f"a copy lies in another class: {listed(others, 2)}"
    return reasons
