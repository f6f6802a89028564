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
from openset.methods.plan import make_plan
from openset.modalities.modality import Modality
from openset.model.config import Config
from openset.samples.table import Samples
from openset.scorers.geometry import unit_length
from openset.screening.copies import components, copy_sets
from openset.screening.misfits import can_judge, find_misfits
from openset.screening.near_copies import near_copy_pairs
from openset.screening.outliers import LEAST_JUDGED
from openset.workflows.fit_steps import as_scored, untrained_encoder, with_column_scales

Issue = Literal["outlier", "label", "duplicate", "unreadable"]
COLUMNS: dict[str, type] = {"path": str, "label": str, "issue": str, "score": float, "related": str}

# A misfit's score is raised to this power, so that the two kinds spread alike from 0.5 to 1.
_STEEPNESS = {"outlier": 8, "label": 2}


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
    """Find the outliers, wrong labels, duplicates and unreadable files among the samples."""
    names = samples.label_names if samples.classes else []
    labels = dict(zip(samples.ids, map(str, names), strict=False))
    plan = make_plan(config, len(samples.classes))
    encoder = untrained_encoder(samples, plan)
    samples = encode(samples, encoder, executor, thumbnails=True)
    unreadable = samples.left_out.unreadable.items()
    found = [Finding(path, None, "unreadable", 1.0, why) for path, why in unreadable]
    if len(samples):
        encoder = with_column_scales(encoder, samples, plan)
        with progress.task("Comparing the samples"):
            groups = _copy_groups(samples, encoder.modality, config.seed)
            scored = replace(as_scored(samples, encoder, plan.config), groups=groups)
            found = [*_misfits(scored), *_duplicates(scored, encoder.modality), *found]
    findings = [replace(each, label=labels.get(each.path)) for each in found]
    return Audit(findings, samples, encoder.modality)


def _copy_groups(samples: Samples, modality: Modality, seed: int) -> Ints:
    """Number the sets of copies and near-copies, whatever their classes."""
    _, firsts, exact = np.unique(copy_sets(samples), return_index=True, return_inverse=True)
    pairs = near_copy_pairs(samples[firsts], modality, np.random.default_rng(seed))
    return components(len(firsts), pairs)[exact]


def _duplicates(samples: Samples, modality: Modality) -> list[Finding]:
    """Name all of each set but the one to keep: the largest file, and then the shortest name.

    A file that holds more than is looked at is a duplicate only of one with the very same content.
    """
    rows = np.flatnonzero(np.bincount(samples.groups)[samples.groups] > 1).tolist()
    ids = samples.ids
    keepers: dict[tuple[int, int | None], int] = {}
    found = []
    for row in sorted(rows, key=lambda row: (-_bytes(ids[row]), len(ids[row]), row)):
        is_whole = not samples.sources or modality.reads_whole(samples.sources[row])
        content = None if is_whole else samples.digests[row]
        if (kept := keepers.setdefault((samples.groups[row], content), row)) != row:
            first, second = unit_length(samples.embeddings[[row, kept]])
            similarity = float(np.clip(first @ second, 0.5, 1))
            found.append(Finding(ids[row], None, "duplicate", similarity, ids[kept]))
    return sorted(found, key=lambda each: -each.score)


def _misfits(samples: Samples) -> Iterator[Finding]:
    if not can_judge(samples):
        warn(f"outliers and wrong labels show only among {LEAST_JUDGED} different samples or more")
    for each in find_misfits(samples):
        names = samples.ids if each.issue == "outlier" else samples.classes
        odds = each.score ** _STEEPNESS[each.issue]
        sureness = 1 - 1 / (1 + odds)
        yield Finding(samples.ids[each.row], None, each.issue, sureness, str(names[each.related]))


def _bytes(path: str) -> int:
    return os.path.getsize(path) if os.path.isfile(path) else 0  # noqa: PTH113, PTH202 - never raise
