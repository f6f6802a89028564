"""Guarding a user's classifier: it names the class, and another scorer says what is unknown.

By default the classifier adds nothing to the novelty. It is surer of the samples that it was
trained on than of new ones, so a threshold that was set on those would flag far too many.

If it has not seen the samples, two more signs of novelty are mixed in: ``support`` on its last
features, and its highest logit, negated. Each sign is standardised on held-out rows. The two get
the weight (e + 1) / (e + c + 2) between them, where e and c count the rows that the other scorer
and the classifier name wrongly. So a classifier counts for more the better it knows the classes.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.outputs import EMBEDDING, LAST_FEATURES, LOGITS, Output
from openset.samples.splits import held_out_folds
from openset.samples.table import Samples
from openset.scorers.adjustments.wrappers import Wrapper
from openset.scorers.general.support import Support
from openset.scorers.numerics.logistic import softmax
from openset.scorers.recipe import Fitted, Recipe
from openset.scorers.scorer import Scorer, Scores, Written

_FOLDS = 3
# The classifier's signs have no unit. One that hardly varies, as a tree's may, is not magnified.
_LEAST_SPREADS = np.array([1e-12, 0.1, 0.1])
_LOGIT_CAP = 0.95  # a quantile; logits grow without bound far from the data, and mean nothing there


@dataclass(frozen=True)
class Guarded(Wrapper):
    """It gives the inner scorer's novelty, and the classifier's probabilities."""

    order: Ints  # the place of each of the model's classes among the logits

    def score(self, features: Floats) -> Scores:
        """Score by the embeddings alone, where no other output is at hand."""
        return self.inner.score(features)

    def score_outputs(self, outputs: Mapping[str, Output]) -> Scores:
        logits = outputs[LOGITS].array[:, self.order].astype(np.float64)
        return Scores(self.inner.score_outputs(outputs).novelty, softmax(logits))

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        novelty = self.inner.outputs_to_onnx(g, outputs).novelty
        return Written(novelty, g.argmax(g.Gather(outputs[LOGITS], self.order)))


@dataclass(frozen=True)
class ClassifierSigns(Wrapper):
    """Novelty is a weighted sum of the inner scorer's and of the classifier's two signs."""

    support: Support
    logit_cap: Floats
    means: Floats
    weights: Floats

    def score(self, features: Floats) -> Scores:
        """Score by the embeddings alone, where no other output is at hand."""
        return self.inner.score(features)

    def score_outputs(self, outputs: Mapping[str, Output]) -> Scores:
        inner = self.inner.score_outputs(outputs)
        signs = _signs(inner, self.support, float(self.logit_cap), outputs)
        return inner._replace(novelty=(signs - self.means) @ self.weights)

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        inner = self.inner.outputs_to_onnx(g, outputs)
        features = {EMBEDDING: g.cast(outputs[LAST_FEATURES], np.float64)}
        highest = g.Min(g.max(g.cast(outputs[LOGITS], np.float64)), g.double(self.logit_cap))
        of_features = self.support.outputs_to_onnx(g, features).novelty
        signs = g.vector(inner.novelty, of_features, g.Neg(highest))
        return Written(g.sum(g.Mul(g.Sub(signs, self.means), self.weights)), inner.label)


@dataclass(frozen=True, kw_only=True)
class Guarding(Recipe):
    """It fits the ``plain`` recipe, and puts the classifier's answers in the place of its own."""

    plain: Recipe
    order: Ints

    def fit(self, training: Samples, rng: np.random.Generator) -> Fitted:
        scorer = self.plain.fit(training, rng).scorer
        if LAST_FEATURES in training.outputs:
            scorer = self._with_signs(scorer, training, rng)
        return Fitted(Guarded(scorer, self.order), training.labels)

    def _with_signs(self, inner: Scorer, training: Samples, rng: np.random.Generator) -> Scorer:
        logits = training.outputs[LOGITS].array[:, self.order]
        cap = float(np.quantile(logits.max(axis=1), _LOGIT_CAP))
        signs = []
        inner_errors = 0
        classifier_errors = 0
        for fold in held_out_folds(training, _FOLDS, rng):
            outputs = training[fold].outputs
            scores = self.plain.fit(training[~fold], rng).scorer.score_outputs(outputs)
            signs.append(_signs(scores, _support(training[~fold], rng), cap, outputs))
            inner_errors += int((scores.closest != training.labels[fold]).sum())
            classifier_errors += int((logits[fold].argmax(axis=1) != training.labels[fold]).sum())
        if not signs:
            return inner
        held_out = np.concatenate(signs)
        share = (inner_errors + 1) / (inner_errors + classifier_errors + 2)
        spreads = np.maximum(held_out.std(axis=0), _LEAST_SPREADS)
        weights = np.array([1 - share, share / 2, share / 2]) / spreads
        support = _support(training, rng)
        return ClassifierSigns(inner, support, np.array(cap), held_out.mean(axis=0), weights)


def _support(samples: Samples, rng: np.random.Generator) -> Support:
    features = samples.outputs[LAST_FEATURES].array
    return Support.fit(samples.with_embeddings(features), Settings(), rng)


def _signs(inner: Scores, support: Support, cap: float, outputs: Mapping[str, Output]) -> Floats:
    of_features = support.score(outputs[LAST_FEATURES].array).novelty
    highest = outputs[LOGITS].array.max(axis=1).astype(np.float64).clip(max=cap)
    return np.column_stack([inner.novelty, of_features, -highest])
