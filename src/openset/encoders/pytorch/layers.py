"""Cutting a backbone into a trunk and its last few layers.

A layer is a residual block, a transformer block, or one convolution or dense layer of AlexNet and
VGG. The classifier head is none of them.
"""

from typing import Any

from timm.models import ResNet, VisionTransformer
from timm.models.vgg import VGG
from torch import Tensor, eye, nn
from torch.compiler import is_exporting

from openset.base.errors import OpensetError
from openset.encoders.pytorch.alexnet import AlexNet


def cut_off(backbone: Any, count: int) -> tuple[nn.Module, nn.Sequential]:
    """Give the trunk, and the last ``count`` layers, which end in the pooled features.

    They are made of the backbone's own modules, which it may lose.
    """
    if isinstance(backbone, VGG | AlexNet):
        layers = _plain_layers(backbone)
    elif isinstance(backbone, ResNet):
        stem = nn.Sequential(backbone.conv1, backbone.bn1, backbone.act1, backbone.maxpool)
        *blocks, last = (
            block for n in "1234" for block in backbone.get_submodule(f"layer{n}").children()
        )
        layers = [stem, *blocks, nn.Sequential(last, backbone.global_pool)]
    elif isinstance(backbone, VisionTransformer) and backbone.global_pool == "token":
        *blocks, last = backbone.blocks
        end = nn.Sequential(last, backbone.norm, _ClassToken(), backbone.fc_norm)
        layers = [_Tokens(backbone), *blocks, end]
    else:
        raise OpensetError(
            "only the layers of ResNets, vision transformers, AlexNet and VGG can be trained; "
            "use --set depth=1, or another --backbone"
        )
    if count >= len(layers):
        raise OpensetError(
            f"this backbone has only {len(layers)} layers to train; lower --set depth"
        )
    return nn.Sequential(*layers[:-count]), nn.Sequential(*layers[-count:])


def _plain_layers(backbone: Any) -> list[nn.Module]:
    groups: list[list[nn.Module]] = []
    for module in backbone.features:
        if isinstance(module, nn.Conv2d):
            groups.append([])
        groups[-1].append(module)
    dense = backbone.pre_logits
    fc6 = [_AtLeast(dense.input_kernel_size), _Dense(dense.fc1), nn.ReLU()]
    fc7 = [_Dense(dense.fc2), nn.ReLU(), nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    return [nn.Sequential(*group) for group in (*groups, fc6, fc7)]


class _Dense(nn.Module):
    """It runs a convolution whose window is its whole input as a matrix product.

    That trains three times as fast. The weights stay those of the convolution, name and shape.
    """

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.weight, self.bias = convolution.weight, convolution.bias

    def forward(self, maps: Tensor) -> Tensor:
        if is_exporting() or maps.shape[2:] != self.weight.shape[2:]:
            return nn.functional.conv2d(maps, self.weight, self.bias)
        outputs = nn.functional.linear(maps.flatten(1), self.weight.flatten(1), self.bias)
        return outputs[..., None, None]


class _AtLeast(nn.Module):
    """It spreads the maps of a small image over the square that fc6 expects."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, maps: Tensor) -> Tensor:
        if (length := maps.shape[-1]) >= self.side:
            return maps
        # Adaptive pooling as a product, since MPS pools only by sizes that divide.
        weights = nn.functional.adaptive_avg_pool1d(eye(length), self.side).to(maps)
        return weights.T @ maps @ weights


class _Tokens(nn.Module):
    """It does what a vision transformer does before its first block."""

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        transformer.blocks = nn.Sequential()
        transformer.norm = transformer.fc_norm = transformer.head = nn.Identity()
        self.transformer = transformer

    def forward(self, pixels: Tensor) -> Tensor:
        tokens: Tensor = self.transformer.forward_features(pixels)
        return tokens


class _ClassToken(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        return tokens[:, 0]
