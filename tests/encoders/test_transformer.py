"""The graph that is written for plain transformers, in float32 and in int8."""

import numpy as np
import pytest
import torch
from made_up import picture

from openset import load
from openset.base.archive import unpack_arrays
from openset.encoders.backbones.loading import load_backbone
from openset.encoders.export import TOLERANCE
from openset.encoders.networks.quantization import quantize_weights
from openset.encoders.pytorch.rebuilding import rebuild
from openset.encoders.runners import OnnxRunner, TorchRunner

IMAGES = np.stack(
    [picture(kind, np.random.default_rng(0), (32, 32)) for kind in ("red", "stripes")]
)


def gaps(ours, theirs):
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.mark.parametrize("layers", [None, (), (2, 5), (6,)])
def test_the_written_graph_is_the_network(vit, layers):
    network = load_backbone(str(vit), 32, patches=layers)
    with torch.no_grad():
        expected = rebuild(network)(torch.tensor(IMAGES)).numpy()
    assert gaps(OnnxRunner(network).run(IMAGES), expected) < TOLERANCE / 10


def test_wide_tokens_are_folded_alike(vit, monkeypatch):
    for module in ("networks.transformer", "pytorch.patch_features"):
        monkeypatch.setattr(f"openset.encoders.{module}.MOST_PATCH_WIDTH", 20)
    network = load_backbone(str(vit), 32, patches=(1, 3))
    ours, theirs = OnnxRunner(network).run(IMAGES), TorchRunner(network, "cpu").run(IMAGES)
    assert ours.shape == (2, 3, 2, 20)
    assert gaps(ours, theirs) < TOLERANCE / 10


def test_int8_is_small_and_near_float32_on_both_runners(vit):
    exact, rough = (load_backbone(str(vit), 32, None, kind) for kind in ("float32", "int8"))
    expected = OnnxRunner(exact).run(IMAGES)
    ours, theirs = OnnxRunner(rough).run(IMAGES), TorchRunner(rough, "cpu").run(IMAGES)
    assert 1e-5 < gaps(ours, expected) < 0.05
    assert gaps(theirs, ours) < gaps(ours, expected) / 2  # it rounds the activations too
    whole = {
        name.split(".")[2]
        for name, each in unpack_arrays(rough.weights).items()
        if each.dtype == np.int8
    }
    assert whole == {"1", "2", "3", "4"}


@pytest.mark.parametrize("seed", range(5))
def test_no_two_neighbouring_products_overflow_16_bits(seed):
    weight = np.random.default_rng(seed).standard_t(3, (40, 64)).astype(np.float32)
    stored = quantize_weights({(name := "backbone.blocks.1.mlp.fc1.weight"): weight}, depth=3)
    levels, step = stored[name].astype(int), stored[name.replace("weight", "step")]
    for part in (levels.clip(min=0), -levels.clip(max=0)):
        assert 255 * (part[::2] + part[1::2]).max() < 2**15
    assert (np.abs(levels * step - weight.T) <= 0.5001 * step).all()


def test_an_int8_model_is_saved_and_names_the_colours(openset, vit, tiny, photos, tmp_path):
    fit = ["fit", photos / "train", "-o", tmp_path / "m", "--set", "precision=int8"]
    assert openset(*fit, "--backbone", vit, "--size", 32).status == 0
    verdicts = load(tmp_path / "m").inspect(photos / "test" / "red")
    assert {verdict.closest_class for verdict in verdicts} == {"red"}
    assert "in int8" in openset("info", tmp_path / "m").out
    openset(*fit, *tiny).refused("only plain vision transformers")
