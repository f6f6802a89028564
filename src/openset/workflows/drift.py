"""Whether a batch, or a stream, is still like the training samples, and how to say so."""

import random
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from openset.base.arrays import Floats, Mask
from openset.base.errors import counted, warn
from openset.executors.executor import Executor
from openset.model.model import Model, Prediction
from openset.model.summary import percent
from openset.monitoring.drift import FEWEST, MOST_EXAMPLES, Baseline, Diagnosis, Finding
from openset.samples.splits import usual_class_size
from openset.samples.table import Sources
from openset.scorers.adapting import HALF_TRUSTED
from openset.workflows.predict import predict

_MOST_TESTED = 2000
_LEAST_TO_LEARN_FROM = 10  # unknowns in a batch
_WINDOW, _BETWEEN_TESTS = 100, 10
_STREAM_LEVEL, _STREAM_SHARE = 0.001, 0.3


@dataclass(frozen=True)
class Drift:
    """These are the fields of ``openset drift --json``."""

    drifted: bool
    p_value: float
    unknown_share: float | None
    diagnosis: Diagnosis
    message: str
    tested: int
    flagged_share: float | None
    expected_flagged_share: float


class _Row(NamedTuple):
    place: int
    novelty: float
    closest: int
    flagged: bool
    embedding: Floats


class _Tester:
    def __init__(self, model: Model, false_alarm: float | None) -> None:
        self._model, self._numbers = model, {name: n for n, name in enumerate(model.classes)}
        self._expected = model.calibration.expected_rate(model.false_alarm(false_alarm))
        self._baseline = Baseline(model.calibration, model.some_examples(MOST_EXAMPLES))

    def _row(self, place: int, prediction: Prediction) -> _Row | None:
        """Take what the test needs, unless the input is unreadable or a training sample."""
        verdict, embedding = prediction.alone or prediction.verdict, prediction.embedding
        if embedding is None or prediction.is_copy:
            return None
        assert verdict.novelty is not None
        assert verdict.closest_class is not None
        closest = self._numbers[verdict.closest_class]
        return _Row(place, verdict.novelty, closest, bool(verdict.is_unknown), embedding.copy())

    def _test(self, rows: Sequence[_Row], *, in_order: bool) -> tuple[Finding, float | None]:
        novelty, closest, flagged, embeddings = (
            np.array([row[column] for row in rows]) for column in range(1, 5)
        )
        finding = self._baseline.compare(novelty, closest, embeddings, in_order=in_order)
        return finding, float(flagged.mean()) if rows else None

    def _worded(self, finding: Finding, tested: int, flagged: float | None, which: str) -> Drift:
        things, share = f"{self._model.modality.noun}s", finding.unknown_share
        rates = f"{flagged or 0:.0%} are called unknown, where {percent(self._expected)} is usual"
        message = {
            "unchanged": f"{which} {things} look like the training {things}",
            "unknowns": f"about {share or 0:.0%} of {which} {things} seem to be of new kinds, and "
            f"the rest look like the training {things}",
            "shift": f"{which} {things} have drifted: even the ordinary ones differ a little from "
            f"the training {things} ({rates}), so check what has changed in how they are made, or "
            "add some of them to the model",
            "unlike": f"nearly all of {which} {things} are unlike the training {things} ({rates}): "
            "either they are all of new kinds, or the known kinds have drifted and the model "
            "needs examples of how they look now",
            "unclear": f"{which} {things} look a little stranger than the training {things}, "
            "but not clearly enough to say why",
            "too_few": f"there are too few different {things} to tell whether anything has "
            f"changed: that takes at least {FEWEST} new ones, and about 20 in training",
            "uncalibrated": f"this model has no {things} that it was not fitted on to compare "
            "with, so it cannot tell whether anything has changed; fit it again on several "
            f"{things}, with --set calibration=auto",
        }[finding.diagnosis]
        fields = finding.drifted, finding.p_value, share, finding.diagnosis, message
        return Drift(*fields, tested, flagged, self._expected)


