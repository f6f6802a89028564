"""The summaries of a transformer's patches, and a tuned branch, in both runners."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import load_file

from openset.base.archive import unpack_arrays
from openset.encoders.backbones.loading import load_backbone
from openset.encoders.export import TOLERANCE
from openset.encoders.networks.assembly import with_tuned_blocks
from openset.encoders.networks.summaries import patch_weights
from openset.encoders.runners import OnnxRunner, TorchRunner

SIZE, WIDTH = 160, 64
IMAGES = np.random.default_rng(0).integers(0, 256, (2, SIZE, SIZE, 3), np.uint8)


def unit(vector):
    return vector / np.linalg.norm(vector)


def test_the_middle_weighs_most_and_no_side_is_favoured():
    even, central = patch_weights(5).reshape(2, 5, 5)
    np.testing.assert_allclose([even.sum(), central.sum(), even.std()], [1, 1, 0], atol=1e-6)
    assert central.argmax() == 12
    np.testing.assert_allclose(central, np.rot90(central), rtol=1e-6)


def test_the_summaries_are_statistics_of_the_patches_that_timm_computes(vit):
    network = load_backbone(str(vit), SIZE, summaries=True)
    reference = timm.create_model("test_vit").eval()
    reference.load_state_dict(load_file(vit))
    pixels = (IMAGES[:1] / 255 - network.spec.mean) / network.spec.std
    with torch.no_grad():
        last, maps = reference.forward_intermediates(
            torch.tensor(pixels).float().permute(0, 3, 1, 2), norm=True, output_fmt="NLC"
        )
    central = patch_weights(10)[1]

    def statistics(block):
        patches = maps[block - 1][0].numpy()
        middle = np.average(patches, axis=0, weights=central)
        variance = np.average((patches - middle) ** 2, axis=0, weights=central)
        return np.array([unit(patches.mean(axis=0)), unit(middle), unit(np.sqrt(variance))])

    expected = [last[0, :1], statistics(1) + statistics(3), statistics(4) + statistics(5)]
    found = OnnxRunner(network).run(IMAGES[:1]).reshape(-1, WIDTH)
    np.testing.assert_allclose(found, np.concatenate(expected), atol=1e-4)


def test_the_embedding_is_the_same_with_summaries_and_without(vit):
    plain, longer = (load_backbone(str(vit), SIZE, summaries=each) for each in (False, True))
    found = OnnxRunner(longer).run(IMAGES)[:, :WIDTH]
    np.testing.assert_allclose(found, OnnxRunner(plain).run(IMAGES), atol=1e-5)


def test_other_backbones_give_no_summaries(resnet, vit):
    assert not load_backbone(str(resnet), 32, summaries=True).spec.summaries
    assert not load_backbone(f"{vit}+{vit}", SIZE, summaries=True).spec.summaries


@pytest.mark.parametrize(("precision", "tolerance"), [("float32", TOLERANCE), ("int8", 0.02)])
def test_a_tuned_branch_runs_alike_in_both_runners_and_changes_nothing_else(
    vit, precision, tolerance
):
    frozen = load_backbone(str(vit), SIZE, precision=precision, summaries=True)
    rng = np.random.default_rng(0)
    blocks = {
        name.replace("backbone.blocks", "tuned"): each
        + rng.normal(0, 0.02, each.shape).astype("f4")
        for name, each in unpack_arrays(load_backbone(str(vit), SIZE).weights).items()
        if name.startswith(("backbone.blocks.4", "backbone.blocks.5"))
    }
    network = with_tuned_blocks(frozen, blocks, mix=0.5, heads=2, epsilon=1e-6)
    ours, theirs = OnnxRunner(network).run(IMAGES), TorchRunner(network, "cpu").run(IMAGES)
    start = 7 * WIDTH
    np.testing.assert_allclose(ours[:, :start], OnnxRunner(frozen).run(IMAGES), atol=1e-5)
    for part in (slice(WIDTH, start), slice(start, None)):
        gap = np.linalg.norm(ours[:, part] - theirs[:, part])
        assert gap < tolerance * np.linalg.norm(theirs[:, part])
    assert unit(ours[0, :WIDTH]) @ ours[0, start : start + WIDTH] < 0.99
