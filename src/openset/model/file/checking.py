"""A loaded model is checked before it is used, so that a damaged file is refused at once."""

import numpy as np

from openset.base.arrays import Array
from openset.model.model import Model
from openset.samples.outputs import CHANGED, CHANGED_PATCHES, LOGITS, PATCHES, VIEWS
from openset.samples.table import INTEGER_COLUMNS
from openset.scorers.scorer import Scores

_TRIAL_EXAMPLES = 7  # so many examples are scored on loading, to see that the scorer works


def check_parts_agree(model: Model) -> None:
    """Refuse a loaded model whose arrays have shapes or values that no fit would give.

    Parameters
    ----------
    model : Model
        A model that has just been put together from its file.

    Raises
    ------
    ValueError
        If its parts do not agree with each other. ``load_model`` reports that as damage.
    """
    # Each helper lists conditions that must all be true. On a damaged file a helper may itself
    # raise, which ``load_model`` reports as damage too.
    checks = [
        *_scorer_checks(model),
        *_class_checks(model),
        *_example_checks(model),
        *_calibration_checks(model),
        *_outlook_checks(model),
        *_classifier_checks(model),
    ]
    if not all(checks):
        raise ValueError("its parts do not agree")


def _scorer_checks(model: Model) -> list[object]:
    scores = _score_a_few_examples(model)
    return [
        scores.novelty.shape == (_TRIAL_EXAMPLES,),
        scores.probabilities.shape == (_TRIAL_EXAMPLES, len(model.classes)),
    ]


def _class_checks(model: Model) -> list[object]:
    names = model.classes
    numbers = set(range(len(names)))
    return [
        len(set(names)) == len(names),
        len({isinstance(name, str) for name in names}) == 1,  # all are strings, or none is
        model.origins is None or (len(model.origins) == len(names) and all(model.origins)),
        set(model.known.labels.tolist()) == set(model.examples.labels.tolist()) == numbers,
        (model.unknown.labels == -1).all(),
    ]


def _example_checks(model: Model) -> list[object]:
    examples = model.samples
    row_count = len(examples.ids)
    return [
        examples.embeddings.shape == (row_count, model.width),
        examples.embeddings.dtype in (np.float32, np.float64),
        np.isfinite(model.modality.rescaled(examples.embeddings)).all(),
        model.schema is None or len(model.schema.used) == model.width,
        all(len(output) == row_count for output in examples.outputs.values()),
        not model.is_augmented or examples.outputs[VIEWS].array.shape[2:] == (model.width,),
        examples.reference is None or examples.reference.shape[1:] == (model.width,),
        len(examples.thumbnails) in (0, row_count),
        len(examples.fault_names) in (0, row_count),
        (CHANGED in examples.outputs) == (CHANGED_PATCHES in examples.outputs),
        examples.counts.min() > 0 and examples.groups.min() >= 0,
        *(_is_column(getattr(examples, name), row_count, "i") for name in INTEGER_COLUMNS),
    ]


def _calibration_checks(model: Model) -> list[object]:
    calibration = model.calibration
    labels = calibration.labels
    closest = labels if calibration.closest is None else calibration.closest
    score_count = len(calibration.scores)
    class_count = len(model.classes)
    return [
        calibration.least_rank <= score_count,
        *(0 <= column.min() <= column.max() < class_count for column in (labels, closest)),
        _is_column(calibration.scores, score_count, "f"),
        calibration.rivalries is None or _is_column(calibration.rivalries, score_count, "f"),
        *(_is_column(column, score_count, "i") for column in (labels, calibration.groups, closest)),
    ]


def _outlook_checks(model: Model) -> list[object]:
    rehearsal = model.outlook.rehearsal
    answers = model.outlook.answers
    backdrops = model.outlook.own_backdrops
    return [
        rehearsal.known.ndim == rehearsal.hidden.ndim == 1,
        answers.shape[1:] == (2,) and answers.dtype.kind == "i",
        _is_column(backdrops, len(backdrops), "i"),
        *(
            0 <= labels.min(initial=0) <= labels.max(initial=0) < len(model.classes)
            for labels in (answers, backdrops)
        ),
    ]


def _classifier_checks(model: Model) -> list[object]:
    has_logits = LOGITS in model.samples.outputs
    if not model.classifier:
        return [not has_logits]
    spec = model.classifier.spec
    return [
        has_logits,
        set(spec.classes) == set(model.classes),
        max(spec.columns, default=0) < model.width,
    ]


def _score_a_few_examples(model: Model) -> Scores:
    """Score a few of the examples. Their patches are left out, since they would take long."""
    evenly_spaced = np.arange(_TRIAL_EXAMPLES) * len(model.samples.ids) // _TRIAL_EXAMPLES
    trials = model.samples[evenly_spaced]
    trials = trials.with_embeddings(model.modality.rescaled(trials.embeddings))
    if PATCHES in model.encoder.outputs:
        return model.scorer.score(trials.embeddings)
    return model.scorer.score_outputs(trials.outputs)


def _is_column(array: Array, length: int, kind: str) -> bool:
    """Tell whether an array is a vector of this length, of integers ("i") or of floats ("f")."""
    return array.shape == (length,) and array.dtype.kind == kind
