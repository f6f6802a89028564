"""Two kinds of evidence of a defect that come from a picture as a whole, and not from one place.

The embedding from an encoder of patches has two halves. The first is the backbone's feature for the
whole picture, which ``WholePicture`` compares with those of good pictures. The second is the mean
of the picture's patches, from which ``Amount`` tells how much of the picture the uncommon ones
take.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.samples.splits import subsample
from openset.samples.table import Samples
from openset.scorers.general.mahalanobis import Whitening
from openset.scorers.numerics.geometry import Points, probabilities_of, unit_length
from openset.scorers.numerics.kernel import MOST_ROWS
from openset.scorers.numerics.neighbours import squared_lengths
from openset.scorers.patches.patch_bank import mean_patches

# The shrinkage of the covariance of the whole-picture features.
_SHRINKAGE = 0.3
# The whole look is the mean distance to so many nearest pictures.
_NEIGHBOURS = 2
# The r of the amount's formula, as a share of the total variance.
_RIDGE = 0.1
# The amount's spread is widened until Student's t and the normal agree at so many deviations.
_MATCHED_DEVIATIONS = 3
# A spread up to this is only rounding, and is replaced by 1.
_NO_SPREAD = 1e-10


@dataclass(frozen=True)
class WholePicture:
    """The good pictures' whole-picture features, to measure a new picture's whole look against.

    Attributes
    ----------
    whitening : Whitening
        The map that makes the ways in which good pictures vary count for less.
    points : Points
        The good pictures' whitened features, with their classes.
    """

    whitening: Whitening
    points: Points

    @classmethod
    def fit(cls, samples: Samples, rng: np.random.Generator) -> Self:
        """Whiten and store the whole-picture features of good pictures.

        Parameters
        ----------
        samples : Samples
            The good pictures, with their embeddings.
        rng : numpy.random.Generator
            The source of the draw, if there are more than ``MOST_ROWS`` pictures.

        Returns
        -------
        WholePicture
            The stored pictures.
        """
        subset = samples[subsample(samples.labels, rng, MOST_ROWS)]
        rows = _whole_features(subset.embeddings)
        subset = subset.with_embeddings(rows)
        residuals = rows - subset.centroids()[subset.labels]
        whitening = Whitening.fit(residuals, len(subset) - subset.class_count, _SHRINKAGE)
        return cls(whitening, Points.of(whitening(rows).astype(np.float32), subset.labels))

    def score(self, embeddings: Floats) -> tuple[Floats, Floats]:
        """Measure how far each picture's whole look is from the good ones, and name its class.

        Parameters
        ----------
        embeddings : ndarray of shape (n_pictures, 2 * width)
            The pictures' embeddings, of which the first half is used.

        Returns
        -------
        distances : ndarray of shape (n_pictures,)
            The mean distance to the two nearest good pictures.
        probabilities : ndarray of shape (n_pictures, n_classes)
            The class probabilities, by the distance to each class's nearest picture.
        """
        nearest = self.points.nearest(self.whitening(_whole_features(embeddings)), _NEIGHBOURS)
        return nearest.distances.mean(axis=1), probabilities_of(nearest.class_distances)

    def to_onnx(self, g: GraphBuilder, whole: str) -> tuple[str, str]:
        """Write ``score`` for one picture in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        whole : str
            The name of the first half of the picture's embedding, a float64 vector.

        Returns
        -------
        distance : str
            The name of the mean distance to the nearest good pictures.
        label : str
            The name of the nearest picture's class.
        """
        return self.points.to_onnx(g, self.whitening.to_onnx(g, whole), _NEIGHBOURS)


@dataclass(frozen=True)
class Amount:
    """A measure of how much of a picture the uncommon kinds of patch take, such as parts on a tray.

    The third moment of the centred patches, a = E[|x|^2 x], points from the common kinds of patch
    towards the uncommon ones. A picture's mean patch is projected on (S + r I)^-1 a, where S is the
    covariance of the mean patch among good pictures, and r is a ridge.

    Attributes
    ----------
    axis : ndarray of shape (width,)
        That direction, at unit length.
    centres : ndarray of shape (n_classes,)
        The mean projection of each class's good pictures.
    spreads : ndarray of shape (n_classes,)
        The standard deviation to expect of the projection in new good pictures of each class.
    """

    axis: Floats
    centres: Floats
    spreads: Floats

    @classmethod
    def fit(cls, samples: Samples, patches: Floats) -> Self:
        """Find the axis, and how good pictures vary along it.

        Parameters
        ----------
        samples : Samples
            The good pictures, with their embeddings.
        patches : ndarray of shape (n_drawn, width)
            A draw of their patches, each less its picture's mean patch.

        Returns
        -------
        Amount
            The fitted measure.
        """
        from scipy.special import ndtr, stdtrit

        means = samples.with_embeddings(mean_patches(samples.embeddings).astype(np.float64))
        centroids = means.centroids()
        counts = np.bincount(samples.labels)
        residuals = means.embeddings - centroids[samples.labels]
        scatter = residuals.T @ residuals
        ridge = _RIDGE * scatter.trace() or 1
        scatter[np.diag_indices_from(scatter)] += ridge
        inverse = np.linalg.inv(scatter)
        third_moment = squared_lengths(patches) @ patches
        axis = unit_length((inverse @ third_moment)[None])[0]

        # The axis was chosen to make these residuals small, so each is taken as if left out.
        # ``growth`` undoes a picture's pull on its class mean, and ``leverage`` that on the axis.
        growth = (counts / (counts - 1).clip(1))[samples.labels]
        leverage = growth * (residuals @ inverse * residuals).sum(axis=1)
        left_out_residuals = growth * (residuals @ axis) / (1 - leverage)
        squares = np.bincount(samples.labels, left_out_residuals**2)
        # The variance among all the classes counts as one more picture of each.
        variances = (squares + squares.sum() / len(samples)) / (counts + 1)
        # A spread that rests on few pictures is uncertain, and is widened as Student's t is.
        freedom = len(samples) - len(counts)
        t_quantile = stdtrit(max(1, freedom), ndtr(_MATCHED_DEVIATIONS))
        spreads = np.sqrt(variances) * t_quantile / _MATCHED_DEVIATIONS
        return cls(axis, centroids @ axis, np.where(spreads > _NO_SPREAD, spreads, 1))

    def score(self, embeddings: Floats, labels: Ints) -> Floats:
        """Measure how far each picture's amount is from that of its class.

        Parameters
        ----------
        embeddings : ndarray of shape (n_pictures, 2 * width)
            The pictures' embeddings, of which the second half is used.
        labels : ndarray of shape (n_pictures,)
            The number of the class that each picture is closest to.

        Returns
        -------
        ndarray of shape (n_pictures,)
            The distance in standard deviations, whether the picture has too much or too little.
        """
        gaps = mean_patches(embeddings) @ self.axis - self.centres[labels]
        return np.abs(gaps / self.spreads[labels])

    def to_onnx(self, g: GraphBuilder, mean: str, label: str) -> str:
        """Write ``score`` for one picture in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        mean : str
            The name of the picture's mean patch, a float64 vector.
        label : str
            The name of the number of its closest class.

        Returns
        -------
        str
            The name of the distance, a float64 scalar.
        """
        gap = g.Sub(g.sum(g.Mul(mean, self.axis)), g.Gather(self.centres, label))
        return g.Abs(g.Div(gap, g.Gather(self.spreads, label)))


def _whole_features(embeddings: Floats) -> Floats:
    return embeddings[:, : embeddings.shape[1] // 2]
