"""Finding the faults of a data set, with no model and no split."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from openset.base import progress
from openset.base.arrays import Ints
from openset.base.errors import warn
from openset.encoders.encoder import encode
from openset.executors.executor import Executor
from openset.modalities.modality import Modality
from openset.model.config import Config
from openset.samples.table import Samples, first_alike
from openset.scorers.geometry import unit_length
from openset.screening.copies import linked
from openset.screening.faults import LEAST_JUDGED, label_scores, outlier_scores
from openset.screening.near_copies import near_copy_groups
from openset.workflows.fit import encoder_for

Issue = Literal["outlier", "label", "duplicate", "unreadable"]
COLUMNS: dict[str, type] = {"path": str, "label": str, "issue": str, "score": float, "related": str}


@dataclass(frozen=True)
class Finding:
    """One fault of one sample. The score runs from 0.5 for a doubtful one to 1 for a sure one."""

    path: str
    label: str | None
    issue: Issue
    score: float
    related: str  # the copy to keep, the likelier class, the nearest sample, or the cause


@dataclass(frozen=True)
class Audit:
    findings: list[Finding]  # by issue, the surest first
    samples: Samples  # the readable ones
    modality: Modality


def audit(samples: Samples, config: Config, executor: Executor) -> Audit:
    names = samples.label_names if samples.classes else []
    labels = dict(zip(samples.ids, map(str, names), strict=False))
    encoder, config = encoder_for(samples, config)
    samples = encode(samples, encoder, executor, thumbnails=True)
    found = [(path, "unreadable", 1.0, why) for path, why in samples.left_out.unreadable.items()]
    modality = encoder.modality
    if len(samples):
        modality = modality.fitted_to(samples, modality.settings.of(config.resolved))
        scored = samples.with_embeddings(config.normalized(modality, samples.embeddings))
        scored = replace(scored, groups=_copy_groups(samples, modality))
        found = [*_misfits(scored, config.seed), *_duplicates(scored), *found]
    findings = [Finding(path, labels.get(path), *rest) for path, *rest in found]  # type: ignore[arg-type]
    return Audit(findings, samples, modality)


def _copy_groups(samples: Samples, modality: Modality) -> Ints:
    """Number the sets of copies and near-copies, whatever their classes."""
    rows = np.array([hash((row + 0).tobytes()) for row in samples.embeddings])
    _, firsts, exact = np.unique(
        linked(first_alike(samples.digests), first_alike(rows)), True, True
    )
    return near_copy_groups(samples[firsts], modality)[exact]


def _duplicates(samples: Samples) -> list[tuple[str, str, float, str]]:
    """Name all of each set but the one to keep: the largest file, and then the shortest name."""
    rows = np.flatnonzero(np.bincount(samples.groups)[samples.groups] > 1).tolist()
    ids, keepers, found = samples.ids, dict[int, int](), []
    for row in sorted(rows, key=lambda row: (-_bytes(ids[row]), len(ids[row]), row)):
        if (kept := keepers.setdefault(samples.groups[row], row)) != row:
            first, second = unit_length(samples.embeddings[[row, kept]])
            found.append(
                (ids[row], "duplicate", max(0.5, min(1, float(first @ second))), ids[kept])
            )
    return sorted(found, key=lambda each: -each[2])


def _misfits(samples: Samples, seed: int) -> Iterator[tuple[str, str, float, str]]:
    if len(np.unique(samples.groups)) < LEAST_JUDGED:
        warn(f"outliers and wrong labels show only among {LEAST_JUDGED} different samples or more")
        return
    rng, ids = np.random.default_rng(seed), samples.ids
    with progress.task("Comparing the samples"):
        far, nearest = outlier_scores(samples, rng)
        wrong, likelier = (
            label_scores(samples, rng) if len(samples.classes) > 1 else (0 * far, nearest)
        )
    for row in np.argsort(-far)[: (far > 1).sum()].tolist():
        yield ids[row], "outlier", _sureness(far[row] ** 8), ids[nearest[row]]
    wrong[far > 1] = 0  # it belongs to no class
    for row in np.argsort(-wrong)[: (wrong > 1).sum()].tolist():
        yield ids[row], "label", _sureness(wrong[row] ** 2), str(samples.classes[likelier[row]])


def _sureness(odds: float) -> float:
    return float(1 - 1 / (1 + odds))


def _bytes(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0  # noqa: PTH113, PTH202 - never raise
