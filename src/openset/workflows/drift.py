"""Testing whether a batch or a stream is still like the training samples, and saying so in words.

The statistical test itself is in ``openset.monitoring.drift``.
"""

import random
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from openset.base.arrays import Floats, Mask
from openset.base.errors import counted, warn
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.monitoring.drift import FEWEST_SAMPLES, MOST_EXAMPLES, Baseline, Diagnosis, Finding
from openset.samples.splits import usual_class_size
from openset.samples.table import Sources
from openset.scorers.adjustments.adapting import HALF_TRUSTED
from openset.workflows.predict import predict

# The most samples of a batch that are tested, which bounds the time and the memory.
_MOST_TESTED = 2000

# Adapting is suggested only for a batch with at least this many unknowns to learn from.
_FEWEST_UNKNOWNS_TO_ADAPT = 10
# It must also have something to gain: the missed unknowns must exceed both of these shares.
_MISSED_SHARE_OF_BATCH = 0.01
_MISSED_SHARE_OF_UNKNOWNS = 0.05

# The number of a stream's latest samples that are tested.
_WINDOW = 100
# The number of new samples from one test of a stream to the next.
_TEST_INTERVAL = 10
# The p-value at which a stream begins to warn. It is low because a stream is tested so often.
_STREAM_LEVEL = 0.001

# No message gives the share that was called unknown. A message is shown beside verdicts, whose
# threshold may be another by then: after adapting, or when the reader moves a report's slider.
_MESSAGES: dict[Diagnosis, str] = {
    "unchanged": "{subject} look like the training {things}",
    "unknowns": (
        "about {unknown_share:.0%} of {subject} seem to be of new kinds, and the rest look like "
        "the training {things}"
    ),
    "shift": (
        "{subject} have drifted: even the ordinary ones differ from the training {things}, so "
        "unless most are of new kinds, check what has changed in how they are made, or add some "
        "of them to the model"
    ),
    "unlike": (
        "nearly all of {subject} differ from the training {things}, even if some differ too "
        "little to be called unknown: either they are of new kinds, or the known kinds have "
        "drifted and the model needs examples of how they look now"
    ),
    "unclear": (
        "{subject} look stranger than the training {things}, but it is not clear whether many are "
        "of new kinds or all have changed"
    ),
    "too_few": (
        "there are too few different {things} to tell whether anything has changed: that takes at "
        "least {fewest} new ones that are not nearly alike, and about 20 in training"
    ),
    "uncalibrated": (
        "this model has no {things} that it was not fitted on to compare with, so it cannot tell "
        "whether anything has changed; fit it again on several {things}, with "
        "--set calibration=auto"
    ),
}


@dataclass(frozen=True)
class Drift:
    """The result of a test for drift, as ``openset drift --json`` gives it.

    Attributes
    ----------
    drifted : bool
        Whether almost no part of the inputs is still like the training samples.
    p_value : float
        The p-value of the hypothesis of no drift, or 1 if no test could be made.
    unknown_share : float or None
        The estimated share of inputs that are of new kinds, whether or not they were flagged. It is
        None if there was nothing to estimate it from.
    diagnosis : str
        What was found: "unchanged", "unknowns", "shift", "unlike", "unclear", "too_few" or
        "uncalibrated".
    message : str
        The diagnosis as a sentence for the user.
    tested : int
        The number of inputs that were tested. Unreadable inputs and training samples never are.
    flagged_share : float or None
        The share of the tested inputs that the model called unknown, or None if none was tested.
    expected_flagged_share : float
        The share that it would call unknown if all were known samples.
    """

    drifted: bool
    p_value: float
    unknown_share: float | None
    diagnosis: Diagnosis
    message: str
    tested: int
    flagged_share: float | None
    expected_flagged_share: float


@dataclass(frozen=True)
class _Observation:
    """What the test needs to know about one input, whose ``position`` counts among the inputs."""

    position: int
    novelty: float
    closest_class: int
    flagged: bool
    embedding: Floats


