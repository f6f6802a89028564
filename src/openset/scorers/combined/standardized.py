"""Weighing a table's columns by how much the training rows vary in each.

A number is measured in standard deviations within the classes. A category is weighed by how rare
it is: with q the share of the rows whose category is at most as common, its flag counts as
1 / sqrt(q). So a new category stands out in a column that never had a rare one, and does not where
rare ones are usual. Any change in a column that never varied is far away.

This is learned with the scorer, and so without the rows that calibrate. A calibration row with a
value that no other row has is then as strange as a new row with such a value, and the rate holds.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.modalities.table.scales import DampedScale
from openset.samples.outputs import EMBEDDING
from openset.samples.table import Samples
from openset.scorers.adjustments.wrappers import Wrapper
from openset.scorers.general.mahalanobis import Whitening
from openset.scorers.recipe import Recipe
from openset.scorers.scorer import Scorer, Scores, Written

_REACH = 8  # standard deviations from the classes' means, beyond which a cell is damped
_LEAST_SPREAD = 1e-6  # of a constant's size: well above the rounding of single precision
_SHRINKAGE = 0.2  # of the covariance that the whitening undoes


@dataclass(frozen=True)
class Standardizer:
    scale: DampedScale
    centre: Floats

    def __call__(self, rows: Floats) -> Floats:
        return self.scale(rows - self.centre)


@dataclass(frozen=True)
class Standardized(Wrapper):
    """The inner scorer sees the rows standardized, and then whitened."""

    standardizer: Standardizer
    whitening: Whitening

    def features(self, embeddings: Floats) -> Floats:
        """Give the standardized rows, in which each coordinate still stands for one column."""
        return self.standardizer(embeddings)

    def score(self, features: Floats) -> Scores:
        return self.inner.score(self.whitening(self.standardizer(features)))

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        centred = g.Sub(outputs[EMBEDDING], self.standardizer.centre)
        whitened = self.whitening.to_onnx(g, self.standardizer.scale.to_onnx(g, centred))
        return self.inner.outputs_to_onnx(g, {EMBEDDING: whitened})


@dataclass(frozen=True, kw_only=True)
class WithStandardizing(Recipe):
    """It fits the scorer on standardized rows.

    Attributes
    ----------
    flag_sets
        For each coordinate, the number of the column whose flag it is, or -1 if it is a number.
    whiten
        Whether to undo most of the correlation between the columns too, for a scorer that does not.
    """

    flag_sets: Ints
    whiten: bool

    def fit_plain(self, training: Samples, rng: np.random.Generator) -> Scorer:
        standardizer = fit_standardizer(training, self.flag_sets)
        training = training.with_embeddings(standardizer(training.embeddings))
        residuals = training.embeddings - training.centroids()[training.labels]
        freedom = len(training) - training.class_count if self.whiten else 0
        whitening = Whitening.fit(residuals, freedom, _SHRINKAGE)
        whitened = training.with_embeddings(whitening(training.embeddings))
        return Standardized(super().fit_plain(whitened, rng), standardizer, whitening)


def fit_standardizer(samples: Samples, flag_sets: Ints) -> Standardizer:
    rows = samples.embeddings.astype(np.float64)
    centre = rows.mean(axis=0)
    means = samples.centroids()
    # The spread among all rows counts as one more row, so that a few rows a class are enough.
    squares = ((rows - means[samples.labels]) ** 2).sum(axis=0) + rows.var(axis=0)
    spreads = np.sqrt(squares / (len(rows) - samples.class_count + 1))
    for column in np.unique(flag_sets[flag_sets >= 0]):
        flags = flag_sets == column
        spreads[flags] = np.sqrt(
            _shares_as_rare(np.count_nonzero(rows[:, flags], axis=0), len(rows))
        )
    varies = np.ptp(rows, axis=0) > 0
    usual = np.median(spreads[varies]) if varies.any() else 1
    least = _LEAST_SPREAD * np.where(varies, usual, np.maximum(usual, np.abs(centre)))
    spreads = np.maximum(spreads, least)
    low = means.min(axis=0) - centre - _REACH * spreads
    high = means.max(axis=0) - centre + _REACH * spreads
    return Standardizer(DampedScale(low, high, spreads), centre)


def _shares_as_rare(counts: Ints, rows: int) -> Floats:
    """Give the share of rows whose category is at most as common as each, counting a new row too.

    For a category that is in no row, this is Good and Turing's estimate of the chance of a new one.
    """
    shares: Floats = ((counts <= np.maximum(counts, 1)[:, None]) @ counts + 1) / (rows + 1)
    return shares
