"""The isolation forest of Liu, Ting and Zhou, over all classes together.

Novelty is 2^(-mean depth / c(n)): c(n) is the mean depth of a failed search among the n samples
of a tree, and a leaf of m samples counts c(m) deeper. The class is that of the nearest mean.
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

_DEPTH = 8  # scikit-learn grows each tree on 256 samples at most, to a depth of log2(256)


class ForestSettings(Settings):
    trees: int = Field(100, ge=1, le=10_000)


@dataclass(frozen=True)
class IsolationForest(Scorer):
    """All trees' nodes lie in one table, in which a leaf is its own child."""

    settings = ForestSettings

    roots: Ints
    columns: Ints
    thresholds: Floats
    children: Ints  # (nodes, 2)
    depths: Floats  # over c(n)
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
        children, depths = [], []
        for root, tree in zip(roots, trees, strict=True):
            below = np.column_stack([tree.children_left, tree.children_right])
            children.append(root + np.where(below < 0, np.arange(len(below))[:, None], below))
            depths.append(tree.compute_node_depths() - 1 + _search_depth(tree.n_node_samples))
        columns = np.concatenate([tree.feature for tree in trees]).clip(0)
        return cls(
            roots,
            columns,
            np.concatenate([tree.threshold for tree in trees]) * scale + centre[columns],
            np.concatenate(children),
            np.concatenate(depths) / (_search_depth(np.array(forest.max_samples_)) or 1.0),
            Centroid.fit(samples, settings, rng),
        )

    def score(self, features: Floats) -> Scores:
        count = len(self.children)
        sizes = {len(each) for each in (self.columns, self.thresholds, self.depths)}
        if sizes != {count} or np.abs(self.children).max() >= count:
            raise ValueError("its trees are broken")
        if np.abs(self.columns).max() >= features.shape[1]:
            raise ValueError("its trees are for other features")
        nodes = np.tile(self.roots, (len(features), 1))
        for _ in range(_DEPTH):
            values = np.take_along_axis(features, self.columns[nodes], axis=1)
            nodes = self.children[nodes, (values > self.thresholds[nodes]).astype(int)]
        return Scores(
            2 ** -self.depths[nodes].mean(axis=1), self.centroid.score(features).probabilities
        )


def _search_depth(count: Ints) -> Floats:
    others = np.maximum(count - 1, 1)
    return np.where(count > 2, 2 * (np.log(others) + np.euler_gamma - others / count), count - 1.0)
