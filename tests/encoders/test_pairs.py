"""Pairs of backbones, and SigLIP's layout."""

import numpy as np
import pytest
import timm
import torch
from sklearn.preprocessing import normalize

from openset import load
from openset.encoders.backbones.loading import load_backbone
from openset.encoders.backbones.transformers_layout import to_timm
from openset.encoders.runners import OnnxRunner, TorchRunner

IMAGES = np.random.default_rng(0).integers(0, 256, (3, 32, 32, 3), np.uint8)


@pytest.mark.parametrize("precision", ["float32", "int8"])
def test_a_pair_joins_its_parts_at_unit_length(precision, vit, resnet):
    paths = vit, vit if precision == "int8" else resnet
    parts = [OnnxRunner(load_backbone(str(path), 32)).run(IMAGES) for path in paths]
    expected = normalize(np.hstack([normalize(part) for part in parts]))
    pair = load_backbone("{}+{}".format(*paths), 32, precision=precision)
    for runner in (OnnxRunner(pair), TorchRunner(pair, "cpu")):
        gaps = np.linalg.norm(normalize(runner.run(IMAGES)) - expected, axis=1)
        assert gaps.max() < (0.1 if precision == "int8" else 1e-3)


def test_a_pair_is_saved_and_exported_but_has_no_patches(openset, photos, resnet, vit, tmp_path):
    model = tmp_path / "model"
    fit = "fit", photos / "train", "-o", model, "--backbone", f"{resnet}+{vit}", "--size", 32
    assert openset(*fit).status == 0
    assert set(load(model).predict(photos / "test/stripes")) == {"unknown"}
    assert openset("export", model, "-o", tmp_path / "model.onnx").status == 0
    openset(*fit, "--method", "patch").refused("is a pair")


def test_siglips_pooling_head_becomes_timms():
    torch.manual_seed(0)
    attention, probe = torch.nn.MultiheadAttention(8, 2, batch_first=True), torch.randn(1, 1, 8)
    tower = {f"head.attention.{name}": v for name, v in attention.state_dict().items()}
    tower |= {"head.probe": probe, "embeddings.position_embedding.weight": torch.zeros(4, 8)}
    renamed = to_timm(
        {f"vision_model.{k}": v for k, v in tower.items()} | {"text_model.w": probe}, torch.cat
    )
    assert renamed.pop("pos_embed").shape == (1, 4, 8)
    pool = timm.layers.AttentionPoolLatent(8, num_heads=2)
    pool.mlp.requires_grad_(False).fc2.weight.zero_()
    pool.mlp.fc2.bias.zero_()
    own = {name.removeprefix("attn_pool."): v for name, v in renamed.items()}
    assert not pool.load_state_dict(own, strict=False).unexpected_keys
    tokens = torch.randn(1, 4, 8)
    torch.testing.assert_close(pool(tokens), attention(probe, tokens, tokens)[0][:, 0])
