"""The training samples of a model that a user should look at again, each with its reason."""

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
    """One row of ``fit --suspects``."""

    path: str
    label: str
    reason: str
    set_aside: bool


def find_suspects(known: Samples, novelty: Floats, *, labelled: bool) -> list[Suspect]:
    """List the strays, the conflicting copies, and the other rows that do not fit.

    ``novelty`` is NaN but for the calibration scores that tell more than the embeddings do, as
    those of patches. If the classes are clusters, the samples are not ``labelled``, and no label
    can be wrong.
    """
    set_aside = known.roles == Role.SET_ASIDE
    misfits = _misfits(known if labelled else replace(known, labels=0 * known.labels))
    strays = {row: misfits.get(row, _UNLIKE) for row in np.flatnonzero(set_aside).tolist()}
    reasons = strays | _conflicting_copies(known)
    for row, reason in (misfits | _high_scores(known, novelty)).items():
        if not known.vouched[row]:
            reasons.setdefault(row, misfits.get(row, reason))
    return [
        Suspect(known.ids[row], str(known.classes[known.labels[row]]), reason, bool(set_aside[row]))
        for row, reason in reasons.items()
    ]


def _misfits(known: Samples) -> dict[int, str]:
    """Give the reason for each outlier and each wrong label, by its row."""
    rows = _rows_to_judge(known)
    return {
        int(rows[each.row]): (
            _UNLIKE if each.issue == "outlier" else f"looks like {known.classes[each.related]}"
        )
        for each in find_misfits(known[rows])
    }


def _rows_to_judge(known: Samples) -> Ints:
    """Draw a bounded number of rows. Those that were held out or set aside come first."""
    shuffled = np.random.default_rng(0).permutation(len(known))
    only_train = known.roles[shuffled] == Role.TRAIN
    return np.sort(shuffled[np.argsort(only_train, kind="stable")][:_MOST_JUDGED])


def _high_scores(known: Samples, novelty: Floats) -> dict[int, str]:
    """Apply the outliers' fence to the novelty too, since a small defect shows only there."""
    scored = np.flatnonzero(~np.isnan(novelty))
    if len(np.unique(known.groups[scored])) < LEAST_JUDGED:
        return {}
    beyond = scored[novelty[scored] > fence(novelty[scored])]
    return dict.fromkeys(beyond[np.argsort(-novelty[beyond])].tolist(), _UNLIKE)


def _conflicting_copies(known: Samples) -> dict[int, str]:
    """Give the reason for each row that has a copy in another class, by its row."""
    grouped = np.flatnonzero(np.bincount(known.groups)[known.groups] > 1)
    copies = defaultdict(list)
    if grouped.size:
        for row, number in zip(grouped.tolist(), copy_sets(known[grouped]), strict=True):
            copies[number].append(row)
    return {
        row: "a copy lies in another class: "
        + listed((known.ids[other] for other in rows if other != row), 2)
        for rows in copies.values()
        if len({*known.labels[rows]}) > 1
        for row in rows
    }
