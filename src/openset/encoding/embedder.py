"""A timm network as one PyTorch module from bytes to features."""

from typing import Any

import safetensors.torch
import timm
import torch
from torch import Tensor, nn

from openset.encoding.network import Network, NetworkSpec


class Embedder(nn.Module):
    """(n, size, size, 3) uint8 to the (n, width) features that the network's head would take."""

    # In the exported graph, a buffer named like an operator would clash with that one's output.
    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, backbone: nn.Module, spec: NetworkSpec) -> None:
        super().__init__()
        self.backbone: Any = backbone
        for name, values in (("pixel_mean", spec.mean), ("pixel_std", spec.std)):
            self.register_buffer(name, 255 * torch.tensor(values).view(3, 1, 1), persistent=False)
        self.eval()

    def forward(self, image: Tensor) -> Tensor:
        pixels = (image.float().permute(0, 3, 1, 2) - self.pixel_mean) / self.pixel_std
        tokens = self.backbone.forward_features(pixels)
        features: Tensor = self.backbone.forward_head(tokens, pre_logits=True)
        return features.flatten(1)


def rebuild(network: Network) -> Embedder:
    spec = network.spec
    if ":" in spec.architecture or not timm.is_model(spec.architecture):
        raise ValueError(f"timm {timm.__version__} has no architecture {spec.architecture!r}")
    arguments: dict[str, Any] = spec.arguments
    with torch.random.fork_rng(devices=[]):  # initialising layers must not move the caller's seed
        backbone = timm.create_model(spec.architecture, **arguments)
    embedder = Embedder(backbone, spec)
    embedder.load_state_dict(safetensors.torch.load(network.weights))
    return embedder
