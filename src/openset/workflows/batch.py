"""From a model's own verdicts to the final ones, which may depend on the whole batch."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats
from openset.base.errors import OpensetError, counted, listed, warn
from openset.base.rows import stacked
from openset.conformal.calibration import checked_false_alarm
from openset.conformal.discoveries import discovery_rate
from openset.conformal.review import ReviewBand
from openset.model.model import Model, Prediction
from openset.monitoring.drift import MOST_EXAMPLES, Baseline
from openset.samples.table import Label, name_key
from openset.scorers.adjustments.adapting import Unlabelled, adapted


class Judged(NamedTuple):
    """The predictions, and the calibration and the rate that they rest on."""

    model: Model
    false_alarm: float
    predictions: Iterator[Prediction]


@dataclass(frozen=True)
class Judging:
    """How to come to verdicts. With no choice made, each is the model's own.

    Attributes
    ----------
    adapt, false_discovery
        With either, a verdict depends on the whole batch, and none comes until all are scored.
    least_area
        The pixels that a defect's region needs to be counted.
    review
        The share of known samples that may be marked for a person to look at.
    expect
        The only class that passes. A sample of another known class is then unknown too.
    """

    model: Model
    false_alarm: float
    adapt: bool = False
    false_discovery: float | None = None
    least_area: int = 0
    review: float | None = None
    expect: Label | None = None

    def __post_init__(self) -> None:
        if self.review is not None:
            self._check_review()
        names = [*map(name_key, self.model.classes)]
        if self.expect is not None and name_key(self.expect) not in names:
            raise OpensetError(
                f"the model has no class {self.expect!r} to expect; "
                f"choose among {listed(self.model.classes, 20)}"
            )
        if self.least_area:
            self.model.check_has_maps()
        if self.false_discovery is not None:
            self.model.false_alarm(
                checked_false_alarm(self.false_discovery, "false-discovery rate")
            )
        if self.adapt and self.model.calibration.kind == "uncalibrated":
            raise OpensetError(
                "adapting compares the batch with samples that the model was not fitted on, and "
                "this one has none; fit it again on several, with --set calibration=auto"
            )

    @property
    def waits(self) -> bool:
        return self.adapt or self.false_discovery is not None

    def of(self, predictions: Iterable[Prediction]) -> Judged:
        model, false_alarm, found = self._judged(predictions)
        if self.waits or self.least_area:
            found = (model.located(each, false_alarm, self.least_area) for each in found)
        if self.review is not None:
            band = ReviewBand.of(model.calibration, false_alarm, self.review, len(model.classes))
            found = (_marked(each, band) for each in found)
        if self.expect is not None:
            found = map(self._as_expected, found)
        return Judged(model, false_alarm, found)

    def _check_review(self) -> None:
        checked_false_alarm(self.review, "review rate")
        if self.false_discovery is not None:
            raise OpensetError(
                "--review needs a threshold that is fixed beforehand, and --false-discovery takes "
                "it from the batch; leave out one of them"
            )

    def _as_expected(self, prediction: Prediction) -> Prediction:
        """Reject a sample that is known, but as another class than the expected one."""
        verdict = prediction.verdict
        if verdict.is_unknown is not False or name_key(verdict.label) == name_key(self.expect):
            return prediction
        rejected = replace(
            verdict,
            label=self.model.unknown_label,
            is_unknown=True,
            reason=f"it is {verdict.label}, where {self.expect} is expected",
        )
        return replace(prediction, verdict=rejected, alone=prediction.alone or verdict)

    def _judged(self, predictions: Iterable[Prediction]) -> Judged:
        model, false_alarm = self.model, self.false_alarm
        if not self.waits:
            return Judged(model, false_alarm, iter(predictions))
        held, embeddings = _held(predictions)
        read = [each for each in held if not each.verdict.error]
        novelty = np.array([each.verdict.novelty for each in read], float)
        closest = model.class_numbers(each.verdict.closest_class for each in read)
        if self.adapt and read:
            with progress.task("Learning from the batch"):
                fresh = np.flatnonzero([not each.is_copy for each in read])
                batch = Unlabelled(embeddings, novelty, closest, fresh)
                model, novelty = _adapted(model, batch, false_alarm)
        if self.false_discovery is not None:
            p_values = model.calibration.p_values(novelty, closest)
            false_alarm = discovery_rate(p_values, self.false_discovery)
            # A threshold that was capped for few samples would flag more than the list.
            model = replace(model, calibration=replace(model.calibration, least_rank=1))
            if not false_alarm and self.false_discovery:
                _explain_no_list(model, novelty, self.false_discovery)
        return Judged(model, false_alarm, _anew(held, embeddings, novelty, model, false_alarm))


def _marked(prediction: Prediction, band: ReviewBand) -> Prediction:
    verdict = prediction.verdict
    if verdict.novelty is None or verdict.p_value is None:
        return prediction
    doubtful = band.holds(
        verdict.novelty, verdict.p_value, prediction.rivalry, is_unknown=bool(verdict.is_unknown)
    )
    return replace(prediction, verdict=replace(verdict, needs_review=doubtful))


def _held(predictions: Iterable[Prediction]) -> tuple[list[Prediction], Floats]:
    """Keep the predictions, with their embeddings apart, so that many can lie on disk."""
    held = []

    def embeddings() -> Iterator[Floats]:
        for each in predictions:
            held.append(replace(each, embedding=None, probabilities=None))
            if each.embedding is not None:
                yield each.embedding

    return held, stacked(embeddings())


def _adapted(model: Model, batch: Unlabelled, false_alarm: float) -> tuple[Model, Floats]:
    """Give the model with its calibration samples scored anew, and the batch's new novelty."""
    radius = Baseline(model.calibration, model.some_examples(MOST_EXAMPLES)).radius
    novelty = adapted(model.calibrating(), model.calibration.scores, batch, radius)
    calibration = replace(model.calibration, scores=novelty.known)
    # Rank among the samples that have the batch's proportions, if they can still give the rate.
    like_batch = calibration.only(novelty.like_batch)
    if not like_batch.missing(false_alarm) and like_batch.least_rank <= len(like_batch.scores):
        calibration = like_batch
    return replace(model, calibration=calibration), novelty.batch


def _anew(
    held: list[Prediction], embeddings: Floats, novelty: Floats, model: Model, false_alarm: float
) -> Iterator[Prediction]:
    closest = [name for each in held if (name := each.verdict.closest_class) is not None]
    answers = zip(model.answers(novelty, closest, false_alarm), embeddings, strict=True)
    for each in held:
        if each.verdict.error:
            yield each
            continue
        answer, embedding = next(answers)
        verdict = replace(each.verdict, **answer, **each.explanation(answer["is_unknown"]))
        yield replace(each, verdict=verdict, embedding=embedding, alone=each.verdict)


def _explain_no_list(model: Model, novelty: Floats, false_discovery: float) -> None:
    scores = model.calibration.scores
    if beyond := int((novelty > scores.max()).sum()):
        least = math.ceil(len(novelty) * model.calibration.least_p_value / false_discovery)
        warn(
            f"nothing is flagged, though {beyond:,} look stranger than all "
            f"{counted(len(scores), 'calibration sample')}: among {len(novelty):,} it takes "
            f"{least:,} to be that sure of a list; add training samples, or allow more"
        )
