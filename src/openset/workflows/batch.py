"""Turning a model's own verdicts into the final ones, which may depend on the whole batch."""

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
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.monitoring.drift import MOST_EXAMPLES, Baseline
from openset.samples.table import Label, name_key
from openset.scorers.adjustments.adapting import Unlabelled, adapt_to_batch


class Judged(NamedTuple):
    """A stream of final predictions, with the calibration and the rate that they rest on.

    Attributes
    ----------
    model : Model
        The model, whose calibration may have been adapted to the batch.
    false_alarm : float
        The false-alarm rate in use. With a false-discovery rate, it follows from the batch.
    predictions : iterator of Prediction
        One for each input, in order. They are computed as they are read.
    """

    model: Model
    false_alarm: float
    predictions: Iterator[Prediction]


@dataclass(frozen=True)
class Judging:
    """The user's choices for turning scores into verdicts. By default each verdict is the model's.

    Attributes
    ----------
    model : Model
        The fitted model.
    false_alarm : float
        The share of known samples that may be called unknown.
    adapt : bool, default=False
        Whether to learn from the batch itself what its unknown samples look like.
    false_discovery : float, optional
        The share of the flagged samples that may be known ones. It takes the place of
        ``false_alarm``.
    least_area : int, default=0
        The number of pixels that a defect's region needs to be counted.
    review : float, optional
        The share of known samples that may be marked for a person to look at.
    expect : str or number, optional
        The only class that passes. A sample of another known class is then unknown too.

    Raises
    ------
    OpensetError
        If a choice is invalid, contradicts another, or does not suit the model.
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
        names = [name_key(name) for name in self.model.classes]
        if self.expect is not None and name_key(self.expect) not in names:
            raise OpensetError(
                f"the model has no class {self.expect!r} to expect; "
                f"choose among {listed(self.model.classes, 20)}"
            )
        if self.least_area:
            self.model.check_has_maps()
        if self.false_discovery is not None:
            rate = checked_false_alarm(self.false_discovery, "false-discovery rate")
            self.model.false_alarm(rate)  # refuses a class whose name stands for unknown
        if self.adapt and self.model.calibration.kind == "uncalibrated":
            raise OpensetError(
                "adapting compares the batch with samples that the model was not fitted on, and "
                "this one has none; fit it again on several, with --set calibration=auto"
            )

    @property
    def needs_whole_batch(self) -> bool:
        """Whether verdicts depend on the whole batch, so that none comes until all are scored."""
        return self.adapt or self.false_discovery is not None

    def of(self, predictions: Iterable[Prediction]) -> Judged:
        """Apply the choices to the model's own predictions.

        Parameters
        ----------
        predictions : iterable of Prediction
            The model's predictions for a batch. If ``needs_whole_batch`` is true,
            they are all read at once.

        Returns
        -------
        Judged
            The final predictions in the same order, with the model and the rate that they rest on.
        """
        model, false_alarm, stream = self._judge_as_batch(predictions)
        # The model has counted the regions under its own verdicts, and with no least area.
        if self.needs_whole_batch or self.least_area:
            stream = (
                model.with_region_sizes(prediction, false_alarm, self.least_area)
                for prediction in stream
            )
        if self.review is not None:
            band = ReviewBand.of(model.calibration, false_alarm, self.review, len(model.classes))
            stream = (_mark_for_review(prediction, band) for prediction in stream)
        if self.expect is not None:
            stream = map(self._reject_unexpected, stream)
        return Judged(model, false_alarm, stream)

    def _check_review(self) -> None:
        checked_false_alarm(self.review, "review rate")
        if self.false_discovery is not None:
            raise OpensetError(
                "--review needs a threshold that is fixed beforehand, and --false-discovery takes "
                "it from the batch; leave out one of them"
            )

    def _reject_unexpected(self, prediction: Prediction) -> Prediction:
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

    def _judge_as_batch(self, predictions: Iterable[Prediction]) -> Judged:
        """Adapt to the batch and control its false discoveries, if either was asked for."""
        model = self.model
        false_alarm = self.false_alarm
        if not self.needs_whole_batch:
            return Judged(model, false_alarm, iter(predictions))
        collected, embeddings = _collect(predictions)
        readable = [prediction for prediction in collected if not prediction.verdict.error]
        novelty = np.array([prediction.verdict.novelty for prediction in readable], float)
        closest = model.class_numbers(prediction.verdict.closest_class for prediction in readable)
        if self.adapt and readable:
            with progress.task("Learning from the batch"):
                fresh_rows = np.flatnonzero([not prediction.is_copy for prediction in readable])
                batch = Unlabelled(embeddings, novelty, closest, fresh_rows)
                model, novelty = _adapt_to_batch(model, batch, false_alarm)
        if self.false_discovery is not None:
            p_values = model.calibration.p_values(novelty, closest)
            false_alarm = discovery_rate(p_values, self.false_discovery)
            # Remove the cap that a model of few samples has on its threshold. It would flag samples
            # that are not on the list.
            model = replace(model, calibration=replace(model.calibration, least_rank=1))
            if not false_alarm and self.false_discovery:
                _explain_empty_list(model, novelty, self.false_discovery)
        return Judged(
            model, false_alarm, _judge_again(collected, embeddings, novelty, model, false_alarm)
        )


def _mark_for_review(prediction: Prediction, band: ReviewBand) -> Prediction:
    """Fill in whether a readable sample's verdict is doubtful enough for a person to look."""
    verdict = prediction.verdict
    if verdict.novelty is None or verdict.p_value is None:
        return prediction
    needs_review = band.is_doubtful(
        verdict.novelty, verdict.p_value, prediction.rivalry, is_unknown=bool(verdict.is_unknown)
    )
    return replace(prediction, verdict=replace(verdict, needs_review=needs_review))


