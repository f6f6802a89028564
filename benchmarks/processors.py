"""How far scores move when a model is fitted by one runner and used with the other.

processors.py SET [--classes A,B] [--set precision=float32]

The other runner is PyTorch: on a GPU if there is one, or else on the CPU, where it rounds
differently from ONNX Runtime as another processor would.
"""

import argparse

import numpy as np
from sklearn.metrics import roc_auc_score
from tasks import encoder_for, show

from openset.cli.options import names_in, settings_in
from openset.encoders.runners import OnnxRunner, TorchRunner
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.samples.folders import find_classes
from openset.samples.table import Samples
from openset.workflows.fit import fit
from openset.workflows.predict import verdicts

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("data")
parser.add_argument("--classes")
parser.add_argument("--set", action="append")
arguments = parser.parse_args()
train = find_classes(f"{arguments.data}/train", FileSelector(), names_in(arguments.classes))
test = find_classes(f"{arguments.data}/test", FileSelector(), part="test")
unknown = ~test.among(train.classes)
encoder = encoder_for(train, settings=settings_in(arguments.set))
read, device = encoder.modality, LocalExecutor.on("auto", cache=False).device
images = [np.stack([read.row(read.load(p)) for p in part.sources]) for part in (train, test)]
runners = {"ONNX Runtime": OnnxRunner(encoder.trunk), device: TorchRunner(encoder.trunk, device)}
features = {
    name: [np.vstack([*map(runner.run, np.array_split(x, len(x) // 16))]) for x in images]
    for name, runner in runners.items()
}
ours, theirs = (each[1] for each in features.values())
gaps = np.linalg.norm(ours - theirs, axis=1) / np.linalg.norm(ours, axis=1)
print(f"features differ by {np.median(gaps):.2%} of their length, and at most {gaps.max():.2%}")
show("Fitted", "Used", "AUROC", "False alarms", "Mean shift", "Jitter", "Verdicts changed")
for fitter, (known, own) in features.items():
    ready = Config(settings={"normalize": True})
    model = fit(Samples.of(known, train.label_names), ready, LocalExecutor())
    threshold, spread = model.calibration.threshold(0.05), model.calibration.scores.std()
    usual = np.array([verdict.novelty for verdict in verdicts(model, own, LocalExecutor())])
    for user, (_, rows) in features.items():
        scores = np.array([verdict.novelty for verdict in verdicts(model, rows, LocalExecutor())])
        moved, flagged = (scores - usual)[~unknown] / spread, scores > threshold
        shares = flagged[~unknown].mean(), (flagged != (usual > threshold)).mean()
        alarms, changed = (f"{share:.1%}" for share in shares)
        show(
            fitter, user, roc_auc_score(unknown, scores), alarms, moved.mean(), moved.std(), changed
        )
