"""The small network that Feature Decoupling and the autoencoder train, and its decoder."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from openset.encoders.networks.specs import SmallSpec

_CHANNELS = (32, 64)  # the outputs of the two convolutions
_PADDING = 2  # the cells that are added along each edge of the input
_LARGEST_MAP = 16  # larger maps are averaged down, which bounds the first dense layer


def grey_of(colours: Tensor) -> Tensor:
    """Convert RGB pixels to grey. Every step is exact in float32, so all devices agree.

    Parameters
    ----------
    colours : Tensor of shape (n_samples, n_pixels * 3)
        The red, green and blue bytes of each pixel in turn.

    Returns
    -------
    Tensor of shape (n_samples, n_pixels)
        The grey levels, as floats that hold whole numbers from 0 to 255.
    """
    red, green, blue = colours.float().unflatten(1, (-1, 3)).unbind(2)
    return torch.floor((77 * red + 150 * green + 29 * blue + 128) / 256)


class SmallEncoder(nn.Module):
    """A small network that gives a sample's content features and transformation features.

    A square of cells goes through two convolutions and then dense layers. A backbone's features go
    through the dense layers alone.

    Parameters
    ----------
    spec : SmallSpec
        The shape of the input, and the widths of the layers.

    Attributes
    ----------
    input_centre : Tensor of shape (1,) or (n_inputs,)
        What is subtracted from the input. It suits bytes until the trainer sets it.
    input_scale : Tensor of shape (1,)
        What the input is then divided by.
    """

    input_centre: Tensor
    input_scale: Tensor

    def __init__(self, spec: SmallSpec) -> None:
        super().__init__()
        self.spec = spec
        centre_count = 1 if spec.side else spec.colours
        self.register_buffer("input_centre", torch.full((centre_count,), 127.5))
        self.register_buffer("input_scale", torch.full((1,), 127.5))
        if spec.side:
            self.maps, width = _convolutions(spec)
        else:
            self.maps = nn.Sequential()
            width = spec.colours
        self.first = _dense(width, spec.dense[0])
        outputs = spec.content + spec.transformation
        self.rest = nn.Sequential(
            _dense(*spec.dense), nn.Linear(spec.dense[-1], outputs), nn.BatchNorm1d(outputs)
        )

    def scaled(self, rows: Tensor) -> Tensor:
        """Centre and scale the input, which makes cells run from -1 to 1.

        Parameters
        ----------
        rows : Tensor of shape (n_samples, n_inputs)
            Flattened squares with their colours last, or a backbone's features.

        Returns
        -------
        Tensor of shape (n_samples, n_inputs)
            The floats that ``hidden`` and ``forward`` take.
        """
        return (rows.float() - self.input_centre) / self.input_scale

    def hidden(self, scaled: Tensor) -> Tensor:
        """Run the network as far as its first dense layer.

        Parameters
        ----------
        scaled : Tensor of shape (n_samples, n_inputs)
            The output of ``scaled``.

        Returns
        -------
        Tensor of shape (n_samples, spec.dense[0])
            That layer's output, after batch normalisation and ReLU.
        """
        if side := self.spec.side:
            maps = self.maps(scaled.unflatten(1, (side, side, -1)).permute(0, 3, 1, 2))
            scaled = maps.permute(0, 2, 3, 1).flatten(1)
        hidden: Tensor = self.first(scaled)
        return hidden

    def forward(self, scaled: Tensor) -> Tensor:
        """Run the whole network.

        Parameters
        ----------
        scaled : Tensor of shape (n_samples, n_inputs)
            The output of ``scaled``.

        Returns
        -------
        Tensor of shape (n_samples, spec.content + spec.transformation)
            The content features, followed by the transformation features.
        """
        outputs: Tensor = self.rest(self.hidden(scaled))
        return outputs


def decoder_for(spec: SmallSpec, inputs: int) -> nn.Module:
    """Build an untrained decoder, which has the encoder's dense layers in reverse.

    Parameters
    ----------
    spec : SmallSpec
        The architecture of the encoder whose input is to be reconstructed.
    inputs : int
        The number of features that the decoder takes.

    Returns
    -------
    torch.nn.Module
        It maps features of shape (n_samples, inputs) to the encoder's scaled input. Cells are kept
        between -1 and 1.
    """
    last = nn.Linear(spec.dense[0], max(spec.side, 1) ** 2 * spec.colours)
    decoder = nn.Sequential(_dense(inputs, *spec.dense[::-1]), last)
    if spec.side:
        decoder.append(nn.Tanh())
    return decoder


class SmallTail(nn.Module):
    """The small network as a tail, which gives the embeddings that are scored.

    Parameters
    ----------
    spec : SmallSpec
        The architecture, and which output serves as the embedding.
    encoder : SmallEncoder, optional
        The trained network. By default an untrained one is built, for weights to be loaded into.
    decoder : torch.nn.Module, optional
        The trained decoder, which only the output "residual" uses. It has the same default.
    """

    def __init__(
        self, spec: SmallSpec, encoder: SmallEncoder | None = None, decoder: nn.Module | None = None
    ) -> None:
        super().__init__()
        self.spec = spec
        self.encoder = encoder or SmallEncoder(spec)
        if spec.output == "residual":
            self.decoder = decoder or decoder_for(spec, spec.content)

    def forward(self, rows: Tensor) -> Tensor:
        """Compute embeddings.

        Parameters
        ----------
        rows : Tensor of shape (n_samples, n_inputs)
            Rows as the trunk or the modality gives them. RGB pixels are converted if the network
            takes grey ones.

        Returns
        -------
        Tensor of shape (n_samples, n_features)
            The content features, the first dense layer's output, or the reconstruction less the
            scaled input, as ``spec.output`` says.
        """
        spec = self.spec
        encoder = self.encoder
        takes_grey = spec.side and spec.colours == 1 and not spec.counts
        scaled = encoder.scaled(grey_of(rows) if takes_grey else rows)
        if spec.output == "hidden":
            return encoder.hidden(scaled)
        content: Tensor = encoder(scaled)[:, : spec.content]
        return self.decoder(content) - scaled if spec.output == "residual" else content


def _convolutions(spec: SmallSpec) -> tuple[nn.Sequential, int]:
    """Build the convolutional layers. Return them, and the length of their flattened output."""
    # In the scaled input, -1 stands for black, or for no calls.
    layers: list[nn.Module] = [nn.ConstantPad2d(_PADDING, -1)]
    side = spec.side + 2 * _PADDING
    for before, after in pairwise((spec.colours, *_CHANNELS)):
        # ReLU after the pooling gives what it would before it, for a quarter of the work.
        layers += [nn.Conv2d(before, after, 4, bias=False), nn.BatchNorm2d(after)]
        layers += [nn.MaxPool2d(3, 2, 1), nn.ReLU(inplace=True)]
        side = (side - 2) // 2
    if side > _LARGEST_MAP:
        step = math.ceil(side / _LARGEST_MAP)
        layers.append(nn.AvgPool2d(step, ceil_mode=True))
        side = math.ceil(side / step)
    return nn.Sequential(*layers), side**2 * _CHANNELS[-1]


def _dense(*widths: int) -> nn.Sequential:
    """Build dense layers from each width to the next, with batch normalisation and ReLU."""
    layers: list[nn.Module] = []
    for before, after in pairwise(widths):
        layers.append(nn.Linear(before, after, bias=False))
        layers += [nn.BatchNorm1d(after), nn.ReLU(inplace=True)]
    return nn.Sequential(*layers)
