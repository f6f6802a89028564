"""The record of one thing that an audit has found, which is also a row of its table."""

from dataclasses import dataclass
from typing import Literal

Issue = Literal["outlier", "label", "duplicate", "leak", "quality", "unreadable"]
# With method patch, the table goes on to list the pictures that are no outliers, in order of their
# score. Their issue is "none".
Passed = Literal["none"]
PASSED: Passed = "none"

COLUMNS: dict[str, type] = {
    "path": str,
    "label": str,
    "issue": str,
    "score": float,
    "related": str,
    "size": str,
    "related_size": str,
    "sha256": str,
    "keep": str,
    "keep_sha256": str,
}


@dataclass(frozen=True)
class Finding:
    """One fault of one sample.

    The last three fields let ``--apply`` check that it moves the very file that was reviewed, and
    that a copy of it stays.

    Attributes
    ----------
    path : str
        The sample's path, or its id if it is not a file.
    label : str or None
        Its class, or None if the samples have no classes.
    issue : str
        "outlier", "label", "duplicate", "leak", "quality" or "unreadable", or "none" for a picture
        that is only ranked.
    score : float
        How sure the finding is, from 0.5 for a doubtful one to 1 for a sure one. With the issue
        "none" it is 0.5 or less.
    related : str
        The copy to keep, the likelier class, the nearest sample, or the cause of the fault.
    size : str or None
        A picture's width and height, as in "640 x 480".
    related_size : str or None
        The same for the related picture, if there is one.
    sha256 : str or None
        The digest of the file, if it is a local file that can be opened.
    keep : str or None
        The copy that stays, if this sample is a spare copy.
    keep_sha256 : str or None
        The digest of that copy.
    """

    path: str
    label: str | None
    issue: Issue | Passed
    score: float
    related: str
    size: str | None = None
    related_size: str | None = None
    sha256: str | None = None
    keep: str | None = None
    keep_sha256: str | None = None
