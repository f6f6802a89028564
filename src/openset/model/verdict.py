"""A verdict is the answer that a model gives for one input.

The label of an unknown sample is defined here too, with the check that no class has that name.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from openset.base.errors import OpensetError
from openset.samples.table import Label

# The label of an unknown sample, among classes that are strings and among those that are numbers.
UNKNOWN = "unknown"
UNKNOWN_NUMBER = -1


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """The answer for one input: its class or "unknown", and how strange it looks.

    The ``inspect`` method of ``OpenSetClassifier`` and ``OneClassDetector`` returns one verdict
    for each input. The fields are the columns that ``openset predict`` writes. A verdict cannot
    be changed, and ``dataclasses.asdict`` turns it into a dictionary.

    An input that could not be read has an ``error``, and None in every other field but ``path``.
    So check ``error`` first: ``not verdict.is_unknown`` is true for such an input too.

    Attributes
    ----------
    path : str or None
        The input's file, as it was reached from the argument that you gave. None for an input
        in memory.
    label : str, int, float, bool or None
        The answer: ``closest_class`` if the sample is known. If it is unknown, the answer is
        ``"unknown"`` where the classes are strings, and -1 where they are numbers.
    is_unknown : bool or None
        Whether the sample was rejected as belonging to none of the known classes.
    novelty : float or None
        The anomaly score, which is higher for a stranger sample. Use it to rank samples. The
        scores of different models do not compare.
    p_value : float or None
        The share of known samples that are expected to look at least this strange, from 0 to 1.
        A small value speaks for "unknown". It is not the chance that the sample is known.
    closest_class : str, int, float, bool or None
        The known class that fits best, even for an unknown sample.
    confidence : float or None
        How clearly ``closest_class`` beats the other known classes, from 0 to 1. It is not
        calibrated, and can be high for an unknown sample.
    closest_example : str or None
        The most similar training file, or ``#N`` for row N of training data that was in memory.
    error : str or None
        Why the input could not be read, and what to do about it. None if it was read.
    region_count : int or None
        With the method ``patch``, the number of defects found. It is 0 for a known picture, and
        for a picture that is strange only as a whole. None with other methods.
    largest_area : int or None
        The area of the largest of those defects, in the picture's own pixels, or 0 if there are
        none. None wherever ``region_count`` is None.
    needs_review : bool or None
        Whether the verdict is doubtful, so that a person should look at the sample. None unless
        a ``review`` rate was given.
    reason : str or None
        Why the sample is unknown, in words: the strangest cells of a table's row, the evidence
        of the method ``patch``, or that it is not of the class given as ``expect``. None for a
        known sample, and where the model has no reason to give.
    fault : str or None
        For an unknown sample, the name of the examples of the unknown that it is most like, or
        ``"unknown"`` if it is like none of them. None for a known sample, and if the model has
        no named examples of the unknown.

    Examples
    --------
    Learn two classes of points, and ask about one point among them and one far from both.

    >>> import numpy as np
    >>> from openset import OpenSetClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (40, 2)), rng.normal(10, 1, (40, 2))])
    >>> y = ["bolt"] * 40 + ["nut"] * 40
    >>> model = OpenSetClassifier().fit(X, y)
    >>> near, far = model.inspect(np.array([[0.0, 0.0], [10.0, 40.0]]))
    >>> near.label, near.is_unknown
    ('bolt', False)
    >>> far.label, far.is_unknown, far.closest_class
    ('unknown', True, 'nut')
    >>> far.p_value < 0.05 < near.p_value
    True
    """

    path: str | None = None
    label: Label | None = None
    is_unknown: bool | None = None
    novelty: float | None = None
    p_value: float | None = None
    closest_class: Label | None = None
    confidence: float | None = None
    closest_example: str | None = None
    error: str | None = None
    region_count: int | None = None
    largest_area: int | None = None
    needs_review: bool | None = None
    reason: str | None = None
    fault: str | None = None


# The fields of a verdict as the columns of a table: their order, and their types in a file.
COLUMNS: dict[str, type] = {
    "path": str,
    "label": str,
    "is_unknown": bool,
    "novelty": float,
    "p_value": float,
    "closest_class": str,
    "confidence": float,
    "closest_example": str,
    "error": str,
    "region_count": int,
    "largest_area": int,
    "needs_review": bool,
    "reason": str,
    "fault": str,
}


def check_class_names(classes: Sequence[Label], false_alarm: float) -> None:
    """Refuse a class whose name could be mistaken for the label of unknown samples.

    Parameters
    ----------
    classes : sequence of str or number
        The names of the known classes.
    false_alarm : float
        The false-alarm rate. At 0 no sample is called unknown, so a class may be numbered -1.

    Raises
    ------
    OpensetError
        If a class is named "unknown", in capitals or not, or is numbered -1 at a rate above 0.
    """
    for name in classes:
        if isinstance(name, str) and name.strip().lower() == UNKNOWN:
            raise OpensetError(
                f"a class is named {name!r}, which is the answer for samples of no class; "
                "rename it, leave it out, or give its folder to --unknown"
            )
        if name == UNKNOWN_NUMBER and false_alarm:
            raise OpensetError("a class is numbered -1, which stands for unknown; renumber it")
