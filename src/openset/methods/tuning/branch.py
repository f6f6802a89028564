"""A trainable copy of a transformer's last blocks, and the frozen blocks that feed it."""

import math
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from openset.base.arrays import Array, Floats
from openset.base.streams import batched
from openset.encoders.networks.summaries import TUNED_COUNT, patch_weights
from openset.encoders.pytorch.embedder import last_blocks_of
from openset.encoders.pytorch.summary_features import first_tokens, tuned_features
from openset.training.batches import to_device
from openset.training.loop import mixed_precision

# A step sees a random share of each picture's patches, which is quicker and varies the pictures.
_SHARE_OF_PATCHES = 0.25
_PICTURES_AT_ONCE = 8


class Branch(nn.Module):
    """A trainable copy of a vision transformer's last blocks.

    It takes the tokens that the earlier, frozen blocks give, and turns them into features.

    Parameters
    ----------
    backbone : timm.models.VisionTransformer
        The pretrained network. Its last blocks are copied, so it stays as it is.
    depth : int
        The number of blocks to copy.

    Attributes
    ----------
    weights : Tensor of shape (n_means, n_patches)
        How much each patch counts in each of the means of patches that are among the features.
    """

    weights: Tensor

    def __init__(self, backbone: Any, depth: int) -> None:
        super().__init__()
        self.tuned = last_blocks_of(backbone, depth).requires_grad_()
        self.norm = backbone.norm
        weights = torch.from_numpy(patch_weights(backbone.patch_embed.grid_size[0]))
        self.register_buffer("weights", weights.to(self.norm.weight.device), persistent=False)

    def forward(self, rows: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        """Compute the features of a batch of pictures.

        Parameters
        ----------
        rows : Tensor of shape (n_pictures, n_tokens * width)
            Each picture's tokens from the frozen blocks, flattened, with the class token first.
        rng : numpy.random.Generator, default=None
            If given, each picture keeps only its class token and a random quarter of its patches,
            as in training. With None, all the patches are used.

        Returns
        -------
        Tensor of shape (n_pictures, n_features)
            The class token and the means of the patches, joined at unit length.
        """
        patches = self.weights.shape[1]
        tokens = rows.unflatten(1, (1 + patches, -1))
        weights = self.weights
        if rng:
            count = math.ceil(_SHARE_OF_PATCHES * patches)
            kept = to_device(rows.device, rng.random((len(rows), patches)).argsort()[:, :count])
            drawn = tokens[:, 1:].take_along_dim(kept[..., None], dim=1)
            tokens = torch.cat([tokens[:, :1], drawn], dim=1)
            # The weights of each picture's kept patches must sum to one again.
            weights = nn.functional.normalize(weights[:, kept].transpose(0, 1), p=1, dim=2)
        # On a CPU, the gradient of fused attention would take a quarter of a step's time.
        attention = sdpa_kernel(SDPBackend.MATH) if torch.is_grad_enabled() else nullcontext()
        with mixed_precision(rows.device), attention:
            features = tuned_features(self.tuned.values(), self.norm, tokens.float(), weights)
        # Each of the vectors has unit length, so this gives the joined row unit length too.
        return features.flatten(1) / math.sqrt(TUNED_COUNT)

    def features_of(self, rows: Iterable[Array]) -> Floats:
        """Compute the features of whole pictures, a few at a time and with no gradient.

        Parameters
        ----------
        rows : iterable of ndarray of shape (n_tokens * width,)
            Each picture's tokens, as ``frozen_tokens`` gives them.

        Returns
        -------
        ndarray of shape (n_pictures, n_features)
            The features, at unit length.
        """
        with torch.no_grad():
            batches = (np.stack(batch) for batch in batched(rows, _PICTURES_AT_ONCE))
            parts = [self(to_device(self.weights.device, batch)).cpu().numpy() for batch in batches]
        return np.concatenate(parts)

    def tensors(self) -> dict[str, Array]:
        """Give the trained weights, so that they can be stored with the backbone's own.

        Returns
        -------
        dict of str to ndarray
            The weights, by the names that they have in a stored network, which start with "tuned.".
        """
        state = self.tuned.state_dict(prefix="tuned.")
        return {name: tensor.cpu().numpy() for name, tensor in state.items()}


def frozen_tokens(embedder: Any, depth: int, pictures: Iterable[Array]) -> Iterator[Array]:
    """Run pictures through the blocks that are not trained.

    Parameters
    ----------
    embedder : torch.nn.Module
        The rebuilt backbone, together with its normalisation of pixels.
    depth : int
        The number of last blocks to leave out.
    pictures : iterable of ndarray
        Each picture's RGB pixels, at the backbone's size.

    Yields
    ------
    ndarray of shape (n_tokens * width,)
        One picture's tokens, flattened and in float16.
    """
    backbone = embedder.backbone
    device = backbone.norm.weight.device
    side = embedder.spec.size
    for batch in batched(pictures, _PICTURES_AT_ONCE):
        image = to_device(device, np.stack(batch).reshape(-1, side, side, 3))
        with torch.no_grad():
            tokens = first_tokens(backbone, embedder.normalised(image))
            with mixed_precision(device):
                tokens = backbone.blocks[:-depth](tokens)
        yield from tokens.flatten(1).half().cpu().numpy()
