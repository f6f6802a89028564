"""The tasks of a data set. A task is one choice of the classes that are known."""

from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from openset.workflows.benchmark.splits import Choice, read_protocols

# A one-class task has one known class, and an open-set task has several.
KINDS = ("one-class", "open-set")
# The share of known samples that a model flags by default.
FALSE_ALARM = 0.05


class Outcome(NamedTuple):
    """How a model did on test samples.

    Attributes
    ----------
    auroc : float
        How well the novelty score ranks unknown samples above known ones. NaN if none is unknown.
    caught : float
        The share of the unknown samples that were flagged. NaN if none is unknown.
    false_alarms : float
        The share of the known samples that were flagged.
    """

    auroc: float
    caught: float
    false_alarms: float

    @classmethod
    def of(cls, is_unknown, novelty, flagged):
        """Compare each sample's novelty score and flag with whether it is truly unknown."""
        false_alarms = flagged[~is_unknown].mean()
        if not is_unknown.any():
            return cls(np.nan, np.nan, false_alarms)
        return cls(roc_auc_score(is_unknown, novelty), flagged[is_unknown].mean(), false_alarms)


def read_protocol(folder, kind, tasks=()):
    """Read a set's training samples, test samples and tasks of one kind, with seed 0.

    ``tasks`` lists each task's known classes. If it is empty, the set's splits.json does.
    """
    (protocol,) = read_protocols(str(folder), kind, Choice(list(tasks)), [0])
    return protocol
