"""One finder for each kind of issue, and the audit that runs them all.

A finder returns a list of ``Hit``, or else a ``NotChecked`` that says why it could not look. To add
a finder, list it in ``FINDERS``.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Mask
from openset.base.errors import UnreadableError, warn
from openset.executors.executor import Executor
from openset.modalities.modality import Modality
from openset.model.config import Config
from openset.samples.files import file_digest
from openset.samples.table import NO_LABEL, Samples
from openset.scorers.numerics.geometry import unit_length
from openset.screening.misfits import can_judge
from openset.screening.outliers import LEAST_JUDGED
from openset.screening.quality import LEAST_PICTURES
from openset.workflows.audit.findings import PASSED, Finding, Issue, Passed
from openset.workflows.audit.parts import Part
from openset.workflows.audit.survey import Survey, make_survey

# A finder's raw score is a multiple of its limit. That is raised to one of these powers, the first
# for outliers and the second for the rest, so that all kinds of final score spread alike.
_OUTLIER_STEEPNESS = 8
_STEEPNESS = 2


class Hit(NamedTuple):
    """One sample in which a finder has found its issue.

    Attributes
    ----------
    row : int
        The sample's row in the survey's table.
    score : float
        How sure the finder is, from 0.5 to 1. A sample that is only ranked, and has no issue,
        scores 0.5 or less.
    related : int or str
        Another row, such as the copy to keep, or words, such as the likelier class.
    """

    row: int
    score: float
    related: int | str


class NotChecked(NamedTuple):
    """A finder's answer when it could not look for its issue.

    Attributes
    ----------
    why : str
        A clause for the user, such as "it takes two classes or more".
    """

    why: str


@dataclass(frozen=True)
class Audit:
    """The result of an audit.

    Attributes
    ----------
    findings : list of Finding
        The findings, grouped by issue, with the surest first in each group.
    not_checked : dict of str to str
        Why a finder could not look, by its issue.
    samples : Samples
        The readable samples, with their embeddings as a scorer sees them.
    modality : Modality
        The kind of input, which can read and draw the samples.
    parts : list of str
        The names of the parts that were audited, such as the training and test folders.
    passed : sequence of Finding
        With method patch, the pictures that are no outliers, the strangest first. Otherwise it is
        empty.
    """

    findings: list[Finding]
    not_checked: dict[Issue, str]
    samples: Samples
    modality: Modality
    parts: list[str]
    passed: Sequence[Finding] = ()

    @property
    def rows(self) -> list[Finding]:
        """The rows of the audit's table: the findings, and then any pictures that passed."""
        return [*self.findings, *self.passed]


_TOO_FEW = NotChecked(f"it takes {LEAST_JUDGED} different samples or more")


def _outliers(survey: Survey) -> list[Hit] | NotChecked:
    if not can_judge(survey.samples):
        return _TOO_FEW
    return _rank_as_outliers(survey, survey.outliers.scores > 1)


def _rank_as_outliers(survey: Survey, chosen: Mask) -> list[Hit]:
    """Make a hit of each chosen row with its score as an outlier, the strangest first."""
    outliers = survey.outliers
    return [
        Hit(row, _sureness(outliers.scores[row], _OUTLIER_STEEPNESS), int(outliers.nearest[row]))
        for row in np.argsort(-outliers.scores, kind="stable").tolist()
        if chosen[row]
    ]


def _wrong_labels(survey: Survey) -> list[Hit] | NotChecked:
    if not survey.has_classes:
        return NotChecked("it takes two classes or more")
    if not can_judge(survey.samples[survey.labelled]):
        return _TOO_FEW
    doubts = survey.wrong_labels
    is_wrong = (doubts.scores > 1) & (survey.outliers.scores <= 1)  # an outlier has no right class
    return [
        Hit(row, _sureness(doubts.scores[row]), str(survey.samples.classes[doubts.likelier[row]]))
        for row in np.flatnonzero(is_wrong).tolist()
    ]


def _duplicates(survey: Survey) -> list[Hit]:
    """Find the spare copies whose kept copy lies in the same part."""
    pairs = survey.keepers.items()
    parts = survey.parts
    return [_copy_hit(survey, row, kept) for row, kept in pairs if parts[row] == parts[kept]]


def _leaks(survey: Survey) -> list[Hit] | NotChecked:
    """Find the spare copies whose kept copy lies in an earlier part, such as the training set."""
    parts = survey.parts
    if len(np.unique(parts)) < 2:
        return NotChecked("it takes two parts, such as train and test")
    pairs = survey.keepers.items()
    return [_copy_hit(survey, row, kept) for row, kept in pairs if parts[row] != parts[kept]]


