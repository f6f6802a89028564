"""An export is written only once it answers as ``predict`` does."""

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
from openset.samples.files import Held
from openset.workflows.predict import predict

OUTPUTS: dict[str, type] = {"class_index": np.int64, "novelty": np.float32, "p_value": np.float32}
MAP = "anomaly_map"
_EXAMPLES = 12
_SIZES = ((640, 480), (301, 533), (37, 50))
_TOLERANCE = 1e-3  # of the novelty, or of the calibration scores' spread if that is larger


def probes(model: Model) -> Sequence[Array]:
    """Make the samples that an export is tried on."""
    return _rows(model) if model.schema else _pictures(model)


def _rows(model: Model) -> list[Floats]:
    """Take some of the examples, and strange rows that have each cell from another example."""
    examples = model.examples.embeddings.astype(np.float64)
    rng = np.random.default_rng(0)
    mixed = np.take_along_axis(
        examples, rng.integers(0, len(examples), (_EXAMPLES, model.width)), 0
    )
    return [*examples[:: len(examples) // _EXAMPLES + 1], *mixed]


def _pictures(model: Model) -> list[Pixels]:
    """Make pictures like the training images, if the model keeps any, and blotches of any size."""
    some = model.examples.thumbnails[:: len(model.examples.thumbnails) // _EXAMPLES + 1]
    images = [read_image(Held.of("thumbnail", io.BytesIO(each)), Intensity()) for each in some]
    blotches = np.random.default_rng(0).integers(0, 256, (len(_SIZES), 9, 9, 3), np.uint8)
    images += map(Image.Image.resize, map(Image.fromarray, blotches), _SIZES)
    return [np.asarray(image.convert("RGB")) for image in images]


def check(graph: bytes, model: Model, false_alarm: float, samples: Sequence[Array]) -> None:
    port = model.modality.port(model.width)
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    try:
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        tracked = progress.track(samples, "Checking")
        answers = [session.run(None, {port.name: sample[None]}) for sample in tracked]
    except Exception as error:  # ONNX Runtime has no common error type
        raise OpensetError(f"the export does not run: {cause_of(error)}; none was saved") from error
    calibration, classes = model.calibration, model.classes
    # Pictures are not given as arrays, or a model would choose its bands from them.
    sources = np.array(samples) if model.schema else [*map(Image.fromarray, samples)]
    predictions = predict(model, sources, LocalExecutor(), false_alarm)
    for prediction, answer in zip(predictions, answers, strict=True):
        verdict, (index, novelty, p_value) = prediction.verdict, (a.item() for a in answer[:3])
        assert verdict.novelty is not None
        slack = _TOLERANCE * max(abs(verdict.novelty), float(calibration.scores.std()))
        ends = verdict.novelty + np.array([slack, -slack])
        low, high = calibration.p_values(ends, model.class_numbers([verdict.closest_class] * 2))
        label = model.unknown_label if index < 0 else classes[index]
        either = {
            model.unknown_label if above else verdict.closest_class
            for above in ends > model.threshold(false_alarm, verdict.closest_class)
        }
        close = abs(novelty - verdict.novelty) <= slack and low - 1e-6 <= p_value <= high + 1e-6
        for maps in answer[3:]:  # of two rows as near, either may be taken, with its own spacing
            close &= np.median(np.abs(maps[0] - prediction.anomaly_map)) <= slack
        if not (close and label in either):
            raise OpensetError(
                f"the export disagrees with predict: {label} with novelty {novelty:.5g}, against "
                f"{verdict.label} with {verdict.novelty:.5g}; none was saved, so please report it"
            )
