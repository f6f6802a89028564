"""Measuring a model on labelled folders."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.errors import OpensetError
from openset.executors.executor import Executor
from openset.model.model import Model, Prediction
from openset.model.verdict import UNKNOWN_NUMBER, Verdict
from openset.samples.table import Samples, name_key
from openset.screening.duplicates import is_copy_of_one
from openset.workflows.batch import Judging
from openset.workflows.metrics import Roc, f1_by_label, intra_inter_ratio, oscr
from openset.workflows.pixel_figures import GroundTruth
from openset.workflows.predict import predict

FIGURES = {
    "unknown_recall": "Unknowns caught",
    "false_alarm_rate": "False alarms",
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
}
PIXEL_FIGURES = {"pixel_auroc": "Pixel AUROC", "aupro": "AUPRO"}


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
    copies_of_training: int = 0  # the very same as a training sample, or resized or saved again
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
    pixel_auroc: float | None = None  # these two need masks
    aupro: float | None = None


def evaluate(
    judging: Judging,
    samples: Samples,
    executor: Executor,
    watching: Callable[[Iterator[Prediction]], Iterator[Prediction]] = iter,
    masks: Path | None = None,
) -> tuple[Evaluation, Model]:
    """Predict and measure, and also give the model with the calibration that was used.

    The predictions pass through ``watching``, as for a report. ``masks`` holds the true defects.
    """
    truth = None
    if masks:
        judging.model.check_has_maps()
        truth = GroundTruth(masks, samples, truth_of(judging.model, samples) == UNKNOWN_NUMBER)
    alone = predict(judging.model, samples.inputs, executor, judging.false_alarm, digests=True)
    model, false_alarm, predictions = judging.of(alone)
    predictions = watching(truth.watching(predictions) if truth else predictions)
    result = measure(model, samples, _marking_copies(model, samples, predictions), false_alarm)
    if truth:
        result.pixel_auroc, result.aupro = truth.figures()
    return result, model


def _marking_copies(
    model: Model, samples: Samples, predictions: Iterable[Prediction]
) -> Iterator[Prediction]:
    """Mark the pictures that were resized or saved again as copies too."""
    known = model.examples, model.neighbours, model.modality
    for each, source in zip(predictions, samples.inputs, strict=True):
        if each.embedding is None or each.is_copy:
            yield each
        else:
            yield replace(each, is_copy=is_copy_of_one(source, each.embedding, *known))


def at_any_threshold(result: Evaluation) -> dict[str, float | None]:
    """Give the main figures that no threshold changes, by their words."""
    names = "auroc", "equal_error_rate", "closed_set_accuracy"
    return {FIGURES[name]: getattr(result, name) for name in names}


def measure(
    model: Model, samples: Samples, predictions: Iterable[Prediction], false_alarm: float
) -> Evaluation:
    """Compare one prediction a row with its label. Labels that are no class count as unknown."""
    answers = dict(zip(model.classes, answering_folders(model)[1], strict=True))
    truth, read, unreadable, copies = truth_of(model, samples), [], {}, 0
    found: list[Verdict] = []
    known_embeddings = []
    for row, each in enumerate(predictions):
        if each.embedding is None:
            unreadable[samples.ids[row]] = str(each.verdict.error)
            continue
        read.append(row)
        found.append(each.verdict)
        copies += each.is_copy
        if truth[row] != UNKNOWN_NUMBER:
            known_embeddings.append(each.embedding)
    if not read:
        path, error = next(iter(unreadable.items()))
        raise OpensetError(f"none of the {model.modality.noun}s can be read; {path}: {error}")

    truth, labels = truth[read], samples.labels[read]
    closest = np.array([answers[v.closest_class] for v in found if v.closest_class is not None])
    flagged = np.array([verdict.is_unknown for verdict in found])
    known, correct = truth != UNKNOWN_NUMBER, closest == truth
    result = Evaluation(false_alarm, int(known.sum()), int((~known).sum()), copies)
    result.unreadable = unreadable
    for label in np.unique(labels):
        inside = labels == label
        is_known = bool(known[inside][0])
        accuracy = float(correct[inside].mean()) if is_known else None
        result.by_class[str(samples.classes[label])] = FolderResult(
            is_known, int(inside.sum()), int(flagged[inside].sum()), accuracy
        )
    if known.any():
        result.closed_set_accuracy = float(correct[known].mean())
        result.false_alarm_rate = float(flagged[known].mean())
        result.iir = intra_inter_ratio(np.stack(known_embeddings), truth[known])
    if not known.all():
        result.unknown_recall = float(flagged[~known].mean())
    if known.any() and not known.all():
        _add_ranking(result, np.array([verdict.novelty for verdict in found]), truth, closest)
    _add_f1(result, truth, np.where(flagged, UNKNOWN_NUMBER, closest))
    return result


def truth_of(model: Model, samples: Samples) -> Ints:
    numbers = answering_folders(model)[0]
    of_classes = np.array([numbers.get(name_key(name), UNKNOWN_NUMBER) for name in samples.classes])
    return of_classes[samples.labels]


def answering_folders(model: Model) -> tuple[dict[str, int], list[int]]:
    """Number the known folder names, and give the number that each class answers with.

    A cluster answers with the folder that most of its training samples came from.
    """
    origins = model.origins or [{str(name): 1} for name in model.classes]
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