def _collect(predictions: Iterable[Prediction]) -> tuple[list[Prediction], Floats]:
    """Read all the predictions, and split off their embeddings so that many can lie on disk."""
    collected = []

    def embeddings() -> Iterator[Floats]:
        for prediction in predictions:
            collected.append(replace(prediction, embedding=None, probabilities=None))
            if prediction.embedding is not None:
                yield prediction.embedding

    return collected, stacked(embeddings())


def _adapt_to_batch(model: Model, batch: Unlabelled, false_alarm: float) -> tuple[Model, Floats]:
    """Return the model with its calibration samples scored again, and the batch's new novelty."""
    # Samples within this distance of each other count as nearly the same.
    radius = Baseline(model.calibration, model.some_examples(MOST_EXAMPLES)).radius
    adapted = adapt_to_batch(model.calibration_examples(), model.calibration.scores, batch, radius)
    calibration = replace(model.calibration, scores=adapted.known)
    # Rank only among calibration samples in the batch's proportions, if enough of them are left to
    # keep the false-alarm rate, and to fill the ranks that are flagged at any rate.
    like_batch = calibration.keep_rows(adapted.like_batch)
    if not like_batch.count_missing_samples(false_alarm) and like_batch.least_rank <= len(
        like_batch.scores
    ):
        calibration = like_batch
    return replace(model, calibration=calibration), adapted.batch


def _judge_again(
    collected: list[Prediction],
    embeddings: Floats,
    novelty: Floats,
    model: Model,
    false_alarm: float,
) -> Iterator[Prediction]:
    """Make the verdicts again from new scores. The arrays hold only the readable samples."""
    names = (prediction.verdict.closest_class for prediction in collected)
    closest = [name for name in names if name is not None]
    answers = zip(model.verdict_fields(novelty, closest, false_alarm), embeddings, strict=True)
    for prediction in collected:
        if prediction.verdict.error:
            yield prediction
            continue
        answer, embedding = next(answers)
        verdict = replace(
            prediction.verdict, **answer, **prediction.explanation(answer["is_unknown"])
        )
        yield replace(prediction, verdict=verdict, embedding=embedding, alone=prediction.verdict)


def _explain_empty_list(model: Model, novelty: Floats, false_discovery: float) -> None:
    """Warn if nothing is flagged although some samples outrank every calibration sample."""
    scores = model.calibration.scores
    very_strange = int((novelty > scores.max()).sum())
    if not very_strange:
        return
    needed = math.ceil(len(novelty) * model.calibration.least_p_value / false_discovery)
    warn(
        f"nothing is flagged, though {very_strange:,} look stranger than all "
        f"{counted(len(scores), 'calibration sample')}: in a batch of {len(novelty):,}, it takes "
        f"{needed:,} such samples to rule out that too many are false alarms; add training "
        "samples, or raise --false-discovery"
    )
