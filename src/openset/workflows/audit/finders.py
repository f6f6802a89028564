"""One finder for each kind of issue, and the audit that runs them all.

A finder gives its ``Hit``s, or else says why it could not look. To add one, list it in ``FINDERS``.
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
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import unit_length
from openset.screening.misfits import can_judge
from openset.screening.outliers import LEAST_JUDGED
from openset.screening.quality import LEAST_PICTURES
from openset.workflows.audit.findings import PASSED, Finding, Issue, Passed
from openset.workflows.audit.parts import Part
from openset.workflows.audit.survey import Survey, survey_of

# A multiple of a limit is raised to one of these powers, so that all kinds of score spread alike.
_OUTLIER_STEEPNESS = 8
_STEEPNESS = 2


class Hit(NamedTuple):
    row: int
    score: float  # from 0.5 to 1
    related: int | str  # another row, or words


class NotChecked(NamedTuple):
    why: str  # a clause, such as "there is only one class"


@dataclass(frozen=True)
class Audit:
    findings: list[Finding]  # by issue, the surest first
    not_checked: dict[Issue, str]  # why a finder could not look
    samples: Samples  # the readable ones
    modality: Modality
    parts: list[str]
    passed: Sequence[Finding] = ()  # the rest of the ranking, where parts are ranked

    @property
    def rows(self) -> list[Finding]:
        """What the audit's table holds."""
        return [*self.findings, *self.passed]


_TOO_FEW = NotChecked(f"it takes {LEAST_JUDGED} different samples or more")


def _outliers(survey: Survey) -> list[Hit] | NotChecked:
    if not can_judge(survey.samples):
        return _TOO_FEW
    return _ranked(survey, survey.outliers.scores > 1)


def _ranked(survey: Survey, rows: Mask) -> list[Hit]:
    """Give these rows' scores as outliers, the strangest first."""
    found = survey.outliers
    return [
        Hit(row, sureness(found.scores[row], _OUTLIER_STEEPNESS), int(found.nearest[row]))
        for row in np.argsort(-found.scores, kind="stable").tolist()
        if rows[row]
    ]


def _wrong_labels(survey: Survey) -> list[Hit] | NotChecked:
    if not survey.has_classes:
        return NotChecked("it takes two classes or more")
    if not can_judge(survey.samples[survey.labelled]):
        return _TOO_FEW
    found = survey.wrong_labels
    is_wrong = (found.scores > 1) & (survey.outliers.scores <= 1)  # an outlier has no right class
    return [
        Hit(row, sureness(found.scores[row]), str(survey.samples.classes[found.likelier[row]]))
        for row in np.flatnonzero(is_wrong).tolist()
    ]


def _duplicates(survey: Survey) -> list[Hit]:
    pairs = survey.keepers.items()
    parts = survey.parts
    return [_copy(survey, row, kept) for row, kept in pairs if parts[row] == parts[kept]]


def _leaks(survey: Survey) -> list[Hit] | NotChecked:
    parts = survey.parts
    if len(np.unique(parts)) < 2:
        return NotChecked("it takes two parts, such as train and test")
    pairs = survey.keepers.items()
    return [_copy(survey, row, kept) for row, kept in pairs if parts[row] != parts[kept]]


def _poor_pictures(survey: Survey) -> list[Hit] | NotChecked:
    if survey.measures is None or len(survey.samples) < LEAST_PICTURES:
        return NotChecked(f"it takes {LEAST_PICTURES} pictures or more")
    return [Hit(each.row, sureness(each.score), each.fault) for each in survey.poor_pictures]


FINDERS: dict[Issue, Callable[[Survey], list[Hit] | NotChecked]] = {
    "outlier": _outliers,
    "label": _wrong_labels,
    "duplicate": _duplicates,
    "leak": _leaks,
    "quality": _poor_pictures,
}


def audit(parts: Sequence[Part], config: Config, executor: Executor) -> Audit:
    """Run every finder on the samples of these parts, and name the unreadable ones too."""
    survey = survey_of(parts, config, executor)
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
            findings += [_finding(issue, hit, survey, digest) for hit in hits]
    labels = {
        path: str(label)
        for part in parts
        if part.samples.classes
        for path, label in zip(part.samples.ids, part.samples.label_names, strict=True)
    }
    for path, why in survey.samples.left_out.unreadable.items():
        findings.append(
            Finding(path, labels.get(path), "unreadable", 1.0, why, sha256=digest(path))
        )
    passed = []
    if survey.ranks_parts and "outlier" not in not_checked:
        hits = _ranked(survey, survey.outliers.scores <= 1)
        passed = [_finding(PASSED, hit, survey, digest) for hit in hits]
    names = [part.name for part in parts]
    return Audit(findings, not_checked, survey.samples, survey.modality, names, passed)


def sureness(score: float, steepness: float = _STEEPNESS) -> float:
    """Turn a multiple of a finder's limit into a score from 0.5 to 1."""
    return float(1 - 1 / (1 + score**steepness))


def _copy(survey: Survey, row: int, kept: int) -> Hit:
    first, second = unit_length(survey.samples.embeddings[[row, kept]])
    return Hit(row, float(np.clip(first @ second, 0.5, 1)), kept)


def _finding(
    issue: Issue | Passed, hit: Hit, survey: Survey, digest: Callable[[str], str | None]
) -> Finding:
    samples = survey.samples

    def size_of(row: int) -> str | None:
        return " x ".join(map(str, survey.sizes[row])) or None

    kept = survey.keepers.get(hit.row)
    return Finding(
        path=samples.ids[hit.row],
        label=str(samples.classes[samples.labels[hit.row]]) if samples.classes else None,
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
    """Digest a local file. No other kind of sample can be moved."""
    with suppress(OSError, UnreadableError):
        if os.path.isfile(path):  # noqa: PTH113 - it never raises
            return file_digest(path).hex()
    return None
