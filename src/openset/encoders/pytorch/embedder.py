"""A timm network as one PyTorch module from bytes to features."""

import copy
from typing import Any

import timm
from torch import Tensor, cat, nn, tensor

from openset.encoders.networks.specs import OWN, BackboneSpec
from openset.encoders.pytorch.layers import cut_off
from openset.encoders.pytorch.patch_features import local_features
from openset.encoders.pytorch.summary_features import summary_features


class Embedder(nn.Module):
    """It maps (n, size, size, 3) bytes to the (n, width) features that the head would take.

    With a cut, to the flattened activations that its last layers would take. With layers, to the
    features of each patch. With summaries, to the class token followed by those.
    """

    # In the exported graph, a buffer named like an operator would clash with that one's output.
    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, backbone: nn.Module, spec: BackboneSpec) -> None:
        super().__init__()
        self.whole, self.spec = not spec.cut and spec.architecture != OWN, spec
        self.backbone: Any = cut_off(backbone, spec.cut)[0] if spec.cut else backbone
        self.tuned = last_blocks_of(backbone, spec.tuned)
        for name, values in (("pixel_mean", spec.mean), ("pixel_std", spec.std)):
            self.register_buffer(name, 255 * tensor(values).view(3, 1, 1), persistent=False)
        self.eval()

    def normalised(self, image: Tensor) -> Tensor:
        """Turn the bytes into the (n, 3, size, size) floats that the backbone takes."""
        return (image.float().permute(0, 3, 1, 2) - self.pixel_mean) / self.pixel_std

    def forward(self, image: Tensor) -> Tensor:
        pixels = self.normalised(image)
        if self.spec.summaries:
            return summary_features(self.backbone, self.tuned, pixels)
        if self.spec.layers:
            return local_features(self.backbone, pixels, self.spec.layers, self.spec.whole)
        features: Tensor = (
            self.backbone.forward_head(self.backbone.forward_features(pixels), pre_logits=True)
            if self.whole
            else self.backbone(pixels)
        )
        return features.flatten(1)


class Pair(nn.Module):
    """It sets two embedders' features side by side, each at unit length."""

    def __init__(self, first: Embedder, second: Embedder) -> None:
        super().__init__()
        self.first, self.second = first, second

    def forward(self, image: Tensor) -> Tensor:
        return cat([nn.functional.normalize(each(image).float()) for each in self.children()], 1)


def last_blocks_of(backbone: Any, count: int) -> nn.ModuleDict:
    """Copy a transformer's last ``count`` blocks, each under its number."""
    if not count:
        return nn.ModuleDict()
    return nn.ModuleDict(copy.deepcopy(dict([*backbone.blocks.named_children()][-count:])))


def blank_backbone(spec: BackboneSpec) -> nn.Module:
    """Build the whole network, with random weights."""
    if ":" in spec.architecture or not timm.is_model(spec.architecture):
        raise ValueError(f"timm {timm.__version__} has no architecture {spec.architecture!r}")
    arguments: dict[Any, Any] = spec.arguments
    return timm.create_model(spec.architecture, **arguments)
