"""How far scores move when a model is fitted by one runner and used with the other.

processors.py SET [--classes A,B] [--set precision=float32]

The other runner is PyTorch: on a GPU if there is one, or else on the CPU, where it rounds
differently from ONNX Runtime as another processor would.
"""

import argparse
from dataclasses import replace

import numpy as np
from sklearn.metrics import roc_auc_score
from tasks import show

from openset.cli.options import names_in, settings_in
from openset.data.folders import find_classes
from openset.encoding.encoder import Runtime
from openset.encoding.runners import OnnxRunner, TorchRunner
from openset.methods.fitting import fit_model
from openset.methods.frozen import frozen_encoder
from openset.methods.plan import plan_of
from openset.methods.recipe import Recipe

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("data")
parser.add_argument("--classes")
parser.add_argument("--set", action="append")
arguments = parser.parse_args()
train = find_classes(f"{arguments.data}/train", names_in(arguments.classes))
test = find_classes(f"{arguments.data}/test")
unknown = np.isin(test.labels, train.labels, invert=True)
recipe = Recipe(settings=settings_in(arguments.set))
encoder = frozen_encoder(train.paths, recipe, plan_of(recipe, 1).settings)
read, device = encoder.preprocessing, Runtime.of("auto", cache=False).device
images = [np.stack([read.pixels(read.read(p)) for p in part.paths]) for part in (train, test)]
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
    ready = replace(recipe, settings={"normalize": True})
    model = fit_model(known, train.labels, ready, Runtime()).model
    threshold, spread = model.calibration.threshold(0.05), model.calibration.scores.std()
    usual = np.array([verdict.novelty for verdict in model.predict(own, Runtime())])
    for user, (_, rows) in features.items():
        scores = np.array([verdict.novelty for verdict in model.predict(rows, Runtime())])
        moved, flagged = (scores - usual)[~unknown] / spread, scores > threshold
        shares = flagged[~unknown].mean(), (flagged != (usual > threshold)).mean()
        alarms, changed = (f"{share:.1%}" for share in shares)
        show(
            fitter, user, roc_auc_score(unknown, scores), alarms, moved.mean(), moved.std(), changed
        )
