"""The scorers by name. The names are part of the model file's format."""

from openset.base.errors import OpensetError
from openset.scoring.blend import Blend
from openset.scoring.centroid import Centroid
from openset.scoring.gmm import Mixture
from openset.scoring.iforest import IsolationForest
from openset.scoring.knfst import Knfst
from openset.scoring.knn import Knn
from openset.scoring.mahalanobis import Mahalanobis
from openset.scoring.memory import Memory
from openset.scoring.ocnn import OneClassNetwork
from openset.scoring.ocsvm import OneClassSvm
from openset.scoring.openmax import OpenMax
from openset.scoring.prototype import Prototype
from openset.scoring.residual import Residual
from openset.scoring.scorer import Scorer
from openset.scoring.support import Support
from openset.scoring.svdd import Svdd
from openset.scoring.templates import Templates

SCORERS: dict[str, type[Scorer]] = {
    "blend": Blend,
    "centroid": Centroid,
    "gmm": Mixture,
    "iforest": IsolationForest,
    "knfst": Knfst,
    "knn": Knn,
    "mahalanobis": Mahalanobis,
    "memory": Memory,
    "ocnn": OneClassNetwork,
    "ocsvm": OneClassSvm,
    "openmax": OpenMax,
    "prototype": Prototype,
    "residual": Residual,
    "support": Support,
    "svdd": Svdd,
    "templates": Templates,
}


def scorer_named(name: str) -> type[Scorer]:
    if name not in SCORERS:
        raise OpensetError(f"no scorer named {name!r}; choose among {', '.join(SCORERS)}")
    return SCORERS[name]