def _poor_pictures(survey: Survey) -> list[Hit] | NotChecked:
    if survey.measures is None or len(survey.samples) < LEAST_PICTURES:
        return NotChecked(f"it takes {LEAST_PICTURES} pictures or more")
    return [
        Hit(picture.row, _sureness(picture.score), picture.fault)
        for picture in survey.poor_pictures
    ]


FINDERS: dict[Issue, Callable[[Survey], list[Hit] | NotChecked]] = {
    "outlier": _outliers,
    "label": _wrong_labels,
    "duplicate": _duplicates,
    "leak": _leaks,
    "quality": _poor_pictures,
}


def audit(parts: Sequence[Part], config: Config, executor: Executor) -> Audit:
    """Find the outliers, wrong labels, duplicates, leaks, poor pictures and unreadable files.

    Parameters
    ----------
    parts : sequence of Part
        The parts of the data set, with the training parts first, as ``find_parts`` gives them.
    config : Config
        The choices for encoding the samples. The method must be "auto" or "patch".
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.

    Returns
    -------
    Audit
        The findings, and the issues that could not be checked.

    Raises
    ------
    OpensetError
        If the method is another one or does not suit the samples, or a file changes meanwhile.
    """
    survey = make_survey(parts, config, executor)
    if len(survey.samples) and not can_judge(survey.samples):
        warn(f"outliers and wrong labels show only among {LEAST_JUDGED} different samples or more")
    digest = cache(_digest)
    findings = []
    not_checked = {}
    for issue, finder in FINDERS.items():
        hits = finder(survey) if len(survey.samples) else NotChecked("nothing could be read")
        if isinstance(hits, NotChecked):
            not_checked[issue] = hits.why
        else:
            hits.sort(key=lambda hit: -hit.score)
            findings += [_make_finding(issue, hit, survey, digest) for hit in hits]
    findings += _unreadable_findings(parts, survey, digest)
    passed = []
    if survey.ranks_parts and "outlier" not in not_checked:
        hits = _rank_as_outliers(survey, survey.outliers.scores <= 1)
        passed = [_make_finding(PASSED, hit, survey, digest) for hit in hits]
    names = [part.name for part in parts]
    return Audit(findings, not_checked, survey.samples, survey.modality, names, passed)


def _unreadable_findings(
    parts: Sequence[Part], survey: Survey, digest: Callable[[str], str | None]
) -> list[Finding]:
    """Make a finding for each sample that could not be read, with the cause as ``related``."""
    labels = {
        path: str(label)
        for part in parts
        if part.samples.classes
        for path, label in zip(part.samples.ids, part.samples.label_names, strict=True)
        if label != NO_LABEL
    }
    return [
        Finding(path, labels.get(path), "unreadable", 1.0, cause, sha256=digest(path))
        for path, cause in survey.samples.left_out.unreadable.items()
    ]


def _sureness(score: float, steepness: float = _STEEPNESS) -> float:
    """Turn a multiple of a finder's limit into a score from 0 to 1, with 0.5 at the limit."""
    return float(1 - 1 / (1 + score**steepness))


def _copy_hit(survey: Survey, row: int, kept: int) -> Hit:
    """Make the hit for a spare copy, scored by its cosine similarity to the copy that is kept."""
    first, second = unit_length(survey.samples.embeddings[[row, kept]])
    return Hit(row, float(np.clip(first @ second, 0.5, 1)), kept)


def _make_finding(
    issue: Issue | Passed, hit: Hit, survey: Survey, digest: Callable[[str], str | None]
) -> Finding:
    """Turn a hit into a row of the audit's table, with paths in place of row numbers."""
    samples = survey.samples

    def size_of(row: int) -> str | None:
        return " x ".join(map(str, survey.sizes[row])) or None

    kept = survey.keepers.get(hit.row)
    label = samples.classes[samples.labels[hit.row]] if samples.classes else NO_LABEL
    return Finding(
        path=samples.ids[hit.row],
        label=None if label == NO_LABEL else str(label),
        issue=issue,
        score=hit.score,
        related=hit.related if isinstance(hit.related, str) else samples.ids[hit.related],
        size=size_of(hit.row),
        related_size=None if isinstance(hit.related, str) else size_of(hit.related),
        sha256=digest(samples.ids[hit.row]),
        keep=None if kept is None else samples.ids[kept],
        keep_sha256=None if kept is None else digest(samples.ids[kept]),
    )


def _digest(path: str) -> str | None:
    """Digest a local file. Any other kind of sample cannot be moved, and so needs no digest."""
    with suppress(OSError, UnreadableError):
        if os.path.isfile(path):  # noqa: PTH113 - it never raises
            return file_digest(path).hex()
    return None
