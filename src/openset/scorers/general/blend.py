"""The mean of three standardised signs of novelty, each of which sees what the others miss.

1. The largest logit of a logistic head, negated: high between classes.
2. Mahalanobis distance: high in directions that the classes do not use.
3. Neighbour distance over the neighbours' spacing: high beside a tight class.

Each is standardised on training samples that it was not fitted on. The head names the class.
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

_FOLDS = 3
_PLENTY = 3000  # with more rows, one fold is enough to standardise on
_MOST_LOGITS = 2**25  # rows x classes, in fitting the head
_MOST_ROWS = 10_000  # neighbours, whose cost grows with the square
# With few samples each deviation leans on a usual one, which counts for this many samples: one
# for the logit, and a fifth of the mean for each distance.
_PRIOR_SAMPLES = 4


@dataclass(frozen=True)
class Cues:
    head: Head
    logit_cap: Floats  # logits grow without bound far from the data, where they mean nothing
    mahalanobis: Mahalanobis
    spacing: Spacing

    @classmethod
    def fit(cls, samples: Samples, rng: np.random.Generator) -> Self:
        taught = _thinned(samples, rng, _MOST_LOGITS // samples.class_count)
        head = Head.fit(taught)
        cap = np.quantile(head.logits(taught.embeddings).max(axis=1), 0.95)
        # Where classes lie far apart, the logits' common level is hardly determined, and differs
        # from fit to fit. Measuring them from the cap lets the scores of the folds compare.
        head = Head(head.weights, head.biases - cap)
        mahalanobis = Mahalanobis.fit(samples, Settings(), rng)
        return cls(head, np.array(0.0), mahalanobis, Spacing.fit(_thinned(samples, rng)))

    def __call__(self, features: Floats) -> Floats:
        logit = np.minimum(self.head.logits(features).max(axis=1), self.logit_cap)
        distance = self.mahalanobis.score(features).novelty
        return np.column_stack([-logit, distance, self.spacing.ratio(features)])


@dataclass(frozen=True)
class Blend(Scorer):
    cues: Cues
    means: Floats
    deviations: Floats

    @classmethod
    def fit(cls, samples: Samples, settings: Settings, rng: np.random.Generator) -> Self:
        cues = Cues.fit(samples, rng)
        samples = _thinned(samples, rng)
        folds = held_out_folds(samples, _FOLDS, rng)[: 1 if len(samples.labels) > _PLENTY else None]
        unseen = [Cues.fit(samples[~fold], rng)(samples.embeddings[fold]) for fold in folds]
        # With one sample a class nothing can be held out; the samples' own spread sets the scale.
        seen = np.concatenate(unseen) if unseen else cues(samples.embeddings.mean(0, keepdims=True))
        means = seen.mean(axis=0)
        usual = np.array([1.0, means[1] / 5 or 1.0, means[2] / 5 or 1.0])
        squares = ((seen - means) ** 2).sum(axis=0) + _PRIOR_SAMPLES * usual**2
        return cls(cues, means, np.sqrt(squares / (len(seen) + _PRIOR_SAMPLES)))

    def score(self, features: Floats) -> Scores:
        novelty = ((self.cues(features) - self.means) / self.deviations).mean(axis=1)
        return Scores(novelty, softmax(self.cues.head.logits(features)))

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        x = outputs[EMBEDDING]
        cues, logits = self.cues, self.cues.head.to_onnx(g, x)
        values = g.vector(
            g.Neg(g.Min(g.max(logits), g.double(cues.logit_cap))),
            cues.mahalanobis.to_onnx(g, x)[0],
            cues.spacing.to_onnx(g, cues.spacing.points.squared_in_onnx(g, x)),
        )
        novelty = g.mean(g.Div(g.Sub(values, self.means), self.deviations))
        return Written(novelty, g.argmax(logits), logits=logits)


def _thinned(samples: Samples, rng: np.random.Generator, most: int = _MOST_ROWS) -> Samples:
    return samples[subsample(samples.labels, rng, most)] if len(samples.labels) > most else samples