class _Monitor:
    """The steps from predictions to a ``Drift`` that a batch and a stream have in common."""

    def __init__(self, model: Model, false_alarm: float | None) -> None:
        self._model = model
        self._class_numbers = {name: number for number, name in enumerate(model.classes)}
        self._expected_rate = model.calibration.expected_rate(model.false_alarm(false_alarm))
        self._baseline = Baseline(model.calibration, model.some_examples(MOST_EXAMPLES))

    def _observe(self, position: int, prediction: Prediction) -> _Observation | None:
        """Take what the test needs, unless the input is unreadable or a training sample."""
        if prediction.embedding is None or prediction.is_copy:
            return None
        # An adapted verdict is on another scale than the calibration, so take the model's own.
        verdict = prediction.alone or prediction.verdict
        assert verdict.novelty is not None
        assert verdict.closest_class is not None
        return _Observation(
            position=position,
            novelty=verdict.novelty,
            closest_class=self._class_numbers[verdict.closest_class],
            flagged=bool(verdict.is_unknown),
            embedding=prediction.embedding.copy(),  # a view would keep its whole block in memory
        )

    def _compare(self, observations: Sequence[_Observation], *, in_order: bool) -> Finding:
        """Run the test. With ``in_order``, each input may depend on those before it in time."""
        return self._baseline.compare(
            novelty=np.array([observation.novelty for observation in observations]),
            classes=np.array([observation.closest_class for observation in observations]),
            embeddings=np.array([observation.embedding for observation in observations]),
            in_order=in_order,
        )

    def _describe(
        self, finding: Finding, observations: Sequence[_Observation], determiner: str
    ) -> Drift:
        """Put a finding into words. With the determiner "these", they are about "these images"."""
        things = f"{self._model.modality.noun}s"
        message = _MESSAGES[finding.diagnosis].format(
            subject=f"{determiner} {things}",
            things=things,
            unknown_share=finding.unknown_share,
            fewest=FEWEST_SAMPLES,
        )
        flagged = sum(observation.flagged for observation in observations)
        return Drift(
            drifted=finding.drifted,
            p_value=finding.p_value,
            unknown_share=finding.unknown_share,
            diagnosis=finding.diagnosis,
            message=message,
            tested=len(observations),
            flagged_share=flagged / len(observations) if observations else None,
            expected_flagged_share=self._expected_rate,
        )


