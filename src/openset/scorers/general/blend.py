"""The scorer ``blend``: the mean of three cues of novelty, each of which sees what the others miss.

1. The largest logit of a logistic regression, negated. It is high between classes.
2. The Mahalanobis distance to the nearest class mean. It is high in directions that the classes do
   not use.
3. The distance to the nearest training samples, divided by their spacing. It is high beside a tight
   class.

Each cue is first standardised by its mean and standard deviation among training samples that it was
not fitted on. The logistic regression names the class.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from openset.base.arrays import Floats
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.outputs import EMBEDDING
from openset.samples.splits import held_out_folds, subsample
from openset.samples.table import Samples
from openset.scorers.general.mahalanobis import Mahalanobis
from openset.scorers.numerics.logistic import Head, softmax
from openset.scorers.numerics.spacing import Spacing
from openset.scorers.scorer import Scorer, Scores, Written

# The number of folds that are held out in turn, to standardise the cues on.
_FOLDS = 3
# With more rows than this, one fold is enough.
_PLENTY = 3000
# The most rows times classes that the logistic regression is fitted on.
_MOST_LOGITS = 2**25
# The most rows that neighbours are sought among, since the cost grows with their square.
_MOST_ROWS = 10_000
# The largest logit is capped at this quantile of its values among the training rows.
_LOGIT_CAP = 0.95
# Each standard deviation is shrunk towards a usual one, which counts for this many samples. That is
# 1 for the logit, and a fifth of the mean for each distance.
_PRIOR_SAMPLES = 4


@dataclass(frozen=True)
class Cues:
    """The three fitted cues of ``Blend``.

    Calling it with features gives an array of shape (n_samples, 3), in the order of the module's
    list.

    Attributes
    ----------
    head : Head
        The logistic regression.
    logit_cap : ndarray of shape ()
        The most that the largest logit counts for. Logits grow without bound far from the data,
        where they mean nothing.
    mahalanobis : Mahalanobis
        The scorer that gives the second cue.
    spacing : Spacing
        The training samples and their spacing, which give the third.
    """

    head: Head
    logit_cap: Floats
    mahalanobis: Mahalanobis
    spacing: Spacing

    @classmethod
    def fit(cls, samples: Samples, rng: np.random.Generator) -> Self:
        """Fit all three cues on the same training rows.

        Parameters
        ----------
        samples : Samples
            The training rows, with at least one of every class.
        rng : numpy.random.Generator
            The source of the subsamples that are drawn from very many rows.

        Returns
        -------
        Cues
            The cues, with the logits shifted so that their cap is 0.
        """
        head_rows = _limit_rows(samples, rng, _MOST_LOGITS // samples.class_count)
        head = Head.fit(head_rows)
        cap = np.quantile(head.logits(head_rows.embeddings).max(axis=1), _LOGIT_CAP)
        # Where classes lie far apart, the logits' common level is hardly determined, and differs
        # from fit to fit. Measuring them from the cap lets the scores of the folds compare.
        head = Head(head.weights, head.biases - cap)
        mahalanobis = Mahalanobis.fit(samples, Settings(), rng)
        return cls(head, np.array(0.0), mahalanobis, Spacing.fit(_limit_rows(samples, rng)))

    def __call__(self, features: Floats) -> Floats:
        logit = np.minimum(self.head.logits(features).max(axis=1), self.logit_cap)
        distance = self.mahalanobis.score(features).novelty
        return np.column_stack([-logit, distance, self.spacing.ratio(features)])


@dataclass(frozen=True)
class Blend(Scorer):
    """Novelty is the mean of three standardised cues.

    Attributes
    ----------
    cues : Cues
        The cues, fitted on all the training rows.
    means : ndarray of shape (3,)
        Each cue's mean among held-out training rows.
    deviations : ndarray of shape (3,)
        Each cue's standard deviation among the same rows.
    """

    cues: Cues
    means: Floats
    deviations: Floats

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        cues = Cues.fit(samples, rng)
        samples = _limit_rows(samples, rng)
        folds = held_out_folds(samples, _FOLDS, rng)
        if len(samples.labels) > _PLENTY:
            folds = folds[:1]
        if folds:
            by_fold = [Cues.fit(samples[~fold], rng)(samples.embeddings[fold]) for fold in folds]
            values = np.concatenate(by_fold)
        else:
            # With one sample a class nothing can be held out, so their mean sets the scale.
            values = cues(samples.embeddings.mean(0, keepdims=True))
        means = values.mean(axis=0)
        _, mean_distance, mean_ratio = means
        usual_deviations = np.array([1.0, mean_distance / 5 or 1.0, mean_ratio / 5 or 1.0])
        squares = ((values - means) ** 2).sum(axis=0) + _PRIOR_SAMPLES * usual_deviations**2
        return cls(cues, means, np.sqrt(squares / (len(values) + _PRIOR_SAMPLES)))

    def score(self, features: Floats) -> Scores:
        novelty = ((self.cues(features) - self.means) / self.deviations).mean(axis=1)
        return Scores(novelty, softmax(self.cues.head.logits(features)))

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        x = outputs[EMBEDDING]
        cues = self.cues
        logits = cues.head.to_onnx(g, x)
        negated_logit = g.Neg(g.Min(g.max(logits), g.double(cues.logit_cap)))
        distance, _ = cues.mahalanobis.to_onnx(g, x)
        ratio = cues.spacing.to_onnx(g, cues.spacing.points.squared_in_onnx(g, x))
        values = g.vector(negated_logit, distance, ratio)
        novelty = g.mean(g.Div(g.Sub(values, self.means), self.deviations))
        return Written(novelty, g.argmax(logits), logits=logits)


def _limit_rows(samples: Samples, rng: np.random.Generator, most: int = _MOST_ROWS) -> Samples:
    """Subsample the rows if there are more than ``most``."""
    if len(samples.labels) <= most:
        return samples
    return samples[subsample(samples.labels, rng, most)]
