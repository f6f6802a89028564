"""Checking that an exported graph answers as ``predict`` does, before it is saved."""

import io
from collections.abc import Sequence

import numpy as np
import onnxruntime
from PIL import Image

from openset.base import progress
from openset.base.arrays import Array, Floats, Pixels
from openset.base.errors import OpensetError, cause_of
from openset.executors.executor import LocalExecutor
from openset.modalities.image.intensity import Intensity
from openset.modalities.image.reading import read_image
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.samples.files import NamedContent
from openset.workflows.predict import predict

# The outputs of every export with their types, in order, and the name of the optional last one.
OUTPUTS: dict[str, type] = {"class_index": np.int64, "novelty": np.float32, "p_value": np.float32}
MAP_OUTPUT = "anomaly_map"
# The most of the model's own examples that an export is tried on.
_EXAMPLES = 12
# The widths and heights of the made-up pictures, which test the resizing.
_SIZES = ((640, 480), (301, 533), (37, 50))
# A novelty score may be off by this share of itself, or of the calibration scores' standard
# deviation if that is larger.
_TOLERANCE = 1e-3
# An export gives its p-values in single precision, so they may be off by this much more.
_P_VALUE_ROUNDING = 1e-6
# The level at which ONNX Runtime logs only fatal errors.
_LOG_ONLY_FATAL = 4


def make_trial_samples(model: Model) -> Sequence[Array]:
    """Make the samples that an export is tried on: some familiar ones, and some strange ones.

    Parameters
    ----------
    model : Model
        A model of pictures or of a table.

    Returns
    -------
    sequence of ndarray
        Rows of shape (n_features,) for a table, or else RGB pictures of shape (height, width, 3).
    """
    return _trial_rows(model) if model.schema else _trial_pictures(model)


def _trial_rows(model: Model) -> list[Floats]:
    """Take some of the examples, and add strange rows whose cells come from different examples."""
    examples = model.examples.embeddings.astype(np.float64)
    rng = np.random.default_rng(0)
    row_of_each_cell = rng.integers(0, len(examples), (_EXAMPLES, model.width))
    mixed = np.take_along_axis(examples, row_of_each_cell, axis=0)
    return [*examples[:: len(examples) // _EXAMPLES + 1], *mixed]


def _trial_pictures(model: Model) -> list[Pixels]:
    """Take some of the model's thumbnails, if it keeps any, and add blotches of several sizes."""
    thumbnails = model.examples.thumbnails
    images = [
        read_image(NamedContent.of("thumbnail", io.BytesIO(thumbnail)), Intensity())
        for thumbnail in thumbnails[:: len(thumbnails) // _EXAMPLES + 1]
    ]
    blotches = np.random.default_rng(0).integers(0, 256, (len(_SIZES), 9, 9, 3), np.uint8)
    for blotch, size in zip(blotches, _SIZES, strict=True):
        images.append(Image.fromarray(blotch).resize(size))
    return [np.asarray(image.convert("RGB")) for image in images]


def check_export(graph: bytes, model: Model, false_alarm: float, samples: Sequence[Array]) -> None:
    """Run an exported graph, and compare its answers with those of ``predict``.

    Parameters
    ----------
    graph : bytes
        The serialised ONNX model.
    model : Model
        The model that it was made from.
    false_alarm : float
        The false-alarm rate whose thresholds the graph holds.
    samples : sequence of ndarray
        The rows or pictures to try, from ``make_trial_samples``.

    Raises
    ------
    OpensetError
        If the graph does not run, or its answer for any sample differs by more than rounding.
    """
    answers = _run_graph(graph, model, samples)
    # Pictures are not given as arrays, or a model would choose its colour bands from them.
    sources = np.array(samples) if model.schema else [Image.fromarray(pixels) for pixels in samples]
    predictions = predict(model, sources, LocalExecutor(), false_alarm)
    for prediction, outputs in zip(predictions, answers, strict=True):
        _check_agreement(outputs, prediction, model, false_alarm)


def _run_graph(graph: bytes, model: Model, samples: Sequence[Array]) -> list[Sequence[Array]]:
    """Run the graph on one sample at a time, and return the outputs for each."""
    port = model.modality.port(model.width)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL
    options.intra_op_num_threads = 1
    try:
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        tracked = progress.track(samples, "Checking")
        return [session.run(None, {port.name: sample[None]}) for sample in tracked]
    except Exception as error:  # ONNX Runtime has no common error type
        raise OpensetError(f"the export does not run: {cause_of(error)}; none was saved") from error


def _check_agreement(
    outputs: Sequence[Array], prediction: Prediction, model: Model, false_alarm: float
) -> None:
    """Refuse outputs that differ from a prediction by more than a rounded novelty explains."""
    verdict = prediction.verdict
    assert verdict.novelty is not None
    class_index, novelty, p_value = (output.item() for output in outputs[: len(OUTPUTS)])
    label = model.unknown_label if class_index < 0 else model.classes[class_index]

    slack = _TOLERANCE * max(abs(verdict.novelty), float(model.calibration.scores.std()))
    # The p-value and the label may be those of any novelty between these two.
    novelty_limits = verdict.novelty + np.array([slack, -slack])
    closest = model.class_numbers([verdict.closest_class] * 2)
    lowest_p_value, highest_p_value = model.calibration.p_values(novelty_limits, closest)
    threshold = model.threshold(false_alarm, verdict.closest_class)
    allowed_labels = {
        model.unknown_label if is_above else verdict.closest_class
        for is_above in novelty_limits > threshold
    }

    agrees = (
        abs(novelty - verdict.novelty) <= slack
        and lowest_p_value - _P_VALUE_ROUNDING <= p_value <= highest_p_value + _P_VALUE_ROUNDING
        and label in allowed_labels
    )
    # Maps are compared by the median. Where two stored patches are equally near, either may be
    # taken, and each scales the score by its own spacing.
    for maps in outputs[len(OUTPUTS) :]:
        agrees &= np.median(np.abs(maps[0] - prediction.anomaly_map)) <= slack
    if not agrees:
        raise OpensetError(
            f"the export disagrees with predict: {label} with novelty {novelty:.5g}, against "
            f"{verdict.label} with {verdict.novelty:.5g}; none was saved, so please report it"
        )
