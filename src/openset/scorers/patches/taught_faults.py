"""Learning from faulty examples which strange patches are faults, and which are harmless.

Every picture has a few strangest patches. Those of good parts are dust, glints and the like. A
kernel ridge regression tells the examples' patches from those, by their direction after whitening.
It looks only at what a patch shows, so it finds a fault anywhere in the frame and on other parts.

The user does not say where an example's fault is. So the fault is taken to be that one of its
strangest patches which is most like those of the other examples, and least like those of good
parts.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from openset.base.arrays import Array, Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.samples.patch_store import QuantisedRows
from openset.scorers.numerics.geometry import unit_length

# So many of a picture's strangest patches are compared with the taught faults.
STRANGEST = 8
# The most faulty examples that are learned, and the most good pictures that they are told from.
MOST_FAULTY = 200
MOST_GOOD = 100

# So many of a training picture's strangest patches are learned from.
_CANDIDATES = 6
# A picture's evidence is the mean of so many of its highest responses.
_BEST = 2
# A candidate's likeness to other patches is its mean cosine with so many of the most similar.
_NEIGHBOURS = 2
# A candidate loses this much cosine similarity for each patch of its picture that is stranger.
_RANK_COST = 0.03
# The regression's penalty.
_RIDGE = 0.1


@dataclass(frozen=True)
class TaughtFaults:
    """A regression that responds to patches which look like the user's examples of faults.

    It is false in a condition if nothing was taught.

    Attributes
    ----------
    points : QuantisedRows
        The faulty patches and then the harmless ones, whitened, at unit length and in 8 bits. There
        are none if nothing was taught.
    weights : ndarray of shape (n_points,)
        Each point's weight in the regression.

    Raises
    ------
    ValueError
        If there is not one weight for each point, as in a damaged model file.
    """

    points: QuantisedRows
    weights: Floats

    def __post_init__(self) -> None:
        if self.weights.shape != self.points.steps.shape:
            raise ValueError("its taught patches and their weights do not agree")

    @classmethod
    def none(cls, width: int) -> Self:
        """Make the regression of a scorer that was taught no faults.

        Parameters
        ----------
        width : int
            The number of features of a patch.

        Returns
        -------
        TaughtFaults
            One with no points, whose every response is 0.
        """
        return cls(QuantisedRows.of(np.zeros((0, width), np.float32)), np.zeros(0, np.float32))

    @classmethod
    def fit(cls, faulty: Floats, good: Floats) -> Self:
        """Learn to tell the likeliest fault of each example from the patches of good pictures.

        Parameters
        ----------
        faulty : ndarray of shape (n_examples, n_patches, width)
            The ``directions`` of each faulty example's strangest patches, the strangest first.
        good : ndarray of shape (n_pictures, n_patches, width)
            The same for good pictures.

        Returns
        -------
        TaughtFaults
            A regression whose target is 1 at the faults, and 0 at the good pictures' patches.
        """
        harmless = np.concatenate(good[:, :_CANDIDATES])
        faults = _likeliest_faults(faulty[:, :_CANDIDATES], harmless)
        points = QuantisedRows.of(np.concatenate([faults, harmless]))
        gram = _kernel(points.values, points.values).astype(np.float64)
        is_fault = np.arange(len(gram)) < len(faults)
        weights = np.linalg.solve(gram + _RIDGE * np.eye(len(gram)), is_fault.astype(float))
        return cls(points, weights.astype(np.float32))

    def __bool__(self) -> bool:
        return bool(len(self.weights))

    def responses(self, patches: Floats) -> Floats:
        """Measure how much each patch looks like a taught fault.

        Parameters
        ----------
        patches : ndarray of shape (n_pictures, n_patches, width)
            The ``directions`` of each picture's strangest patches.

        Returns
        -------
        ndarray of shape (n_pictures, n_patches)
            About 0 for a harmless or unrelated patch, and up to about 1 for a fault.
        """
        responses: Floats = _kernel(patches, self._values) @ self.weights
        return responses

    def responses_in_onnx(self, g: GraphBuilder, whitened: str) -> str:
        """Write ``responses`` for one picture in an ONNX graph.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        whitened : str
            The name of the picture's strangest patches, whitened but not yet at unit length.

        Returns
        -------
        str
            The name of the responses, a float32 vector.
        """
        # This is ``_kernel``, exp(cosine - 1) - exp(-1), and then the weighted sum.
        cosines = g.MatMul(g.LpNormalization(whitened), self._values.T)
        return g.MatMul(g.Sub(g.Exp(g.Sub(cosines, 1.0)), float(np.exp(-1))), self.weights)

    @cached_property
    def _values(self) -> Floats:
        return self.points.values


def strangest_cells(anomaly_map: Floats) -> Ints:
    """Find the few highest cells of an anomaly map.

    Parameters
    ----------
    anomaly_map : ndarray of shape (n_rows, n_columns)
        The score of each patch.

    Returns
    -------
    ndarray of shape (n_patches,)
        Up to ``STRANGEST`` positions in the flattened map, the highest first.
    """
    return np.argsort(-anomaly_map, axis=None, kind="stable")[:STRANGEST]


def directions(patches: Array, whitening: Floats) -> Floats:
    """Whiten patches and scale them to unit length, as the regression takes them.

    Parameters
    ----------
    patches : ndarray of shape (..., width)
        Patches less their picture's mean patch. One that was not kept is NaN, and becomes zero.
    whitening : ndarray of shape (width, width)
        The memory bank's whitening.

    Returns
    -------
    ndarray of shape (..., width)
        The direction of each patch.
    """
    rows = np.nan_to_num(patches).reshape(-1, len(whitening)) @ whitening
    return unit_length(rows).reshape(patches.shape)


def evidence_of(responses: Floats) -> Floats:
    """Reduce the responses of each picture's patches to one number.

    Parameters
    ----------
    responses : ndarray of shape (n_pictures, n_patches)
        How much each of a picture's strangest patches looks like a fault.

    Returns
    -------
    ndarray of shape (n_pictures,)
        The mean of each picture's two highest responses.
    """
    evidence: Floats = np.sort(responses, axis=-1)[..., -_BEST:].mean(axis=-1, dtype=np.float64)
    return evidence


def evidence_in_onnx(g: GraphBuilder, responses: str) -> str:
    """Write ``evidence_of`` for one picture in an ONNX graph.

    Parameters
    ----------
    g : GraphBuilder
        The graph to add the nodes to.
    responses : str
        The name of the picture's responses, a vector.

    Returns
    -------
    str
        The name of the evidence, a float64 scalar.
    """
    best, _ = g.multi_output(2, "TopK", responses, g.Min(g.Shape(responses), [_BEST]))
    return g.cast(g.mean(best), np.float64)


def _kernel(first: Floats, second: Floats) -> Floats:
    """Compare unit vectors by a Gaussian kernel, lowered so that orthogonal ones give zero."""
    values: Floats = np.exp(first @ second.T - 1) - np.float32(np.exp(-1))
    return values


def _likeliest_faults(candidates: Floats, harmless: Floats) -> Floats:
    """Choose one patch of each example as its fault, by the rule in the module's docstring."""
    examples = np.arange(len(candidates))
    like_harmless = np.sort(candidates @ harmless.T)[..., -_NEIGHBOURS:].mean(axis=-1)
    merits = -like_harmless
    merits -= _RANK_COST * np.arange(candidates.shape[1])
    if len(candidates) > _NEIGHBOURS:
        # Each candidate's similarity with the nearest candidate of each other example.
        likeness = np.tensordot(candidates, candidates, axes=(2, 2)).max(axis=3)
        likeness[examples, :, examples] = -1
        merits += np.sort(likeness)[..., -_NEIGHBOURS:].mean(axis=-1)
    faults: Floats = candidates[examples, merits.argmax(axis=1)]
    return faults
