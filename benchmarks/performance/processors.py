"""How far scores move when one processor fits a model and another uses it.

A set's pictures are encoded by ONNX Runtime and by PyTorch. PyTorch runs on a GPU if there is one.
On the CPU it rounds differently from ONNX Runtime, as another processor would. A model is fitted to
each runner's features, and judges the test pictures of both. The mean shift and the jitter of the
known pictures' scores are in standard deviations of the calibration scores.
"""

from typing import Annotated, NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score
from typer import Option

from benchmarks.helpers.command_line import OneSet, command
from benchmarks.helpers.features import fit_features, make_encoder
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.protocols import FALSE_ALARM
from openset.encoders.runners import OnnxRunner, TorchRunner
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.samples.folders import find_classes
from openset.workflows.predict import verdicts

BATCH = 16


class Features(NamedTuple):
    """What one runner gives for the training pictures, and for the test pictures."""

    train: np.ndarray
    test: np.ndarray


def read_pixels(modality, samples):
    return np.stack([modality.row(modality.load(source)) for source in samples.sources])


def run_in_batches(runner, pixels):
    return np.vstack([runner.run(batch) for batch in np.array_split(pixels, len(pixels) // BATCH)])


def encode_with_both_runners(encoder, train, test):
    """Return the Features of each runner by its name, with ONNX Runtime's first."""
    device = LocalExecutor.on("auto", cache=False).device
    train_pixels = read_pixels(encoder.modality, train)
    test_pixels = read_pixels(encoder.modality, test)
    runners = {
        "ONNX Runtime": OnnxRunner(encoder.trunk),
        device: TorchRunner(encoder.trunk, device),
    }
    return {
        name: Features(run_in_batches(runner, train_pixels), run_in_batches(runner, test_pixels))
        for name, runner in runners.items()
    }


def novelty_of(model, features):
    return np.array([verdict.novelty for verdict in verdicts(model, features, LocalExecutor())])


@command(__doc__)
def main(
    data: OneSet,
    classes: Annotated[
        str | None, Option(metavar="A,B", help="Learn only these, so that the rest are unknown.")
    ] = None,
    pairs: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Such as precision=float32; repeatable."),
    ] = None,
) -> None:
    known = classes.split(",") if classes else None
    train = find_classes(str(data / "train"), FileSelector(), known)
    test = find_classes(str(data / "test"), FileSelector(), part="test")
    is_unknown = ~test.is_of_classes(train.classes)
    encoder = make_encoder(train, settings=dict(pair.split("=") for pair in pairs or []))
    features = encode_with_both_runners(encoder, train, test)

    of_onnx, of_torch = features.values()
    lengths = np.linalg.norm(of_onnx.test, axis=1)
    gaps = np.linalg.norm(of_onnx.test - of_torch.test, axis=1) / lengths
    print(f"features differ by {np.median(gaps):.2%} of their length, and at most {gaps.max():.2%}")
    print_row("Fitted", "Used", "AUROC", "False alarms", "Mean shift", "Jitter", "Verdicts changed")
    for fitter in features:
        model = fit_features(features[fitter].train, np.array(train.label_names))
        threshold = model.calibration.threshold(FALSE_ALARM)
        usual_novelty = novelty_of(model, features[fitter].test)
        for user in features:
            novelty = novelty_of(model, features[user].test)
            shifts = (novelty - usual_novelty)[~is_unknown] / model.calibration.scores.std()
            flagged = novelty > threshold
            is_changed = flagged != (usual_novelty > threshold)
            print_row(
                fitter,
                user,
                roc_auc_score(is_unknown, novelty),
                f"{flagged[~is_unknown].mean():.1%}",
                shifts.mean(),
                shifts.std(),
                f"{is_changed.mean():.1%}",
            )
