"""From rows with roles to a scorer and its calibration: strays, fitting, then adjustments."""

from dataclasses import dataclass, replace

import numpy as np

from openset.base.arrays import Mask
from openset.calibration.by_class import evened
from openset.calibration.counterexamples import Repelling
from openset.calibration.fitting import NOVELTY, PROBABILITIES, FitScorer, fit_and_score
from openset.calibration.roles import bytes_on_disk
from openset.calibration.strays import Strays, find_strays, strays_among
from openset.conformal.calibration import Calibration, CalibrationKind
from openset.samples.table import Role, Samples
from openset.scorers.scorer import Scorer
from openset.screening.near_copies import one_of_each


@dataclass(frozen=True)
class Calibrating:
    fit_scorer: FitScorer
    false_alarm: float
    clusters: int | str | None
    seed: int
    uncalibrated: bool
    per_class: bool
    keep_suspects: bool

    def run(
        self, samples: Samples, unknown: Samples
    ) -> tuple[Scorer, Calibration, Samples, Samples]:
        """Also give the rows with their final roles and labels, and those that were scored."""
        rng, none = np.random.default_rng(self.seed), np.zeros(len(samples), bool)
        strays = Strays(none, none)
        if not self.keep_suspects:
            strays = find_strays(samples, self.false_alarm, rng)
        scorer, samples, scored = self._fitted(samples, strays.all)
        if bytes_on_disk(samples):  # then a flaw may show in the scores, and not in the embedding
            odd = strays_among(scored, scored.outputs[NOVELTY].array, self.false_alarm)
            if odd.any() and not self.keep_suspects:
                odd = np.isin(samples.ids, scored[odd].ids)
                scorer, samples, scored = self._fitted(samples, strays.all | odd)
            strays = Strays(strays.all, none)
        training, novelty = samples.having(Role.TRAIN), scored.outputs[NOVELTY].array
        repelling = Repelling(scorer, training, scored, novelty)
        repelling = repelling.strays(samples[strays.foreign], rng).examples(unknown, rng)
        scorer, novelty = repelling.scorer, repelling.novelty
        named = (
            scored.labels if self.clusters else scored.outputs[PROBABILITIES].array.argmax(axis=1)
        )
        rows = one_of_each(scored, novelty)
        kind = self._kind(samples)
        calibration = Calibration(novelty[rows], scored.labels[rows], scored.groups[rows], kind)
        per_class = self.false_alarm * self.per_class
        if kind != "uncalibrated":
            scorer, scores = evened(scorer, training, calibration, named[rows], per_class)
            calibration = replace(calibration, scores=scores)
        return scorer, calibration, samples, scored

    def _fitted(self, samples: Samples, strays: Mask) -> tuple[Scorer, Samples, Samples]:
        """Fit without the strays, which join their closest cluster if there are no labels."""
        samples = replace(
            samples, roles=np.where(strays, Role.SET_ASIDE, samples.roles).astype(np.int8)
        )
        used, labels = samples.having(Role.TRAIN, Role.CALIBRATION), samples.labels.copy()
        if self.clusters:
            used = replace(used, labels=0 * used.labels)
        scorer, labels[~strays], scored = fit_and_score(
            used, self.fit_scorer, self._kind(used), self.clusters, self.seed
        )
        if self.clusters and strays.any():
            labels[strays] = scorer.score_outputs(samples[strays].outputs).probabilities.argmax(1)
        return scorer, replace(samples, labels=labels), scored

    def _kind(self, samples: Samples) -> CalibrationKind:
        if (samples.roles == Role.CALIBRATION).any():
            return "held-out"
        return "uncalibrated" if self.uncalibrated or len(samples) == 1 else "cross-fit"