class Batch(_Monitor):
    """Tests a batch for drift once all of its predictions have passed through ``watching``.

    It keeps a uniform random sample of them (reservoir sampling), so its memory is bounded.

    Parameters
    ----------
    model : Model
        The model that makes the predictions.
    false_alarm : float, optional
        The share of known samples that may be called unknown. By default it is the rate that was
        chosen when the model was fitted.

    Attributes
    ----------
    inputs : int
        The number of predictions that have passed so far.
    copies : int
        How many of those were of training samples.
    """

    def __init__(self, model: Model, false_alarm: float | None = None) -> None:
        super().__init__(model, false_alarm)
        self.inputs = 0
        self.copies = 0
        self._observed = 0
        self._reservoir: list[_Observation] = []
        self._random = random.Random(0)

    def watching(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        """Pass the predictions on unchanged, and take note of each.

        Parameters
        ----------
        predictions : iterable of Prediction
            The batch's predictions, in the order of the inputs.

        Yields
        ------
        Prediction
            The same predictions.
        """
        for prediction in predictions:
            if observation := self._observe(self.inputs, prediction):
                self._offer_to_reservoir(observation)
            self.inputs += 1
            if prediction.is_copy:
                self.copies += 1
            yield prediction

    def result(self, among: Mask | None = None) -> Drift:
        """Test the predictions that have passed.

        Parameters
        ----------
        among : ndarray of bool of shape (n_inputs,), optional
            Marks the inputs whose true class is a known one, so that only those are tested. By
            default all are.

        Returns
        -------
        Drift
            The diagnosis and its figures.
        """
        chosen = [
            observation
            for observation in self._reservoir
            if among is None or among[observation.position]
        ]
        finding = self._compare(chosen, in_order=False)
        return self._describe(finding, chosen, "these" if among is None else "the known")

    def warnings(self, among: Mask | None = None) -> list[str]:
        """Collect the warnings that whoever reads the verdicts should see.

        Parameters
        ----------
        among : ndarray of bool of shape (n_inputs,), optional
            Marks the inputs to test for drift, as in ``result``.

        Returns
        -------
        list of str
            A sentence if some inputs are training samples, and one if the batch has drifted.
        """
        messages = []
        if about_copies := self.copies_warning():
            messages.append(about_copies)
        result = self._result_for_all if among is None else self.result(among)
        if result.drifted:
            messages.append(result.message)
        return messages

    def would_adapt(self) -> bool:
        """Tell whether adapting to this batch would probably catch more unknown samples.

        Returns
        -------
        bool
            True if the batch seems to hold enough unknown samples, of which enough are missed now,
            and the model's classes are large enough for adapting to be trusted.
        """
        result = self._result_for_all
        if result.diagnosis != "unknowns":
            return False
        assert result.unknown_share is not None
        assert result.flagged_share is not None
        # These three are shares of the whole batch.
        false_alarms = result.expected_flagged_share * (1 - result.unknown_share)
        caught = result.flagged_share - false_alarms
        missed = result.unknown_share - caught
        return (
            result.unknown_share * result.tested >= _FEWEST_UNKNOWNS_TO_ADAPT
            and missed > _MISSED_SHARE_OF_BATCH
            and missed > _MISSED_SHARE_OF_UNKNOWNS * result.unknown_share
            and usual_class_size(self._model.calibration.labels) >= HALF_TRUSTED
        )

    def copies_warning(self) -> str | None:
        """Word the warning that some inputs are training samples.

        Returns
        -------
        str or None
            The sentence, or None if no input is one.
        """
        if not self.copies:
            return None
        return (
            f"the model was trained on {self.copies:,} of the "
            f"{counted(self.inputs, self._model.modality.noun)} given; it knows its training "
            "files by heart, so try it on new ones to see how well it does"
        )

    @cached_property
    def _result_for_all(self) -> Drift:
        return self.result()

    def _offer_to_reservoir(self, observation: _Observation) -> None:
        """Keep or drop the observation, so that every input is equally likely to be kept."""
        self._observed += 1
        if self._observed <= _MOST_TESTED:
            self._reservoir.append(observation)
            return
        slot = self._random.randrange(self._observed)
        if slot < _MOST_TESTED:
            self._reservoir[slot] = observation


class Stream(_Monitor):
    """Tests the latest inputs of a stream for drift, again and again.

    An input that is nearly the same as the last one kept is passed over, so a scene counts once.

    Parameters
    ----------
    model : Model
        The model that makes the predictions.
    false_alarm : float, optional
        The share of known samples that may be called unknown. By default it is the rate that was
        chosen when the model was fitted.

    Attributes
    ----------
    latest : Drift
        The result of the most recent test.
    """

    def __init__(self, model: Model, false_alarm: float | None = None) -> None:
        super().__init__(model, false_alarm)
        self._window: deque[_Observation] = deque(maxlen=_WINDOW)
        self._kept = 0
        self.latest = self._describe(self._compare([], in_order=True), [], "the latest")

    def watching(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        """Pass the predictions on unchanged, and issue a warning when drift begins.

        Parameters
        ----------
        predictions : iterable of Prediction
            The stream's next predictions, in order of time. Later calls go on with the same stream.

        Yields
        ------
        Prediction
            The same predictions.
        """
        for prediction in predictions:
            observation = self._observe(self._kept, prediction)
            if observation and not self._repeats_last(observation):
                self._window.append(observation)
                self._kept += 1
                if self._kept % _TEST_INTERVAL == 0:
                    self._test_window()
            yield prediction

    def _repeats_last(self, observation: _Observation) -> bool:
        """Tell whether an input is nearly the same as the last one kept."""
        if not self._window:
            return False
        distance = np.linalg.norm(observation.embedding - self._window[-1].embedding)
        return bool(distance <= self._baseline.radius)

    def _test_window(self) -> None:
        """Test the latest inputs, and update ``latest``.

        Drift must pass the stream's strict significance level to begin. It then lasts for as long
        as it passes the ordinary level of a batch.
        """
        finding = self._compare(self._window, in_order=True)
        begins = finding.drifted and not self.latest.drifted
        if begins and finding.p_value > _STREAM_LEVEL:
            finding = replace(finding, diagnosis="unclear")
        self.latest = self._describe(finding, self._window, "the latest")
        if begins and self.latest.drifted:
            warn(self.latest.message)


def drift(
    model: Model, sources: Sources, executor: Executor, false_alarm: float | None = None
) -> dict[str, Any]:
    """Score a batch of inputs, and test it for drift.

    Parameters
    ----------
    model : Model
        The fitted model.
    sources : sequence, or ndarray of shape (n_samples, n_features)
        Paths, samples in memory, or the rows of a table.
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.
    false_alarm : float, optional
        The share of known samples that may be called unknown. By default it is the rate that was
        chosen when the model was fitted.

    Returns
    -------
    dict
        What ``openset drift --json`` prints: the fields of ``Drift``, and ``inputs``,
        ``copies_of_training`` and ``unreadable``.

    Raises
    ------
    OpensetError
        If the sources are not of the model's kind, or the rate is invalid.
    """
    batch = Batch(model, false_alarm)
    predictions = predict(model, sources, executor, false_alarm, digests=True)
    unreadable = {}
    for row, prediction in enumerate(batch.watching(predictions)):
        if prediction.verdict.error:
            unreadable[prediction.verdict.path or f"#{row}"] = prediction.verdict.error
    if message := batch.copies_warning():
        warn(message)
    counts = {"inputs": batch.inputs, "copies_of_training": batch.copies, "unreadable": unreadable}
    return asdict(batch.result()) | counts
