"""Seeded data for the tests."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.samples.outputs import SUMMARIES, Output
from openset.samples.table import Samples
from openset.scorers.numerics.geometry import unit_length

_COLOURS = {"red": (200, 50, 50), "green": (50, 200, 50), "blue": (50, 50, 200)}


def picture(kind, rng, size=(40, 48)):
    """A noisy patch of one colour, or black and white stripes."""
    if kind == "stripes":
        base = 255 * (np.arange(size[1]) // 6 % 2)[None, :, None]
    else:
        base = np.array(_COLOURS[kind]) + rng.normal(0, 8, 3)
    return (base + rng.normal(0, 10, (*size, 3))).clip(0, 255).astype(np.uint8)


def write_classes(folder, kinds, count, seed):
    rng = np.random.default_rng(seed)
    for kind in kinds:
        (folder / kind).mkdir(parents=True)
        for number in range(count):
            Image.fromarray(picture(kind, rng)).save(folder / kind / f"{number:02}.png")
    return folder


def write_weights(folder, architecture, **arguments):
    import timm
    import torch
    from safetensors.torch import save_file

    torch.manual_seed(0)
    network = timm.create_model(architecture, **arguments)
    for name, parameter in network.named_parameters():
        if name.endswith("weight") and not parameter.any():  # timm starts residual branches at zero
            torch.nn.init.ones_(parameter)
    path = folder / f"{architecture}.safetensors"
    save_file(network.state_dict(), path)
    return path


def table_of(embeddings, labels, groups=None):
    samples = Samples.of(embeddings, labels.tolist())
    return samples if groups is None else replace(samples, groups=groups)


def fitted_on(samples, **config):
    """The model of the real fit, for a table that may have been through none of its stages."""
    from openset.workflows.fit import fit

    return fit(samples, Config(**config), LocalExecutor())


def blobs(rng, classes=3, each=30, width=8):
    """Unit Gaussians far apart, at the same places for every ``rng``."""
    labels = np.repeat(np.arange(classes), each)
    features = 10 * np.eye(classes, width)[labels] + rng.standard_normal((len(labels), width))
    return table_of(features, labels, np.arange(len(labels)))


def check_trained(path, photos):
    """The saved model names the colours, finds stripes stranger, and runs on both runners."""
    from openset import load
    from openset.encoders.encoder import Encoder
    from openset.encoders.export import TOLERANCE
    from openset.encoders.runners import OnnxRunner, TorchRunner

    estimator = load(path)
    verdicts, encoder = estimator.inspect(photos / "test"), estimator._model.encoder
    known = [verdict for verdict in verdicts if "stripes" not in verdict.path]
    assert all(Path(verdict.path).parent.name == verdict.closest_class for verdict in known)
    stripes = [verdict.novelty for verdict in verdicts if "stripes" in verdict.path]
    assert min(stripes) > np.median([verdict.novelty for verdict in known])
    before = Encoder(encoder.modality, encoder.trunk).encode([known[0].path], LocalExecutor())
    rows = np.stack([each.outputs["embedding"] for each in before])
    ours, theirs = OnnxRunner(encoder.tail).run(rows), TorchRunner(encoder.tail, "cpu").run(rows)
    assert np.linalg.norm(ours - theirs) < TOLERANCE * np.linalg.norm(theirs)
    return estimator._model


def rows_of(rng, sizes, width=16, apart=6):
    """Rows and labels of unit Gaussians, a class for each size, at the same places every time."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    return apart * np.eye(len(sizes), width)[labels] + rng.normal(size=(len(labels), width)), labels


def scene(rng, side=96):
    """A picture with shapes at several scales, as a photograph has, and unlike any other."""
    layers = (
        Image.fromarray(rng.integers(0, 256, (n, n, 3), np.uint8)).resize((side, side), 3)
        for n in (3, 6, 12, 24)
    )
    pixels = np.average([np.asarray(each) for each in layers], axis=0, weights=[3, 2, 2, 1])
    return Image.fromarray(pixels.astype(np.uint8))


def summarised(rng, sizes, width=8):
    """Rows whose embeddings all look alike, and whose summaries differ by class."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    embeddings = unit_length(1 + 0.2 * rng.normal(size=(len(labels), width))).astype(np.float32)
    summaries = rng.normal(size=(len(labels), 6, width)) + 3 * np.eye(width)[labels, None]
    samples = table_of(embeddings, labels)
    outputs = {**samples.outputs, SUMMARIES: Output.of(summaries.astype(np.float16))}
    return replace(samples, outputs=outputs)


def native(*paths):
    """The paths with this system's separator."""
    return [path.replace("/", os.sep) for path in paths]
