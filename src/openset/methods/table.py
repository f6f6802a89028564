"""The methods by name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from openset.base.errors import OpensetError
from openset.data.images import Source
from openset.encoding.encoder import Encoder
from openset.methods.frozen import FrozenSettings, frozen_encoder
from openset.methods.recipe import MethodSettings, Recipe


@dataclass(frozen=True)
class Method:
    """How the encoder is got, and which scorer goes on top unless the user names one."""

    settings: type[MethodSettings]
    encoder: Callable[[Sequence[Source], Recipe, Any], Encoder]
    one_class_scorer: str
    many_class_scorer: str
    cluster_scorer: str

    def scorer_for(self, classes: int | None) -> str:
        """``classes`` is None where they are to be found by clustering."""
        if classes is None:
            return self.cluster_scorer
        return self.one_class_scorer if classes == 1 else self.many_class_scorer


METHODS = {
    "auto": Method(FrozenSettings, frozen_encoder, "mahalanobis", "blend", "blend"),
    "frozen": Method(FrozenSettings, frozen_encoder, "knn", "knn", "knn"),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise OpensetError(f"no method named {name!r}; choose among {', '.join(METHODS)}")
    return METHODS[name]
