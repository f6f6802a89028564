"""The presets' backbones without PyTorch, and fetching them."""

import subprocess
import sys

import httpx
import numpy as np
import pytest
import torch
from huggingface_hub import errors
from made_up import write_weights

from openset.base.errors import OpensetError
from openset.encoders.backbones.hub import fetch
from openset.encoders.backbones.loading import load_backbone
from openset.encoders.backbones.native import dinov2_positions
from openset.encoders.export import TOLERANCE
from openset.encoders.runners import OnnxRunner, TorchRunner


@pytest.mark.parametrize("side", [1, 16, 37, 50])
def test_positions_are_resampled_as_pytorch_does(side):
    positions = torch.randn(1, 1 + 37**2, 3, generator=torch.Generator().manual_seed(0))
    grid = positions[:, 1:].unflatten(1, (37, 37)).permute(0, 3, 1, 2)
    expected = torch.nn.functional.interpolate(grid, (side, side), mode="bicubic").flatten(2).mT
    np.testing.assert_allclose(
        dinov2_positions(positions.numpy(), side)[:, 1:], expected, atol=1e-4
    )


def test_dinov2_is_prepared_with_no_pytorch_and_is_timms_network(photos, resnet, tmp_path):
    weights = write_weights(tmp_path, "vit_small_patch14_dinov2", img_size=56, init_values=0.3)
    hidden = "import sys; sys.modules.update(torch=None, timm=None); import openset.__main__"
    fit = [
        sys.executable,
        "-c",
        hidden,
        "fit",
        photos / "train/red",
        "-o",
        tmp_path / "m",
        "--size",
        "28",
    ]
    assert (
        subprocess.run([*fit, "--backbone", weights, "--set", "precision=float32"]).returncode == 0
    )
    refused = subprocess.run([*fit, "--backbone", resnet], capture_output=True, text=True)
    assert "needs PyTorch" in refused.stderr
    network = load_backbone(str(weights), 28)
    images = np.random.default_rng(0).integers(0, 256, (2, 28, 28, 3), np.uint8)
    ours, theirs = OnnxRunner(network).run(images), TorchRunner(network, "cpu").run(images)
    assert np.linalg.norm(ours - theirs) < TOLERANCE * np.linalg.norm(theirs)


def answered(status):
    response = httpx.Response(status, request=httpx.Request("GET", "http://127.0.0.1"))
    return errors.HfHubHTTPError("", response=response)


@pytest.mark.parametrize(
    ("cause", "words"),
    [
        (answered(403), "refused"),
        (answered(404), "does not have it"),
        (answered(429), "try again"),
        (OSError(28, "No space left on device"), "free some space"),
        (errors.OfflineModeIsEnabled(), "HF_HUB_OFFLINE"),
        (httpx.ConnectError("CERTIFICATE_VERIFY_FAILED"), "SSL_CERT_FILE"),
        (httpx.ConnectError("no route"), "go online"),
    ],
)
def test_a_failed_download_names_its_cause(cause, words, monkeypatch):
    def download(repository, name, revision):
        assert len(revision) == 40
        raise errors.LocalEntryNotFoundError("") from cause

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(OpensetError, match=words):
        fetch("facebook/dinov2-small")
