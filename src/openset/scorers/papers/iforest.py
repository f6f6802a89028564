"""The scorer ``iforest``: the isolation forest of Liu, Ting and Zhou, over all classes together.

Each tree splits the training samples at random until they are isolated. A strange sample reaches a
leaf after few splits, so novelty is

    2^(-mean depth / c(n))

where c(n) is the mean depth of a failed search in a binary tree of n samples, and each tree is
grown on n samples. A leaf that still holds m samples counts as c(m) deeper. The nearest class mean
names the class.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field

from openset.base.arrays import Floats, Ints
from openset.base.settings import Settings
from openset.samples.table import Samples
from openset.scorers.general.centroid import Centroid
from openset.scorers.scorer import Scorer, Scores

# scikit-learn grows each tree on 256 samples at most, to a depth of log2(256).
_DEPTH = 8


class ForestSettings(Settings):
    """The settings of the scorer ``iforest``.

    Attributes
    ----------
    trees : int, default=100
        The number of random trees that a sample's depth is averaged over.
    """

    trees: int = Field(100, ge=1, le=10_000)


@dataclass(frozen=True)
class IsolationForest(Scorer):
    """Novelty is higher the fewer random splits it takes to isolate a sample.

    The nodes of all the trees lie in one table. A leaf is its own child, so that every sample can
    take the same number of steps.

    Attributes
    ----------
    roots : ndarray of shape (n_trees,)
        The number of each tree's first node.
    columns : ndarray of shape (n_nodes,)
        The feature that each node splits on.
    thresholds : ndarray of shape (n_nodes,)
        The value of that feature above which a sample goes to the right.
    children : ndarray of shape (n_nodes, 2)
        The numbers of each node's left and right child.
    depths : ndarray of shape (n_nodes,)
        The depth of a sample that ends at each node, divided by c(n).
    centroid : Centroid
        The class means, which name the class.
    """

    settings = ForestSettings

    roots: Ints
    columns: Ints
    thresholds: Floats
    children: Ints
    depths: Floats
    centroid: Centroid

    @classmethod
    def fit(cls, samples: Samples, settings: ForestSettings, rng: np.random.Generator) -> Self:
        from sklearn import ensemble

        # scikit-learn splits in single precision, and takes values within 1e-7 for equal.
        centre = samples.embeddings.mean(axis=0, dtype=np.float64)
        scale = np.abs(samples.embeddings - centre).max() or 1.0
        forest = ensemble.IsolationForest(
            n_estimators=settings.trees, random_state=rng.integers(2**31)
        ).fit((samples.embeddings - centre) / scale)
        trees = [estimator.tree_ for estimator in forest.estimators_]
        roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
        children = []
        depths = []
        for root, tree in zip(roots, trees, strict=True):
            below = np.column_stack([tree.children_left, tree.children_right])
            itself = np.arange(len(below))[:, None]
            children.append(root + np.where(below < 0, itself, below))  # a leaf's children are -1
            # scikit-learn gives the root a depth of 1.
            depths.append(tree.compute_node_depths() - 1 + _search_depth(tree.n_node_samples))
        # A leaf's feature is negative. Any column will do there, since both children are the leaf.
        columns = np.concatenate([tree.feature for tree in trees]).clip(0)
        usual_depth = _search_depth(np.array(forest.max_samples_)) or 1.0
        return cls(
            roots=roots,
            columns=columns,
            thresholds=np.concatenate([tree.threshold for tree in trees]) * scale + centre[columns],
            children=np.concatenate(children),
            depths=np.concatenate(depths) / usual_depth,
            centroid=Centroid.fit(samples, settings, rng),
        )

    def score(self, features: Floats) -> Scores:
        # The arrays may come from a damaged model file.
        count = len(self.children)
        sizes = {len(array) for array in (self.columns, self.thresholds, self.depths)}
        if sizes != {count} or np.abs(self.children).max() >= count:
            raise ValueError("its trees are broken")
        if np.abs(self.columns).max() >= features.shape[1]:
            raise ValueError("its trees are for other features")
        nodes = np.tile(self.roots, (len(features), 1))
        for _ in range(_DEPTH):
            values = np.take_along_axis(features, self.columns[nodes], axis=1)
            goes_right = values > self.thresholds[nodes]
            nodes = self.children[nodes, goes_right.astype(int)]
        novelty = 2 ** -self.depths[nodes].mean(axis=1)
        return Scores(novelty, self.centroid.score(features).probabilities)


def _search_depth(count: Ints) -> Floats:
    """Compute c(n), the mean depth of a failed search in a binary tree of ``count`` samples."""
    others = np.maximum(count - 1, 1)
    return np.where(count > 2, 2 * (np.log(others) + np.euler_gamma - others / count), count - 1.0)
