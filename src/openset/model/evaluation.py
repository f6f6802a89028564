"""Measuring a model on labelled folders."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import fmean

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.errors import OpensetError
from openset.data.found import Found, name_key
from openset.encoding.encoder import Encoded
from openset.model.model import Judged, Model
from openset.model.verdict import UNKNOWN_NUMBER, Verdict
from openset.scoring.metrics import Roc, f1_by_label, intra_inter_ratio, oscr

FIGURES = {
    "auroc": "AUROC",
    "auroc_to_10_fpr": "AUROC to 10% false positives (at most 0.1)",
    "fpr_at_95_recall": "False positives at 95% recall of unknowns",
    "equal_error_rate": "Equal error rate",
    "oscr": "OSCR",
    "closed_set_accuracy": "Closed-set accuracy",
    "f1_known": "F1, known classes",
    "f1_unknown": "F1, unknown",
    "f1_overall": "F1, overall",
    "iir": "IIR (lower is tighter)",
    "false_alarm_rate": "False alarms",
    "unknown_recall": "Unknowns caught",
}


@dataclass
class FolderResult:
    known: bool
    samples: int
    flagged: int  # as unknown: false alarms in a known folder, catches in any other
    accuracy: float | None


@dataclass
class Evaluation:
    """A figure is None where the data lacks the known or unknown samples that it needs."""

    false_alarm: float
    known_samples: int
    unknown_samples: int
    copies_of_training: int = 0  # samples that the encoder cannot tell from a training sample
    auroc: float | None = None
    auroc_to_10_fpr: float | None = None
    fpr_at_95_recall: float | None = None
    equal_error_rate: float | None = None
    oscr: float | None = None
    closed_set_accuracy: float | None = None
    f1_known: float | None = None
    f1_unknown: float | None = None
    f1_overall: float | None = None
    iir: float | None = None
    false_alarm_rate: float | None = None
    unknown_recall: float | None = None
    by_class: dict[str, FolderResult] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)


def evaluate_encoded(
    model: Model,
    data: Found,
    encoded: Iterable[Encoded],
    false_alarm: float | None = None,
    onlooker: Callable[[Judged], None] | None = None,
) -> Evaluation:
    """Folders that are not known classes count as unknown."""
    folder_ids, answer_ids = answering_folders(model)
    answers = dict(zip(model.description.classes, answer_ids, strict=True))
    verdicts: list[Verdict] = []
    folders, known_features, unreadable = [], [], {}
    rows = model.judge(encoded, data.paths, false_alarm)
    copies = 0
    for row, path, folder in zip(rows, data.paths, data.labels, strict=True):
        verdict, features, copy, _ = row
        if onlooker:
            onlooker(row)
        if features is None:
            unreadable[str(path)] = str(verdict.error)
            continue
        verdicts.append(verdict)
        folders.append(folder)
        copies += copy
        if name_key(folder) in folder_ids:
            known_features.append(features)
    if not verdicts:
        path, error = next(iter(unreadable.items()))
        raise OpensetError(f"none of the {model.noun}s can be read; {path}: {error}")

    truth = truth_of(model, folders)
    closest = np.array([answers[v.closest_class] for v in verdicts if v.closest_class is not None])
    flagged = np.array([verdict.is_unknown for verdict in verdicts])
    known, correct = truth != UNKNOWN_NUMBER, closest == truth
    result = Evaluation(model.rate(false_alarm), int(known.sum()), int((~known).sum()), copies)
    result.unreadable = unreadable
    names = np.array(folders, dtype=object)
    for folder in sorted(set(folders)):
        inside = names == folder
        is_known = bool(known[inside][0])
        accuracy = float(correct[inside].mean()) if is_known else None
        result.by_class[folder] = FolderResult(
            is_known, int(inside.sum()), int(flagged[inside].sum()), accuracy
        )
    if known.any():
        result.closed_set_accuracy = float(correct[known].mean())
        result.false_alarm_rate = float(flagged[known].mean())
        result.iir = intra_inter_ratio(np.stack(known_features), truth[known])
    if not known.all():
        result.unknown_recall = float(flagged[~known].mean())
    if known.any() and not known.all():
        _add_ranking(result, np.array([verdict.novelty for verdict in verdicts]), truth, closest)
    _add_f1(result, truth, np.where(flagged, UNKNOWN_NUMBER, closest))
    return result


def truth_of(model: Model, folders: Iterable[str]) -> Ints:
    numbers = answering_folders(model)[0]
    return np.array([numbers.get(name_key(folder), UNKNOWN_NUMBER) for folder in folders])


def answering_folders(model: Model) -> tuple[dict[str, int], list[int]]:
    """A number for each known folder name, and the number that each class answers with.

    A cluster answers with the folder that most of its training samples came from.
    """
    origins = model.description.clusters or [{str(n): 1} for n in model.description.classes]
    names = sorted({name_key(folder) for origin in origins for folder in origin})
    ids = {name: number for number, name in enumerate(names)}
    return ids, [ids[name_key(Counter(origin).most_common(1)[0][0])] for origin in origins]


def _add_ranking(result: Evaluation, novelty: Floats, truth: Ints, closest: Ints) -> None:
    known = truth != UNKNOWN_NUMBER
    roc = Roc(novelty[known], novelty[~known])
    result.auroc = roc.area()
    result.auroc_to_10_fpr = roc.area(0.1)
    result.fpr_at_95_recall = roc.false_positives_at(0.95)
    result.equal_error_rate = roc.equal_error_rate()
    result.oscr = oscr(novelty[known], (closest == truth)[known], novelty[~known])


def _add_f1(result: Evaluation, truth: Ints, predicted: Ints) -> None:
    scores = f1_by_label(truth, predicted)
    result.f1_overall = fmean(scores.values())
    result.f1_unknown = scores.pop(UNKNOWN_NUMBER, None)
    result.f1_known = fmean(scores.values()) if scores else None
