"""Weighing a table's columns by how much the training rows vary in each.

A number is measured in standard deviations within the classes. A column of categories has a flag
for each, which is set in the rows of that category and 0 in the others.

A category is weighed by how rare it is: with q the share of the rows whose category is at most as
common, its flag counts as 1 / sqrt(q). So a new category stands out in a column that never had a
rare one, and does not where rare ones are usual. Any change in a column that never varied is far
away.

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

# A value is damped beyond so many standard deviations from the outermost class mean.
_REACH = 8
# The least spread of a column, as a share of the usual spread or of a constant column's value. It
# is well above the rounding of single precision.
_LEAST_SPREAD = 1e-6
# The shrinkage of the covariance that the whitening undoes.
_SHRINKAGE = 0.2


@dataclass(frozen=True)
class Standardizer:
    """The centre and the unit of each coordinate of a table's rows. Calling it standardizes rows.

    Attributes
    ----------
    scale : DampedScale
        The map that divides each centred coordinate by its spread, and damps very large values.
    centre : ndarray of shape (n_features,)
        The mean of the training rows.
    """

    scale: DampedScale
    centre: Floats

    def __call__(self, rows: Floats) -> Floats:
        return self.scale(rows - self.centre)


@dataclass(frozen=True)
class Standardized(Wrapper):
    """A wrapper whose inner scorer sees the rows standardized, and then whitened.

    Attributes
    ----------
    standardizer : Standardizer
        The map that puts all the columns in like units.
    whitening : Whitening
        The map that undoes most of their correlation. It changes nothing if that was not asked for.
    """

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
    """A recipe that fits the scorer on the standardized rows of a table.

    Attributes
    ----------
    flag_sets : ndarray of shape (n_features,)
        For each coordinate, the number of the column whose flag it is, or -1 if it is a number.
    whiten : bool
        Whether to undo most of the correlation between the columns too, for a scorer that does not.
    """

    flag_sets: Ints
    whiten: bool

    def fit_plain(self, training: Samples, rng: np.random.Generator) -> Scorer:
        standardizer = fit_standardizer(training, self.flag_sets)
        training = training.with_embeddings(standardizer(training.embeddings))
        residuals = training.embeddings - training.centroids()[training.labels]
        # With no degrees of freedom, the whitening changes nothing.
        freedom = len(training) - training.class_count if self.whiten else 0
        whitening = Whitening.fit(residuals, freedom, _SHRINKAGE)
        whitened = training.with_embeddings(whitening(training.embeddings))
        return Standardized(super().fit_plain(whitened, rng), standardizer, whitening)


def fit_standardizer(samples: Samples, flag_sets: Ints) -> Standardizer:
    """Learn the centre and the unit of each coordinate, as the module describes.

    Parameters
    ----------
    samples : Samples
        The training rows, with their labels.
    flag_sets : ndarray of shape (n_features,)
        For each coordinate, the number of the column whose flag it is, or -1 if it is a number.

    Returns
    -------
    Standardizer
        The map for these rows and for new ones.
    """
    rows = samples.embeddings.astype(np.float64)
    centre = rows.mean(axis=0)
    means = samples.centroids()
    # The spread among all rows counts as one more row, so that a few rows a class are enough.
    squares = ((rows - means[samples.labels]) ** 2).sum(axis=0) + rows.var(axis=0)
    spreads = np.sqrt(squares / (len(rows) - samples.class_count + 1))
    for column in np.unique(flag_sets[flag_sets >= 0]):
        flags = flag_sets == column
        category_counts = np.count_nonzero(rows[:, flags], axis=0)
        spreads[flags] = np.sqrt(_shares_as_rare(category_counts, len(rows)))
    varies = np.ptp(rows, axis=0) > 0
    usual_spread = np.median(spreads[varies]) if varies.any() else 1
    least = _LEAST_SPREAD * np.where(varies, usual_spread, np.maximum(usual_spread, np.abs(centre)))
    spreads = np.maximum(spreads, least)
    low = means.min(axis=0) - centre - _REACH * spreads
    high = means.max(axis=0) - centre + _REACH * spreads
    return Standardizer(DampedScale(low, high, spreads), centre)


def _shares_as_rare(counts: Ints, rows: int) -> Floats:
    """Give the share of rows whose category is at most as common as each, counting a new row too.

    For a category that is in no row, this is Good and Turing's estimate of the chance of a new one.
    """
    at_most_as_common = counts <= np.maximum(counts, 1)[:, None]
    shares: Floats = (at_most_as_common @ counts + 1) / (rows + 1)
    return shares
