"""The small network of Feature Decoupling, and its decoder."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from openset.encoders.networks.specs import SmallSpec

_CHANNELS = (32, 64)
_PADDING = 2
_LARGEST_MAP = 16  # larger maps are averaged down, which bounds the first dense layer


def grey_of(colours: Tensor) -> Tensor:
    """Turn (n, cells x 3) bytes into (n, cells) grey levels. Every step is exact in float32."""
    red, green, blue = colours.float().unflatten(1, (-1, 3)).unbind(2)
    return torch.floor((77 * red + 150 * green + 29 * blue + 128) / 256)


class SmallEncoder(nn.Module):
    """It has two convolutions if it takes cells, then dense layers to [content, transformation]."""

    input_centre: Tensor
    input_scale: Tensor

    def __init__(self, spec: SmallSpec) -> None:
        super().__init__()
        self.spec = spec
        self.register_buffer("input_centre", torch.full((1 if spec.side else spec.colours,), 127.5))
        self.register_buffer("input_scale", torch.full((1,), 127.5))
        self.maps, width = _convolutions(spec) if spec.side else (nn.Sequential(), spec.colours)
        self.first = _dense(width, spec.dense[0])
        outputs = spec.content + spec.transformation
        self.rest = nn.Sequential(
            _dense(*spec.dense), nn.Linear(spec.dense[-1], outputs), nn.BatchNorm1d(outputs)
        )

    def scaled(self, rows: Tensor) -> Tensor:
        """Scale the rows so that cells run from -1 to 1."""
        return (rows.float() - self.input_centre) / self.input_scale

    def hidden(self, scaled: Tensor) -> Tensor:
        """Give the first dense layer's output."""
        if side := self.spec.side:
            maps = self.maps(scaled.unflatten(1, (side, side, -1)).permute(0, 3, 1, 2))
            scaled = maps.permute(0, 2, 3, 1).flatten(1)
        hidden: Tensor = self.first(scaled)
        return hidden

    def forward(self, scaled: Tensor) -> Tensor:
        outputs: Tensor = self.rest(self.hidden(scaled))
        return outputs


def decoder_for(spec: SmallSpec, inputs: int) -> nn.Module:
    """Build the decoder, which is the dense layers reversed."""
    last = nn.Linear(spec.dense[0], max(spec.side, 1) ** 2 * spec.colours)
    return nn.Sequential(_dense(inputs, *spec.dense[::-1]), last, *[nn.Tanh()] * bool(spec.side))


class SmallTail(nn.Module):
    """It maps rows, as the trunk or the modality gives them, to the embeddings that are scored."""

    def __init__(
        self, spec: SmallSpec, encoder: SmallEncoder | None = None, decoder: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.spec, self.encoder = spec, encoder or SmallEncoder(spec)
        if spec.output == "residual":
            self.decoder = decoder or decoder_for(spec, spec.content)

    def forward(self, rows: Tensor) -> Tensor:
        spec, encoder = self.spec, self.encoder
        grey = spec.side and spec.colours == 1 and not spec.counts
        scaled = encoder.scaled(grey_of(rows) if grey else rows)
        if spec.output == "hidden":
            return encoder.hidden(scaled)
        content: Tensor = encoder(scaled)[:, : spec.content]
        return self.decoder(content) - scaled if spec.output == "residual" else content


def _convolutions(spec: SmallSpec) -> tuple[nn.Sequential, int]:
    layers: list[nn.Module] = [nn.ConstantPad2d(_PADDING, -1)]
    side = spec.side + 2 * _PADDING
    for before, after in pairwise((spec.colours, *_CHANNELS)):
        # ReLU after the pooling gives what it would before it, for a quarter of the work.
        layers += [nn.Conv2d(before, after, 4, bias=False), nn.BatchNorm2d(after)]
        layers += [nn.MaxPool2d(3, 2, 1), nn.ReLU(inplace=True)]
        side = (side - 2) // 2
    if side > _LARGEST_MAP:
        step = -(-side // _LARGEST_MAP)
        layers.append(nn.AvgPool2d(step, ceil_mode=True))
        side = -(-side // step)
    return nn.Sequential(*layers), side**2 * _CHANNELS[-1]


def _dense(*widths: int) -> nn.Sequential:
    layers = (
        (nn.Linear(before, after, bias=False), nn.BatchNorm1d(after), nn.ReLU(inplace=True))
        for before, after in pairwise(widths)
    )
    return nn.Sequential(*(part for layer in layers for part in layer))
