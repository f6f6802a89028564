"""The scorers by name. The names are part of the model file's format."""

from openset.base.errors import OpensetError
from openset.scoring.blend import Blend
from openset.scoring.centroid import Centroid
from openset.scoring.knn import Knn
from openset.scoring.mahalanobis import Mahalanobis
from openset.scoring.scorer import Scorer
from openset.scoring.templates import Templates

SCORERS: dict[str, type[Scorer]] = {
    "blend": Blend,
    "centroid": Centroid,
    "knn": Knn,
    "mahalanobis": Mahalanobis,
    "templates": Templates,
}


def scorer_named(name: str) -> type[Scorer]:
    if name not in SCORERS:
        raise OpensetError(f"no scorer named {name!r}; choose among {', '.join(SCORERS)}")
    return SCORERS[name]
