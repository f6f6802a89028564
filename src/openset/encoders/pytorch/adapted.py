"""The tail that DOC trains: a backbone's last layers, then a residual adapter."""

from torch import Tensor, channels_last, nn, ones
from torch.compiler import is_exporting

from openset.encoders.networks.specs import AdaptedSpec
from openset.encoders.pytorch.embedder import blank_backbone
from openset.encoders.pytorch.layers import cut_off


class Adapter(nn.Module):
    """A learned linear correction of features, which starts as the identity.

    It computes x + s g(x / s), where s is the features' usual size and g is linear and of low rank.
    There is no ReLU inside g, because with one the adapter learns a few dozen samples by heart.

    Parameters
    ----------
    width : int
        The number of features that it takes and gives.
    hidden : int
        The rank of g.

    Attributes
    ----------
    usual_size : Tensor of shape (1,)
        The scale s. It is 1 until the trainer sets it, and is stored with the weights.
    """

    usual_size: Tensor

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("usual_size", ones(1))
        self.inner = nn.Linear(width, hidden)
        self.outer = nn.Linear(hidden, width)
        for parameter in self.outer.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        """Add the learned correction to the features.

        Parameters
        ----------
        features : Tensor of shape (n_samples, width)
            The backbone's pooled features.

        Returns
        -------
        Tensor of shape (n_samples, width)
            The corrected features.
        """
        change: Tensor = self.outer(self.inner(features / self.usual_size))
        return features + self.usual_size * change


class AdaptedTail(nn.Module):
    """DOC's tail, which maps the trunk's flattened activations to embeddings.

    It is put into evaluation mode and trained in that mode, since batches of one class would shift
    the statistics of batch normalisation.

    Parameters
    ----------
    spec : AdaptedSpec
        The shape of the trunk's output, and the layer that the embedding is taken from.
    layers : torch.nn.Sequential
        The backbone's last layers, which may be none. For "fc6" the very last is left out.
    adapter : Adapter, optional
        The adapter that follows the layers. It is left out for "fc6".
    head : torch.nn.Linear, optional
        The classifier head that follows the adapter. It is used only for "fc8".
    """

    def __init__(
        self,
        spec: AdaptedSpec,
        layers: nn.Sequential,
        adapter: Adapter | None = None,
        head: nn.Linear | None = None,
    ) -> None:
        super().__init__()
        self.shape = spec.shape
        kept_layers = list(layers)[:-1] if spec.layer == "fc6" else list(layers)
        self.layers = nn.Sequential(*kept_layers)
        self.adapter = nn.Identity() if adapter is None or spec.layer == "fc6" else adapter
        self.head = head if head and spec.layer == "fc8" else nn.Identity()
        self.eval()

    def forward(self, rows: Tensor) -> Tensor:
        """Compute embeddings from the trunk's output.

        Parameters
        ----------
        rows : Tensor of shape (n_samples, n_activations)
            Each sample's activations, flattened from ``spec.shape``.

        Returns
        -------
        Tensor of shape (n_samples, n_features)
            The output of the layer that the spec names. For "fc8" these are the head's logits.
        """
        maps = rows.unflatten(1, self.shape)
        # On a CPU, convolutions are a third faster with the channels last in memory.
        if maps.ndim == 4 and maps.is_cpu and not is_exporting():
            maps = maps.contiguous(memory_format=channels_last)
        pooled = self.layers(maps).flatten(1)
        features: Tensor = self.head(self.adapter(pooled))
        return features


def blank_adapted(spec: AdaptedSpec) -> AdaptedTail:
    """Build DOC's tail with untrained weights, for stored weights to be loaded into.

    Parameters
    ----------
    spec : AdaptedSpec
        The tail's architecture.

    Returns
    -------
    AdaptedTail
        The module, in evaluation mode.
    """
    cut = spec.trunk.cut
    layers = cut_off(blank_backbone(spec.trunk), cut).last_layers if cut else nn.Sequential()
    adapter = Adapter(spec.width, spec.adapter) if spec.adapter else None
    return AdaptedTail(spec, layers, adapter, nn.Linear(spec.width, spec.classes))
