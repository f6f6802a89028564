"""Measuring how well a model does on labelled samples.

Samples whose label is none of the model's classes count as unknown.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.errors import OpensetError
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.model.verdict import UNKNOWN_NUMBER, Verdict
from openset.samples.table import Samples
from openset.screening.duplicates import is_copy_of_known
from openset.workflows.batch import Judging
from openset.workflows.known_folders import number_known_folders, true_folder_numbers
from openset.workflows.metrics import Roc, f1_by_label, intra_inter_ratio, oscr
from openset.workflows.pixel_figures import GroundTruth
from openset.workflows.predict import predict

# The title under which each figure of an ``Evaluation`` is shown, by the name of its field.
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
    """How a model did on the readable samples of one label, which is usually a folder's name.

    Attributes
    ----------
    known : bool
        Whether the label is one of the model's classes.
    samples : int
        The number of samples with that label.
    flagged : int
        How many were called unknown. These are false alarms in a known folder, and catches in any
        other.
    accuracy : float or None
        The share whose closest class is the right one, or None if the folder is not known.
    """

    known: bool
    samples: int
    flagged: int
    accuracy: float | None


@dataclass
class Evaluation:
    """The figures of ``openset evaluate``. Unknown samples count as the positives.

    A figure is None if the data lacks the known or the unknown samples that it needs.

    Attributes
    ----------
    false_alarm : float
        The false-alarm rate at which the verdicts were made.
    known_samples : int
        The number of readable samples of the model's classes.
    unknown_samples : int
        The number of readable samples of any other label.
    copies_of_training : int
        How many samples are training samples, perhaps resized or saved again.
    auroc : float or None
        The chance that an unknown sample scores as stranger than a known one.
    auroc_to_10_fpr : float or None
        The area under the ROC curve up to 10% false positives, which is at most 0.1.
    fpr_at_95_recall : float or None
        The share of known samples flagged by the threshold that catches 95% of the unknown ones.
    equal_error_rate : float or None
        The share of false alarms at the threshold where it equals the share of misses.
    oscr : float or None
        The open-set classification rate: like AUROC, but a known sample must also be named rightly.
    closed_set_accuracy : float or None
        The share of known samples whose closest class is the right one.
    f1_known : float or None
        The mean F1 score of the known classes.
    f1_unknown : float or None
        The F1 score of the answer "unknown".
    f1_overall : float or None
        The mean F1 score of the known classes and of "unknown".
    iir : float or None
        The intra-inter ratio of the known samples' embeddings. Lower means tighter classes.
    false_alarm_rate : float or None
        The share of known samples that were called unknown.
    unknown_recall : float or None
        The share of unknown samples that were caught.
    by_class : dict of str to FolderResult
        The counts for each label of the samples.
    unreadable : dict of str to str
        Why each unreadable sample could not be read, by its path.
    pixel_auroc : float or None
        The AUROC of the anomaly maps, pixel by pixel. It needs masks of the true defects.
    aupro : float or None
        The area under the per-region overlap curve, in which small defects count as much as large
        ones. It needs masks too.
    """

    false_alarm: float
    known_samples: int
    unknown_samples: int
    copies_of_training: int = 0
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
    pixel_auroc: float | None = None
    aupro: float | None = None


class Evaluated(NamedTuple):
    """The figures of an evaluation, with the model that they describe.

    Attributes
    ----------
    evaluation : Evaluation
        The measured figures.
    model : Model
        The model with the calibration that was used, which may have been adapted to the samples.
    """

    evaluation: Evaluation
    model: Model


def evaluate(
    judging: Judging,
    samples: Samples,
    executor: Executor,
    watching: Callable[[Iterator[Prediction]], Iterator[Prediction]] = iter,
    masks: Path | None = None,
) -> Evaluated:
    """Judge labelled samples, and measure the verdicts against their labels.

    Parameters
    ----------
    judging : Judging
        The model, and how its scores become verdicts.
    samples : Samples
        The test samples. Those whose label is none of the model's classes count as unknown.
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.
    watching : callable, optional
        A function through which the stream of predictions passes, such as ``Gatherer.watching`` for
        a report.
    masks : Path, optional
        The folder with masks of the true defects, for the figures on pixels.

    Returns
    -------
    Evaluated
        The figures, and the model with the calibration that was used.

    Raises
    ------
    OpensetError
        If no sample can be read, or masks are given and are incomplete or the model makes no maps.

    Examples
    --------
    >>> from openset.executors.executor import LocalExecutor
    >>> from openset.model.config import Config
    >>> from openset.workflows.fit import fit
    >>> rows = np.random.default_rng(0).normal(size=(60, 2))
    >>> rows[50:] += 50
    >>> model = fit(Samples.of(rows[:40], ["bolt"] * 40), Config(), LocalExecutor())
    >>> test = Samples.of(rows[40:], ["bolt"] * 10 + ["nail"] * 10)
    >>> evaluate(Judging(model, 0.05), test, LocalExecutor()).evaluation.unknown_recall
    1.0
    """
    true_defects = None
    if masks:
        judging.model.check_has_maps()
        faulty = true_folder_numbers(judging.model, samples) == UNKNOWN_NUMBER
        true_defects = GroundTruth(masks, samples, faulty)
    scored = predict(judging.model, samples.inputs, executor, judging.false_alarm, digests=True)
    judged = judging.of(scored)
    predictions = judged.predictions
    if true_defects:
        predictions = true_defects.watching(predictions)
    predictions = _mark_copies(judged.model, samples, watching(predictions))
    result = measure(judged.model, samples, predictions, judged.false_alarm)
    if true_defects:
        pixel_figures = true_defects.figures()
        result.pixel_auroc = pixel_figures.auroc
        result.aupro = pixel_figures.aupro
    return Evaluated(result, judged.model)


def _mark_copies(
    model: Model, samples: Samples, predictions: Iterable[Prediction]
) -> Iterator[Prediction]:
    """Also mark as copies the training pictures that were resized or saved again."""
    examples = model.examples
    neighbours = model.neighbours
    for prediction, source in zip(predictions, samples.inputs, strict=True):
        if prediction.embedding is None or prediction.is_copy:
            yield prediction
            continue
        is_copy = is_copy_of_known(
            source, prediction.embedding, examples, neighbours, model.modality
        )
        yield replace(prediction, is_copy=is_copy)


def threshold_free_figures(result: Evaluation) -> dict[str, float | None]:
    """Pick the main figures that do not depend on the threshold.

    Parameters
    ----------
    result : Evaluation
        All the measured figures.

    Returns
    -------
    dict of str to float or None
        The AUROC, the equal error rate and the closed-set accuracy, by their titles.
    """
    names = "auroc", "equal_error_rate", "closed_set_accuracy"
    return {FIGURES[name]: getattr(result, name) for name in names}


def measure(
    model: Model, samples: Samples, predictions: Iterable[Prediction], false_alarm: float
) -> Evaluation:
    """Work out the figures from predictions that have been made already.

    Parameters
    ----------
    model : Model
        The model that made the predictions.
    samples : Samples
        The test samples. Those whose label is none of the model's classes count as unknown.
    predictions : iterable of Prediction
        One for each sample, in order.
    false_alarm : float
        The false-alarm rate at which they were made, to be stated in the result.

    Returns
    -------
    Evaluation
        All the figures but those on pixels.

    Raises
    ------
    OpensetError
        If none of the samples could be read.
    """
    folder_of_class = dict(zip(model.classes, number_known_folders(model).by_class, strict=True))
    truth = true_folder_numbers(model, samples)
    readable_rows = []
    verdicts: list[Verdict] = []
    known_embeddings = []
    unreadable = {}
    copies = 0
    for row, prediction in enumerate(predictions):
        if prediction.embedding is None:
            unreadable[samples.ids[row]] = str(prediction.verdict.error)
            continue
        readable_rows.append(row)
        verdicts.append(prediction.verdict)
        if prediction.is_copy:
            copies += 1
        if truth[row] != UNKNOWN_NUMBER:
            known_embeddings.append(prediction.embedding)
    if not readable_rows:
        path, error = next(iter(unreadable.items()))
        raise OpensetError(f"none of the {model.modality.noun}s can be read; {path}: {error}")

    truth = truth[readable_rows]
    labels = samples.labels[readable_rows]
    closest_names = (verdict.closest_class for verdict in verdicts)
    closest = np.array([folder_of_class[name] for name in closest_names if name is not None])
    flagged = np.array([verdict.is_unknown for verdict in verdicts])
    known = truth != UNKNOWN_NUMBER
    correct = closest == truth

    result = Evaluation(
        false_alarm=false_alarm,
        known_samples=int(known.sum()),
        unknown_samples=int((~known).sum()),
        copies_of_training=copies,
        unreadable=unreadable,
    )
    for label in np.unique(labels):
        in_folder = labels == label
        is_known = bool(known[in_folder][0])
        result.by_class[str(samples.classes[label])] = FolderResult(
            known=is_known,
            samples=int(in_folder.sum()),
            flagged=int(flagged[in_folder].sum()),
            accuracy=float(correct[in_folder].mean()) if is_known else None,
        )
    if known.any():
        result.closed_set_accuracy = float(correct[known].mean())
        result.false_alarm_rate = float(flagged[known].mean())
        result.iir = intra_inter_ratio(np.stack(known_embeddings), truth[known])
    if not known.all():
        result.unknown_recall = float(flagged[~known].mean())
    if known.any() and not known.all():
        _add_ranking(result, np.array([verdict.novelty for verdict in verdicts]), truth, closest)
    _add_f1(result, truth, np.where(flagged, UNKNOWN_NUMBER, closest))
    return result


def _add_ranking(result: Evaluation, novelty: Floats, truth: Ints, closest: Ints) -> None:
    """Fill in the figures that depend only on how the novelty scores rank the samples."""
    known = truth != UNKNOWN_NUMBER
    roc = Roc(novelty[known], novelty[~known])
    result.auroc = roc.area()
    result.auroc_to_10_fpr = roc.area(0.1)
    result.fpr_at_95_recall = roc.false_positives_at(0.95)
    result.equal_error_rate = roc.equal_error_rate()
    result.oscr = oscr(novelty[known], (closest == truth)[known], novelty[~known])


def _add_f1(result: Evaluation, truth: Ints, predicted: Ints) -> None:
    """Fill in the F1 scores. In both arrays, ``UNKNOWN_NUMBER`` stands for unknown."""
    scores = f1_by_label(truth, predicted)
    result.f1_overall = fmean(scores.values())
    result.f1_unknown = scores.pop(UNKNOWN_NUMBER, None)
    result.f1_known = fmean(scores.values()) if scores else None
