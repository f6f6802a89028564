"""A backbone as one PyTorch module that maps the bytes of pictures to features."""

import copy
from typing import Any

import timm
from torch import Tensor, cat, nn, tensor

from openset.encoders.networks.specs import OWN, BackboneSpec
from openset.encoders.pytorch.layers import cut_off
from openset.encoders.pytorch.patch_features import local_features
from openset.encoders.pytorch.summary_features import summary_features


class Embedder(nn.Module):
    """A backbone together with the normalisation of its pixels, in evaluation mode.

    The names of its submodules, ``backbone`` and ``tuned``, start the names of the stored weights.

    Parameters
    ----------
    backbone : torch.nn.Module
        A timm network, or a caller's own module. Cutting it may change it in place.
    spec : BackboneSpec
        The normalisation, and which features to give.

    Attributes
    ----------
    pixel_mean : Tensor of shape (3, 1, 1)
        What is subtracted from the red, green and blue bytes.
    pixel_std : Tensor of shape (3, 1, 1)
        What they are then divided by.
    tuned : torch.nn.ModuleDict
        Copies of the last ``spec.tuned`` blocks, for trained weights to be loaded into.
    whole : bool
        Whether the backbone is an uncut timm network, whose classifier head must be skipped. This
        is unrelated to ``spec.whole``.
    """

    # These are not called "mean" and "std". In the exported graph, a buffer that is named like an
    # operator would clash with that operator's output.
    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, backbone: nn.Module, spec: BackboneSpec) -> None:
        super().__init__()
        self.whole = not spec.cut and spec.architecture != OWN
        self.spec = spec
        self.backbone: Any = cut_off(backbone, spec.cut).trunk if spec.cut else backbone
        self.tuned = last_blocks_of(backbone, spec.tuned)
        for name, values in (("pixel_mean", spec.mean), ("pixel_std", spec.std)):
            self.register_buffer(name, 255 * tensor(values).view(3, 1, 1), persistent=False)
        self.eval()

    def normalised(self, image: Tensor) -> Tensor:
        """Turn the bytes of pictures into the floats that the backbone takes.

        Parameters
        ----------
        image : Tensor of shape (n_samples, size, size, 3)
            RGB bytes.

        Returns
        -------
        Tensor of shape (n_samples, 3, size, size)
            The normalised pixels, with the channels first.
        """
        return (image.float().permute(0, 3, 1, 2) - self.pixel_mean) / self.pixel_std

    def forward(self, image: Tensor) -> Tensor:
        """Compute the features that the spec asks for.

        Parameters
        ----------
        image : Tensor of shape (n_samples, size, size, 3)
            RGB bytes.

        Returns
        -------
        Tensor of shape (n_samples, n_features) or (n_samples, n_rows, n_columns, width)
            By default, the pooled features that the classifier head would take. With ``spec.cut``,
            the flattened activations that the cut layers would take. With ``spec.summaries``, what
            ``summary_features`` gives. With ``spec.layers``, the grid that ``local_features``
            gives.
        """
        pixels = self.normalised(image)
        if self.spec.summaries:
            return summary_features(self.backbone, self.tuned, pixels)
        if self.spec.layers:
            return local_features(self.backbone, pixels, self.spec.layers, self.spec.whole)
        if self.whole:
            maps = self.backbone.forward_features(pixels)
            features: Tensor = self.backbone.forward_head(maps, pre_logits=True)
        else:
            features = self.backbone(pixels)
        return features.flatten(1)


class Pair(nn.Module):
    """Two backbones that see the same picture, and whose features are joined.

    Parameters
    ----------
    first : Embedder
        The backbone whose features come first.
    second : Embedder
        The other backbone, which takes pictures of the same size.
    """

    def __init__(self, first: Embedder, second: Embedder) -> None:
        super().__init__()
        self.first = first
        self.second = second

    def forward(self, image: Tensor) -> Tensor:
        """Compute both backbones' features.

        Parameters
        ----------
        image : Tensor of shape (n_samples, size, size, 3)
            RGB bytes.

        Returns
        -------
        Tensor of shape (n_samples, first_width + second_width)
            The two backbones' features side by side, each at unit length.
        """
        halves = [nn.functional.normalize(embedder(image).float()) for embedder in self.children()]
        return cat(halves, 1)


def last_blocks_of(backbone: Any, count: int) -> nn.ModuleDict:
    """Copy a transformer's last blocks, so that they can be tuned while the originals stay frozen.

    Parameters
    ----------
    backbone : torch.nn.Module
        A timm vision transformer. If ``count`` is 0, it may be any module.
    count : int
        The number of blocks to copy.

    Returns
    -------
    torch.nn.ModuleDict
        The copies in order, each under the number of its original, counted from 0.
    """
    if not count:
        return nn.ModuleDict()
    numbered_blocks = list(backbone.blocks.named_children())
    return nn.ModuleDict(copy.deepcopy(dict(numbered_blocks[-count:])))


def blank_backbone(spec: BackboneSpec) -> nn.Module:
    """Build a whole timm network with random weights, for stored weights to be loaded into.

    Parameters
    ----------
    spec : BackboneSpec
        Its architecture and timm's arguments. Any cut is not applied.

    Returns
    -------
    torch.nn.Module
        The network. Nothing is downloaded.

    Raises
    ------
    ValueError
        If the installed timm lacks the architecture, or if its name points to a source such as the
        hub.
    """
    if ":" in spec.architecture or not timm.is_model(spec.architecture):
        raise ValueError(f"timm {timm.__version__} has no architecture {spec.architecture!r}")
    arguments: dict[Any, Any] = spec.arguments
    return timm.create_model(spec.architecture, **arguments)
