"""The answer for one input."""

from dataclasses import dataclass

from openset.samples.table import Label

UNKNOWN = "unknown"
UNKNOWN_NUMBER = -1


@dataclass(frozen=True, kw_only=True)
class Verdict:
    """This is one row of ``openset predict``. An unreadable input has only a path and an error."""

    path: str | None = None
    """The input as it was reached from the argument given; None for one that is in memory."""
    label: Label | None = None
    """A class, or else ``"unknown"`` among strings and -1 among numbers."""
    is_unknown: bool | None = None
    novelty: float | None = None
    """Higher is stranger."""
    p_value: float | None = None
    """The share of known samples expected to look at least this strange."""
    closest_class: Label | None = None
    """The best known class, even for an unknown sample."""
    confidence: float | None = None
    """That class's uncalibrated probability among the known classes."""
    closest_example: str | None = None
    """The most similar training file, or ``#N`` for row N of training data that was in memory."""
    error: str | None = None
    region_count: int | None = None
    """For method ``patch``: the defects found. A picture that is strange only as a whole has 0."""
    largest_area: int | None = None
    """The largest one's area, in the picture's own pixels."""
    needs_review: bool | None = None
    """If a review rate was given: whether the verdict is doubtful, so that a person should look."""
    reason: str | None = None
    """Why it is unknown: a table's strangest cells, ``patch``'s evidence, or a wrong class."""
    fault: str | None = None
    """If it is unknown, and examples of the unknown have names: the likely one, or "unknown"."""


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
