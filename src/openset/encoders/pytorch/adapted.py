"""The tail that DOC trains: a backbone's last layers, then a residual adapter."""

from torch import Tensor, channels_last, nn, ones
from torch.compiler import is_exporting

from openset.encoders.networks.specs import AdaptedSpec
from openset.encoders.pytorch.embedder import blank_backbone
from openset.encoders.pytorch.layers import cut_off


class Adapter(nn.Module):
    """It computes x + s g(x / s), where s is the features' usual size, and starts as the identity.

    g is linear and of low rank. With a ReLU inside, it learns a few dozen samples by heart.
    """

    usual_size: Tensor

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.register_buffer("usual_size", ones(1))
        self.inner, self.outer = nn.Linear(width, hidden), nn.Linear(hidden, width)
        for parameter in self.outer.parameters():
            nn.init.zeros_(parameter)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.outer(self.inner(features / self.usual_size))
        return features + self.usual_size * change


class Adapted(nn.Module):
    """It maps the trunk's flattened activations to embeddings.

    It is always in evaluation mode: a batch of one class would shift batch-norm statistics.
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
        self.layers = nn.Sequential(*list(layers)[: -1 if spec.layer == "fc6" else None])
        self.adapter = nn.Identity() if adapter is None or spec.layer == "fc6" else adapter
        self.head = head if head and spec.layer == "fc8" else nn.Identity()
        self.eval()

    def forward(self, rows: Tensor) -> Tensor:
        maps = rows.unflatten(1, self.shape)
        if maps.ndim == 4 and maps.is_cpu and not is_exporting():  # convolutions are a third faster
            maps = maps.contiguous(memory_format=channels_last)
        pooled = self.layers(maps).flatten(1)
        features: Tensor = self.head(self.adapter(pooled))
        return features


def blank_adapted(spec: AdaptedSpec) -> Adapted:
    cut = spec.trunk.cut
    layers = cut_off(blank_backbone(spec.trunk), cut)[1] if cut else nn.Sequential()
    adapter = Adapter(spec.width, spec.adapter) if spec.adapter else None
    return Adapted(spec, layers, adapter, nn.Linear(spec.width, spec.classes))
