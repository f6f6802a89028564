"""A caller's own detector as the scorer, such as one of PyOD's or scikit-learn's.

A copy of the detector is fitted in the place of openset's scorer, and calibrated on rows that are
held out. The detector gives the novelty, and a logistic regression names the class.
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

# The name that stands for a caller's detector in a model's config.
OWN = "own"

# So many rows are scored both together and alone, to see whether a score depends on its batch.
_PROBES = 8
# A difference under this share of the largest score is rounding, and shows no such dependence.
_ROUNDING = 1e-4


def check_detector(detector: Any) -> None:
    """Check that an object can serve as a detector.

    Parameters
    ----------
    detector : object
        What the caller gave as the scorer. It must be an instance, not a class, with a method
        ``fit`` and a method ``decision_function`` or ``score_samples``.

    Raises
    ------
    OpensetError
        If it is anything else.
    """
    can_score = hasattr(detector, "decision_function") or hasattr(detector, "score_samples")
    if isinstance(detector, type) or not (hasattr(detector, "fit") and can_score):
        raise OpensetError(
            f"the scorer {detector!r} is neither a scorer's name nor a detector; give an instance "
            "that has fit(X), and decision_function(X), which is higher for a stranger row"
        )


@dataclass(frozen=True)
class OwnDetector(Scorer):
    """A caller's fitted detector, as a scorer. A model file cannot hold it, since it is code.

    Attributes
    ----------
    detector : object
        The fitted copy of the caller's detector.
    head : Head
        The logistic regression that names the class.
    one_by_one : bool
        Whether each row is passed to the detector alone, because its scores depend on the batch.
        ECOD and COPOD rank a row within its batch, so that many unknowns would hide each other.
    """

    detector: Any
    head: Head
    one_by_one: bool

    @classmethod
    def fit(cls, samples: Samples, settings: Any, rng: np.random.Generator) -> Self:
        """Fit a copy of the caller's detector, which is given as ``settings``.

        The detector gets the labels only if its ``fit`` requires ``y``.

        Raises
        ------
        OpensetError
            If the detector does not give one finite score for each row.
        """
        detector = copy.deepcopy(settings)
        rows = np.array(samples.embeddings)
        y_parameter = inspect.signature(detector.fit).parameters.get("y")
        requires_labels = y_parameter is not None and y_parameter.default is y_parameter.empty
        if requires_labels:
            detector.fit(rows, samples.labels.copy())
        else:
            detector.fit(rows)
        probes = samples.embeddings[:_PROBES]
        together = _novelty(detector, probes)
        alone = _novelty_one_by_one(detector, probes)
        is_rounding = np.abs(together - alone).max() <= _ROUNDING * np.abs(together).max()
        return cls(detector, Head.fit(samples), one_by_one=not is_rounding)

    def score(self, features: Floats) -> Scores:
        if self.one_by_one:
            novelty = _novelty_one_by_one(self.detector, features)
        else:
            novelty = _novelty(self.detector, features)
        return Scores(novelty, softmax(self.head.logits(features)))


def _novelty(detector: Any, rows: Floats) -> Floats:
    """Score rows with the detector, so that a higher score is stranger.

    scikit-learn's ``score_samples`` is higher for a more ordinary row, and is negated. A detector
    without that method is taken to follow PyOD, whose ``decision_function`` is higher for a
    stranger. The detector is given a copy of the rows, so that it cannot change the caller's.
    """
    if hasattr(detector, "score_samples"):
        novelty = -np.asarray(detector.score_samples(np.array(rows)), float)
    else:
        novelty = np.asarray(detector.decision_function(np.array(rows)), float)
    if novelty.size != len(rows) or not np.isfinite(novelty).all():
        raise OpensetError(
            f"your own {type(detector).__name__} did not give one finite score for each of "
            f"{len(rows)} rows; make it return one number a row, with no NaN or infinity"
        )
    return novelty.ravel()


def _novelty_one_by_one(detector: Any, rows: Floats) -> Floats:
    return np.array([_novelty(detector, row[None])[0] for row in rows])
