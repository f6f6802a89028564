"""The scorers and their wrappers by name. The names are part of the model file's format."""

from collections import ChainMap
from collections.abc import Mapping

from openset.base.errors import OpensetError
from openset.scorers.adjustments.wrappers import (
    ByClass,
    Counterexamples,
    Discriminant,
    Mapped,
    Wrapper,
)
from openset.scorers.combined.guard import ClassifierSigns, Guarded
from openset.scorers.combined.standardized import Standardized
from openset.scorers.combined.summary_distance import SummaryDistance
from openset.scorers.combined.tuned_support import TunedSupport
from openset.scorers.general.blend import Blend
from openset.scorers.general.centroid import Centroid
from openset.scorers.general.cosine import Cosine
from openset.scorers.general.gmm import Mixture
from openset.scorers.general.knn import Knn
from openset.scorers.general.mahalanobis import Mahalanobis
from openset.scorers.general.rarity import Rarity
from openset.scorers.general.support import Support
from openset.scorers.own import OWN, OwnDetector
from openset.scorers.papers.iforest import IsolationForest
from openset.scorers.papers.knfst import Knfst
from openset.scorers.papers.ocnn import OneClassNetwork
from openset.scorers.papers.ocsvm import OneClassSvm
from openset.scorers.papers.openmax import OpenMax
from openset.scorers.papers.prototype import Prototype
from openset.scorers.papers.residual import Residual
from openset.scorers.papers.svdd import Svdd
from openset.scorers.papers.templates import Templates
from openset.scorers.patches.defects import Defects
from openset.scorers.patches.memory import Memory
from openset.scorers.scorer import Scorer

# The scorers that a user can choose, by the name that ``--scorer`` takes.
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
STORED_SCORERS: Mapping[str, type[Scorer]] = ChainMap(SCORERS, {OWN: OwnDetector, "memory": Memory})
# The wrappers that a fit may put around a scorer, by the name that a model file records.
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
    """Look up a scorer that can be fitted.

    Parameters
    ----------
    name : str
        The name that ``--scorer`` takes, which is a key of ``SCORERS``.

    Returns
    -------
    type of Scorer
        The scorer's class.

    Raises
    ------
    OpensetError
        If no scorer has that name.

    Examples
    --------
    >>> scorer_named("knn").settings()
    KnnSettings(neighbours=2)
    """
    if name not in SCORERS:
        raise OpensetError(f"no scorer named {name!r}; choose among {', '.join(SCORERS)}")
    return SCORERS[name]
