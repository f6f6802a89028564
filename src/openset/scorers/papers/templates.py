"""The scorer ``templates``: the distance to the nearest of a few samples drawn from each class.

This is the decision rule of Perera and Patel, "Learning Deep Features for One-Class
Classification". The nearest template also names the class.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import PositiveInt

from openset.base.settings import Settings
from openset.samples.table import Samples
from openset.scorers.general.centroid import Centroid
from openset.scorers.numerics.geometry import Points


class TemplatesSettings(Settings):
    """The settings of the scorer ``templates``.

    Attributes
    ----------
    templates : int, default=40
        The number of training samples that are drawn from each class. A smaller class gives them
        all.
    """

    templates: PositiveInt = 40


@dataclass(frozen=True)
class Templates(Centroid):
    """Novelty is the distance to the nearest template. ``points`` holds the templates."""

    settings = TemplatesSettings

    @classmethod
    def fit(cls, samples: Samples, settings: TemplatesSettings, rng: np.random.Generator) -> Self:
        members = (np.flatnonzero(samples.labels == label) for label in range(samples.class_count))
        drawn = np.concatenate([rng.permutation(rows)[: settings.templates] for rows in members])
        return cls(Points(samples.embeddings[drawn], samples.labels[drawn]))
