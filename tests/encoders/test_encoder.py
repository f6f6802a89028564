"""Backbones, the two runners and the stream of features."""

import shutil

import numpy as np
import pytest
import timm
import torch
from made_up import picture
from PIL import Image
from safetensors.torch import load_file, save_file

from openset import OneClassDetector
from openset.base.errors import OpensetError
from openset.encoders.backbones.loading import load_backbone
from openset.encoders.backbones.pretrained import build_backbone
from openset.encoders.backbones.transformers_layout import to_timm
from openset.encoders.backbones.weights import Weights
from openset.encoders.encoder import Encoder
from openset.encoders.export import TOLERANCE
from openset.encoders.networks.specs import Sizes
from openset.encoders.runners import OnnxRunner, TorchRunner
from openset.executors.executor import LocalExecutor
from openset.modalities.image.modality import Images


def encoder_of(weights, **preprocessing):
    return Encoder(Images(size=32, **preprocessing), load_backbone(str(weights), 32))


def features(encoder, sources, cache=None):
    return np.array(
        [each.outputs["embedding"] for each in encoder.encode(sources, LocalExecutor(cache=cache))]
    )


@pytest.mark.parametrize("backbone", ["resnet", "vit"])
def test_both_runners_give_timms_features(backbone, request):
    weights = request.getfixturevalue(backbone)
    network = load_backbone(str(weights), 32)
    overlay = {"file": str(weights)}
    sized = {"img_size": 32} if backbone == "vit" else {}
    plain = timm.create_model(
        weights.stem, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, **sized
    ).eval()
    images = np.random.default_rng(1).integers(0, 256, (5, 32, 32, 3), np.uint8)
    scaled = (images / 255 - plain.pretrained_cfg["mean"]) / plain.pretrained_cfg["std"]
    with torch.no_grad():
        expected = plain(torch.tensor(scaled).float().permute(0, 3, 1, 2)).numpy()
    for runner in (OnnxRunner(network), TorchRunner(network, "cpu")):
        gaps = np.linalg.norm(runner.run(images) - expected, axis=1)
        assert (gaps < TOLERANCE * np.linalg.norm(expected, axis=1)).all()
    assert b".py" not in network.graph  # no stack traces, with this machine's paths


def test_features_depend_on_neither_company_nor_order_nor_the_cache(resnet, photos, tmp_path):
    encoder, paths = encoder_of(resnet), sorted(map(str, photos.glob("test/*/*")))
    plain = features(encoder, paths)
    np.testing.assert_array_equal(features(encoder, paths[::-1])[::-1], plain)
    np.testing.assert_array_equal(features(encoder, paths[7:8]), plain[7:8])
    np.testing.assert_array_equal(features(encoder, paths, tmp_path), plain)
    served = encoder_of(resnet)
    np.testing.assert_array_equal(features(served, paths, tmp_path), plain)
    assert not served._trunk_runners.started


def test_the_cache_tells_apart_content_weights_and_preprocessing(resnet, vit, tmp_path):
    rng, path = np.random.default_rng(0), tmp_path / "same-name.png"
    for kind in ("red", "stripes"):
        Image.fromarray(picture(kind, rng)).save(path)
        for encoder in (encoder_of(resnet), encoder_of(resnet, resize="pad"), encoder_of(vit)):
            cached = features(encoder, [str(path)], tmp_path)
            np.testing.assert_array_equal(cached, features(encoder, [str(path)]))


def test_images_stream(resnet):
    taken = []

    def sources():
        for number in range(100_000):
            taken.append(number)
            yield np.zeros((8, 8), np.uint8)

    stream = encoder_of(resnet).encode(sources(), LocalExecutor())
    next(stream)
    stream.close()
    assert len(taken) < 200


def test_weights_that_do_not_say_what_they_are_need_an_architecture(resnet, tmp_path):
    path = shutil.copy(resnet, tmp_path / "mine.safetensors")
    with pytest.raises(OpensetError, match="add --set architecture"):
        load_backbone(str(path), 32)
    with pytest.raises(OpensetError, match="do not fit resnet18"):
        load_backbone(str(path), 32, "resnet18")


def test_weights_with_a_missing_tensor_are_refused(resnet, tmp_path):
    tensors = load_file(resnet)
    del tensors["conv1.0.weight"]
    save_file(tensors, tmp_path / resnet.name)
    with pytest.raises(OpensetError, match="do not fit"):
        load_backbone(str(tmp_path / resnet.name), 32)


def test_a_size_that_would_drop_pixels_is_refused(vit):
    with pytest.raises(OpensetError, match="use --size 32"):
        load_backbone(str(vit), 36)


def test_the_transformers_layout_is_renamed():
    block = "vit.encoder.layer.3."
    parts = {"query": 1.0, "key": 2.0, "value": 3.0}
    tensors = {f"{block}attention.attention.{k}.bias": torch.tensor([v]) for k, v in parts.items()}
    tensors[f"{block}attention.output.dense.bias"] = torch.tensor([4.0])
    tensors[f"{block}output.dense.bias"] = torch.tensor([5.0])
    assert {name: tensor.tolist() for name, tensor in to_timm(tensors, torch.cat).items()} == {
        "blocks.3.attn.qkv.bias": [1, 2, 3],
        "blocks.3.attn.proj.bias": [4],
        "blocks.3.mlp.fc2.bias": [5],
    }


def test_a_presets_size_follows_the_architecture_and_not_the_path(resnet, photos, tmp_path):
    (tmp_path / "dinov2-trials").mkdir()
    for path in (resnet, shutil.copy(resnet, tmp_path / "dinov2-trials")):
        detector = OneClassDetector(preset="fast", backbone=path).fit(photos / "train/red")
        assert detector._model.modality.size == 112
    with torch.device("meta"):
        tensors = timm.create_model("vit_small_patch14_dinov2", img_size=28).state_dict()
    weights = Weights(
        "vit_small_patch14_dinov2", {k: torch.zeros(v.shape) for k, v in tensors.items()}
    )
    assert build_backbone("mine.safetensors", weights, Sizes(140, 112))[1].size == 140
