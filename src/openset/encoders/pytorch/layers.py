"""Cutting a backbone into a trunk and its last few layers.

A layer is a residual block, a transformer block, or one convolution or dense layer of AlexNet and
VGG. The classifier head is none of them.
"""

from typing import Any, NamedTuple

from timm.models import ResNet, VisionTransformer
from timm.models.vgg import VGG
from torch import Tensor, eye, nn
from torch.compiler import is_exporting

from openset.base.errors import OpensetError
from openset.encoders.pytorch.alexnet import AlexNet


class CutBackbone(NamedTuple):
    """A backbone in two parts, which give its pooled features when run one after the other.

    Attributes
    ----------
    trunk : torch.nn.Module
        The first layers, which take normalised pictures.
    last_layers : torch.nn.Sequential
        The layers that were cut off, which take the trunk's output.
    """

    trunk: nn.Module
    last_layers: nn.Sequential


def cut_off(backbone: Any, count: int) -> CutBackbone:
    """Cut a backbone into a trunk and its last layers.

    Parameters
    ----------
    backbone : torch.nn.Module
        A ResNet, a vision transformer with a class token, AlexNet or VGG. The parts are made of its
        own modules, and a transformer is taken apart, so it must not be used afterwards.
    count : int
        The number of layers to cut off, which is at least 1.

    Returns
    -------
    CutBackbone
        The trunk and the last layers. The classifier head is in neither.

    Raises
    ------
    OpensetError
        If the backbone is of another kind, or if no layer would be left for the trunk.
    """
    if isinstance(backbone, VGG | AlexNet):
        layers = _alexnet_or_vgg_layers(backbone)
    elif isinstance(backbone, ResNet):
        stem = nn.Sequential(backbone.conv1, backbone.bn1, backbone.act1, backbone.maxpool)
        stages = [backbone.get_submodule(f"layer{number}") for number in (1, 2, 3, 4)]
        *blocks, last = (block for stage in stages for block in stage.children())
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
    return CutBackbone(nn.Sequential(*layers[:-count]), nn.Sequential(*layers[-count:]))


def _alexnet_or_vgg_layers(backbone: Any) -> list[nn.Module]:
    """List the layers: each convolution with what follows it, and then fc6 and fc7."""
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
    """A convolution that is run as a matrix product when its window covers its whole input.

    That trains three times as fast. The weights keep the convolution's names and shapes.
    """

    def __init__(self, convolution: nn.Conv2d) -> None:
        super().__init__()
        self.weight = convolution.weight
        self.bias = convolution.bias

    def forward(self, maps: Tensor) -> Tensor:
        """Map (n_samples, n_inputs, side, side) to (n_samples, n_outputs, 1, 1).

        Maps that are larger than the window give a larger output, as the convolution does.
        """
        if is_exporting() or maps.shape[2:] != self.weight.shape[2:]:
            return nn.functional.conv2d(maps, self.weight, self.bias)
        outputs = nn.functional.linear(maps.flatten(1), self.weight.flatten(1), self.bias)
        return outputs[..., None, None]


class _AtLeast(nn.Module):
    """A layer that enlarges the maps of a small picture to the square that fc6 expects."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, maps: Tensor) -> Tensor:
        """Enlarge maps (n_samples, n_channels, length, length) if ``length`` is under ``side``."""
        length = maps.shape[-1]
        if length >= self.side:
            return maps
        # Adaptive pooling is written as a matrix product, since MPS pools only between sizes
        # that divide one another.
        weights = nn.functional.adaptive_avg_pool1d(eye(length), self.side).to(maps)
        return weights.T @ maps @ weights


class _Tokens(nn.Module):
    """The part of a vision transformer before its first block. The rest is removed in place."""

    def __init__(self, transformer: Any) -> None:
        super().__init__()
        transformer.blocks = nn.Sequential()
        transformer.norm = transformer.fc_norm = transformer.head = nn.Identity()
        self.transformer = transformer

    def forward(self, pixels: Tensor) -> Tensor:
        """Map pixels (n_samples, 3, size, size) to tokens (n_samples, n_tokens, width)."""
        tokens: Tensor = self.transformer.forward_features(pixels)
        return tokens


class _ClassToken(nn.Module):
    def forward(self, tokens: Tensor) -> Tensor:
        """Take the class token (n_samples, width) from the tokens (n_samples, n_tokens, width)."""
        return tokens[:, 0]
