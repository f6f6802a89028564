"""A caller's own detector as the scorer, such as one of PyOD's.

A copy of it is fitted in the place of openset's scorer, and calibrated on rows that are held out.
It gives the novelty, and a logistic head names the class.
"""

import copy
import inspect
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.errors import OpensetError
from openset.samples.table import Samples
from openset.scorers.numerics.logistic import Head, softmax
from openset.scorers.scorer import Scorer, Scores

OWN = "own"  # its name in a config

_PROBES = 8  # rows that show whether a score depends on the others in its batch
_ROUNDING = 1e-4  # of the largest score; a smaller difference shows no such dependence


def check_detector(detector: Any) -> None:
    """Refuse an object that does not follow the protocol."""
    scores = hasattr(detector, "decision_function") or hasattr(detector, "score_samples")
    if isinstance(detector, type) or not (hasattr(detector, "fit") and scores):
        raise OpensetError(
            f"the scorer {detector!r} is no name and no detector; give an instance that has "
            "fit(X), and decision_function(X), which is higher for a stranger row"
        )


@dataclass(frozen=True)
class Own(Scorer):
    """A model file cannot hold this scorer, since it is code."""

    detector: Any
    head: Head
    # ECOD and COPOD rank a row within its batch, so that many unknowns would hide each other.
    one_by_one: bool

    @classmethod
    def fit(cls, samples: Samples, settings: Any, rng: np.random.Generator) -> Self:
        """Fit a copy of ``settings``, which is the caller's detector."""
        detector = copy.deepcopy(settings)
        rows = np.array(samples.embeddings)
        labels = inspect.signature(detector.fit).parameters.get("y")
        if labels and labels.default is labels.empty:
            detector.fit(rows, samples.labels.copy())
        else:
            detector.fit(rows)
        probes = samples.embeddings[:_PROBES]
        together = _novelty(detector, probes)
        alone = _each_alone(detector, probes)
        is_rounding = np.abs(together - alone).max() <= _ROUNDING * np.abs(together).max()
        return cls(detector, Head.fit(samples), one_by_one=not is_rounding)

    def score(self, features: Floats) -> Scores:
        novelty = (_each_alone if self.one_by_one else _novelty)(self.detector, features)
        return Scores(novelty, softmax(self.head.logits(features)))


def _novelty(detector: Any, rows: Floats) -> Floats:
    """Follow scikit-learn's sign if there is ``score_samples``, and else PyOD's."""
    if hasattr(detector, "score_samples"):
        novelty = -np.asarray(detector.score_samples(np.array(rows)), float)
    else:
        novelty = np.asarray(detector.decision_function(np.array(rows)), float)
    if novelty.size != len(rows) or not np.isfinite(novelty).all():
        raise OpensetError(
            f"your own {type(detector).__name__} did not give one finite score for each of "
            f"{len(rows)} rows; make it give that"
        )
    return novelty.ravel()


def _each_alone(detector: Any, rows: Floats) -> Floats:
    return np.array([_novelty(detector, row[None])[0] for row in rows])
