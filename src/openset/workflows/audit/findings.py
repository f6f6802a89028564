"""What an audit finds, which is also a row of its table."""

from dataclasses import dataclass
from typing import Literal

Issue = Literal["outlier", "label", "duplicate", "leak", "quality", "unreadable"]
# With method patch, the table goes on with the parts that are no outliers, in order of their score.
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
    """One fault of one sample. The score runs from 0.5 for a doubtful one to 1 for a sure one."""

    path: str
    label: str | None
    issue: Issue | Passed
    score: float
    related: str  # the copy to keep, the likelier class, the nearest sample, or the cause
    size: str | None = None  # a picture's width and height, as in "640 x 480"
    related_size: str | None = None
    # By these, ``--apply`` tells that it moves the file that was reviewed, and that a copy stays.
    sha256: str | None = None
    keep: str | None = None  # the one that stays, if this sample is a spare copy
    keep_sha256: str | None = None
