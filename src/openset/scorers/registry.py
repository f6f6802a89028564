"""The scorers and their wrappers by name. The names are part of the model file's format."""

from collections import ChainMap
from collections.abc import Mapping

from openset.base.errors import OpensetError
from openset.scorers.adjustments import ByClass, Counterexamples, Discriminant, Mapped, Wrapper
from openset.scorers.blend import Blend
from openset.scorers.centroid import Centroid
from openset.scorers.cosine import Cosine
from openset.scorers.defects import Defects
from openset.scorers.gmm import Mixture
from openset.scorers.guard import ClassifierSigns, Guarded
from openset.scorers.iforest import IsolationForest
from openset.scorers.knfst import Knfst
from openset.scorers.knn import Knn
from openset.scorers.mahalanobis import Mahalanobis
from openset.scorers.memory import Memory
from openset.scorers.ocnn import OneClassNetwork
from openset.scorers.ocsvm import OneClassSvm
from openset.scorers.openmax import OpenMax
from openset.scorers.own import OWN, Own
from openset.scorers.prototype import Prototype
from openset.scorers.rarity import Rarity
from openset.scorers.residual import Residual
from openset.scorers.scorer import Scorer
from openset.scorers.standardized import Standardized
from openset.scorers.summary_distance import SummaryDistance
from openset.scorers.support import Support
from openset.scorers.svdd import Svdd
from openset.scorers.templates import Templates
from openset.scorers.tuned_support import TunedSupport

SCORERS: dict[str, type[Scorer]] = {
    "blend": Blend,
    "centroid": Centroid,
    "cosine": Cosine,
    "defects": Defects,
    "gmm": Mixture,
    "iforest": IsolationForest,
    "knfst": Knfst,
    "knn": Knn,
    "mahalanobis": Mahalanobis,
    "ocnn": OneClassNetwork,
    "ocsvm": OneClassSvm,
    "openmax": OpenMax,
    "prototype": Prototype,
    "rarity": Rarity,
    "residual": Residual,
    "support": Support,
    "svdd": Svdd,
    "templates": Templates,
}
# A model may also have the caller's own detector, or a scorer that can no longer be fitted.
STORED_SCORERS: Mapping[str, type[Scorer]] = ChainMap(SCORERS, {OWN: Own, "memory": Memory})
WRAPPERS: dict[str, type[Wrapper]] = {
    "counterexamples": Counterexamples,
    "discriminant": Discriminant,
    "by_class": ByClass,
    "classifier_signs": ClassifierSigns,
    "guarded": Guarded,
    "mapped": Mapped,
    "standardized": Standardized,
    "summary_distance": SummaryDistance,
    "tuned_support": TunedSupport,
}


def scorer_named(name: str) -> type[Scorer]:
    if name not in SCORERS:
        raise OpensetError(f"no scorer named {name!r}; choose among {', '.join(SCORERS)}")
    return SCORERS[name]
