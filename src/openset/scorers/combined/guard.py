"""Guarding a user's classifier: it names the class, and another scorer says what is unknown.

By default the classifier adds nothing to the novelty. It is surer of the samples that it was
trained on than of new ones, so a threshold that was set on those would flag far too many.

If it has not seen the samples, two more signs of novelty are mixed in: the scorer ``support`` on
the features that its last layer takes, and its highest logit, negated. Each sign is standardised on
held-out rows. Those two share the weight (e + 1) / (e + c + 2) equally, and the other scorer has
the rest. Here e and c count the rows that the other scorer and the classifier name wrongly, so a
classifier counts for more the better it knows the classes.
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

# The number of folds that are held out in turn, to standardise the signs on.
_FOLDS = 3
# The least standard deviation that each sign is divided by. The classifier's two signs have no
# unit, and one that hardly varies, as a decision tree's may, must not be magnified.
_LEAST_SPREADS = np.array([1e-12, 0.1, 0.1])
# The highest logit is capped at this quantile of its values among the training rows. Logits grow
# without bound far from the data, and mean nothing there.
_LOGIT_CAP = 0.95


@dataclass(frozen=True)
class Guarded(Wrapper):
    """A wrapper that gives the inner scorer's novelty, and the classifier's probabilities.

    Attributes
    ----------
    order : ndarray of shape (n_classes,)
        For each of the model's classes, the column of its logit among the classifier's outputs.
    """

    order: Ints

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
    """A wrapper that mixes the inner scorer's novelty with the classifier's two signs.

    Attributes
    ----------
    support : Support
        The scorer of the classifier's last features.
    logit_cap : ndarray of shape ()
        The most that the highest logit counts for.
    means : ndarray of shape (3,)
        The mean among held-out rows of the inner novelty, of the novelty of the last features, and
        of the negated highest logit.
    weights : ndarray of shape (3,)
        The weight of each of those, divided by its standard deviation.
    """

    support: Support
    logit_cap: Floats
    means: Floats
    weights: Floats

    def score(self, features: Floats) -> Scores:
        """Score by the embeddings alone, where no other output is at hand."""
        return self.inner.score(features)

    def score_outputs(self, outputs: Mapping[str, Output]) -> Scores:
        inner = self.inner.score_outputs(outputs)
        signs = _measure_signs(inner, self.support, float(self.logit_cap), outputs)
        return inner._replace(novelty=(signs - self.means) @ self.weights)

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        inner = self.inner.outputs_to_onnx(g, outputs)
        features = {EMBEDDING: g.cast(outputs[LAST_FEATURES], np.float64)}
        highest = g.Min(g.max(g.cast(outputs[LOGITS], np.float64)), g.double(self.logit_cap))
        feature_novelty = self.support.outputs_to_onnx(g, features).novelty
        signs = g.vector(inner.novelty, feature_novelty, g.Neg(highest))
        return Written(g.sum(g.Mul(g.Sub(signs, self.means), self.weights)), inner.label)


@dataclass(frozen=True, kw_only=True)
class Guarding(Recipe):
    """A recipe that fits another, and lets a user's classifier name the class instead.

    Attributes
    ----------
    plain : Recipe
        The recipe that would be fitted without the classifier, which gives the novelty.
    order : ndarray of shape (n_classes,)
        For each of the model's classes, the column of its logit among the classifier's outputs.
    """

    plain: Recipe
    order: Ints

    def fit(self, training: Samples, rng: np.random.Generator) -> Fitted:
        scorer = self.plain.fit(training, rng).scorer
        # The encoder gives these only if the user said that the classifier has not seen the
        # samples.
        if LAST_FEATURES in training.outputs:
            scorer = self._with_signs(scorer, training, rng)
        return Fitted(Guarded(scorer, self.order), training.labels)

    def _with_signs(self, inner: Scorer, training: Samples, rng: np.random.Generator) -> Scorer:
        """Wrap the scorer in the classifier's signs, if rows can be held out to weigh them."""
        logits = training.outputs[LOGITS].array[:, self.order]
        cap = float(np.quantile(logits.max(axis=1), _LOGIT_CAP))
        signs = []
        inner_errors = 0
        classifier_errors = 0
        for fold in held_out_folds(training, _FOLDS, rng):
            outputs = training[fold].outputs
            scores = self.plain.fit(training[~fold], rng).scorer.score_outputs(outputs)
            fold_support = _fit_feature_support(training[~fold], rng)
            signs.append(_measure_signs(scores, fold_support, cap, outputs))
            inner_errors += int((scores.closest != training.labels[fold]).sum())
            classifier_errors += int((logits[fold].argmax(axis=1) != training.labels[fold]).sum())
        if not signs:
            return inner
        held_out = np.concatenate(signs)
        # The classifier's two signs share this much of the weight.
        share = (inner_errors + 1) / (inner_errors + classifier_errors + 2)
        spreads = np.maximum(held_out.std(axis=0), _LEAST_SPREADS)
        weights = np.array([1 - share, share / 2, share / 2]) / spreads
        support = _fit_feature_support(training, rng)
        return ClassifierSigns(inner, support, np.array(cap), held_out.mean(axis=0), weights)


def _fit_feature_support(samples: Samples, rng: np.random.Generator) -> Support:
    """Fit the scorer ``support`` on the classifier's last features."""
    features = samples.outputs[LAST_FEATURES].array
    return Support.fit(samples.with_embeddings(features), Settings(), rng)


def _measure_signs(
    inner: Scores, support: Support, cap: float, outputs: Mapping[str, Output]
) -> Floats:
    """Gather the three signs of novelty as columns, in the order of ``ClassifierSigns.means``."""
    feature_novelty = support.score(outputs[LAST_FEATURES].array).novelty
    highest = outputs[LOGITS].array.max(axis=1).astype(np.float64).clip(max=cap)
    return np.column_stack([inner.novelty, feature_novelty, -highest])