class Batch(_Tester):
    """It keeps an even draw of the predictions that pass, so memory does not grow with them."""

    def __init__(self, model: Model, false_alarm: float | None = None) -> None:
        super().__init__(model, false_alarm)
        self._rows: list[_Row] = []
        self._random = random.Random(0)
        self.inputs = self.copies = self._fresh = 0

    def watching(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        for prediction in predictions:
            if row := self._row(self.inputs, prediction):
                self._fresh += 1
                if self._fresh <= _MOST_TESTED:
                    self._rows.append(row)
                elif (slot := self._random.randrange(self._fresh)) < _MOST_TESTED:
                    self._rows[slot] = row
            self.inputs += 1
            self.copies += prediction.is_copy
            yield prediction

    def result(self, among: Mask | None = None) -> Drift:
        """Test the inputs, or only those that ``among`` marks."""
        rows = [row for row in self._rows if among is None or among[row.place]]
        finding, flagged = self._test(rows, in_order=False)
        return self._worded(finding, len(rows), flagged, "these" if among is None else "the known")

    @cached_property
    def _of_all(self) -> Drift:
        return self.result()

    def warnings(self, among: Mask | None = None) -> list[str]:
        """Give the sentences that whoever reads the verdicts should see."""
        found = self._of_all if among is None else self.result(among)
        return [*filter(None, [self.copies_warning()]), *[found.message] * found.drifted]

    def would_adapt(self) -> bool:
        """Tell whether the batch seems to hold enough unknowns for ``adapt`` to catch more."""
        found = self._of_all
        share, flagged = found.unknown_share or 0, found.flagged_share or 0
        missed = share - flagged + found.expected_flagged_share * (1 - share)
        enough = share * found.tested >= _LEAST_TO_LEARN_FROM and missed > max(0.01, share / 20)
        large = usual_class_size(self._model.calibration.labels) >= HALF_TRUSTED
        return found.diagnosis == "unknowns" and enough and large

    def copies_warning(self) -> str | None:
        if not self.copies:
            return None
        return (
            f"the model was trained on {self.copies:,} of the "
            f"{counted(self.inputs, self._model.modality.noun)} given; it knows its training "
            "files by heart, so try it on new ones to see how well it does"
        )


class Stream(_Tester):
    """It tests the newest inputs again and again, so it asks for far more evidence than a batch.

    An input that is nearly the same as the last one kept is passed over, so a scene counts once.
    """

    def __init__(self, model: Model, false_alarm: float | None = None) -> None:
        super().__init__(model, false_alarm)
        self._rows: deque[_Row] = deque(maxlen=_WINDOW)
        self._kept = 0
        self.latest = self._worded(self._test([], in_order=True)[0], 0, None, "")

    def watching(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        """Pass the predictions on, and warn when drift begins."""
        for prediction in predictions:
            self._see(prediction)
            yield prediction

    def _see(self, prediction: Prediction) -> None:
        if not (row := self._row(self._kept, prediction)):
            return
        step = np.linalg.norm(row.embedding - self._rows[-1].embedding) if self._rows else np.inf
        if step <= self._baseline.radius:
            return
        self._rows.append(row)
        self._kept += 1
        if self._kept % _BETWEEN_TESTS:
            return
        (finding, flagged), before = self._test(self._rows, in_order=True), self.latest.drifted
        moved = (finding.unknown_share or 0) + finding.shifted_share
        clear = finding.p_value <= _STREAM_LEVEL and moved >= _STREAM_SHARE
        if finding.drifted and not (clear or before):
            finding = replace(finding, diagnosis="unclear")
        self.latest = self._worded(finding, len(self._rows), flagged, "the latest")
        if finding.drifted and not before:
            warn(self.latest.message)


def drift(
    model: Model, sources: Sources, executor: Executor, false_alarm: float | None = None
) -> dict[str, Any]:
    """Test a batch for drift, and give the dictionary of ``openset drift --json``."""
    batch = Batch(model, false_alarm)
    predictions = batch.watching(predict(model, sources, executor, false_alarm, digests=True))
    unreadable = {
        each.verdict.path or f"#{row}": each.verdict.error
        for row, each in enumerate(predictions)
        if each.verdict.error
    }
    if message := batch.copies_warning():
        warn(message)
    counts = {"inputs": batch.inputs, "copies_of_training": batch.copies, "unreadable": unreadable}
    return asdict(batch.result()) | counts
