"""What a report needs of a run: a few numbers for each row, and features for a bounded few."""

import heapq
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.executors.executor import Executor
from openset.model.model import Model, Prediction
from openset.samples.table import Source, Sources
from openset.workflows.drift import Batch
from openset.workflows.evaluate import answering_folders
from openset.workflows.predict import predict

_STRANGEST, _DRAWN, _MISTAKES = 500, 500, 24
_MOST_KEPT = 2000
_MOST_REASONS = 20_000  # of flagged rows, the strangest first


@dataclass(frozen=True)
class Gathered:
    """These are the readable inputs, strangest first."""

    paths: list[str]  # as they were given
    sources: list[Source]  # where they can be read now
    novelty: Floats
    p_values: Floats
    closest: Ints  # a class number
    confidence: Floats
    truth: Ints | None  # the number of a known folder, or -1
    errors: dict[str, str]
    mistakes: dict[str, list[int]]  # the worst rows of each kind
    detailed: dict[int, Prediction]  # by row, the most telling first
    warnings: list[str]  # of drift, and of training files among the inputs
    reasons: dict[int, str]  # by row: why it is unknown, at any rate that makes it so

    def after_moving(self, new_paths: Mapping[str, str]) -> Self:
        """Follow the files that were moved. ``new_paths`` is by their old paths."""
        pairs = zip(self.paths, self.sources, strict=True)
        return replace(self, sources=[new_paths.get(path, source) for path, source in pairs])


class Gatherer:
    def __init__(self, model: Model, sources: Sources, false_alarm: float | None = None) -> None:
        self.batch = Batch(model, false_alarm)
        self._model, self._sources = model, sources
        self._paths = paths = [s if isinstance(s, str) else f"#{n}" for n, s in enumerate(sources)]
        self._numbers = {name: n for n, name in enumerate(model.classes)}
        self._cells = array("d")
        self._errors: dict[str, str] = {}
        self._kept: list[tuple[float, int, Prediction]] = []
        self._reasons: list[tuple[float, int, str]] = []
        count = len(paths) if len(paths) <= _STRANGEST + _DRAWN else _DRAWN
        self._drawn = set(np.random.default_rng(0).choice(len(paths), count, False).tolist())

    def watching(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        """Pass on the prediction for each of the sources, and keep what a report needs of it."""
        for place, prediction in enumerate(self.batch.watching(predictions)):
            self._see(place, prediction)
            yield prediction

    def _see(self, place: int, prediction: Prediction) -> None:
        verdict = prediction.verdict
        if verdict.novelty is None or verdict.closest_class is None:
            self._errors[self._paths[place]] = str(verdict.error)
            return
        self._cells.extend([place, verdict.novelty, self._numbers[verdict.closest_class]])
        self._cells.extend([verdict.p_value or 0, verdict.confidence or 0])
        if verdict.reason:
            note = heapq.heappush if len(self._reasons) < _MOST_REASONS else heapq.heappushpop
            note(self._reasons, (verdict.novelty, place, verdict.reason))
        if prediction.embedding is not None:
            worth = np.inf if place in self._drawn else verdict.novelty
            own = replace(
                prediction, embedding=prediction.embedding.copy()
            )  # not a view of its batch
            keep = heapq.heappush if len(self._kept) < _MOST_KEPT else heapq.heappushpop
            keep(self._kept, (worth, place, own))

    def finish(self, executor: Executor, truth: Ints | None = None) -> Gathered:
        """Sort the run. Rows that are shown in detail but were not kept are encoded again."""
        cells = np.array(self._cells).reshape(-1, 5)
        order = np.argsort(-cells[:, 1], kind="stable")
        places, novelty, closest, p_values, confidence = cells[order].T
        places, closest = places.astype(int), closest.astype(int)
        warnings = self.batch.warnings(None if truth is None else truth >= 0)
        truth = None if truth is None else truth[places]
        mistakes = {} if truth is None else self._mistakes(truth, closest, confidence)
        rows = [row for some in mistakes.values() for row in some]
        rows += range(min(_STRANGEST, len(places)))
        rows += np.flatnonzero(np.isin(places, [*self._drawn])).tolist()
        details = self._details(places[rows].tolist(), executor)
        reasons = {place: each.reason for place, each in details.items() if each.reason}
        reasons |= {place: reason for _, place, reason in self._reasons}
        return Gathered(
            [self._paths[place] for place in places],
            [self._sources[place] for place in places],
            novelty,
            p_values,
            closest,
            confidence,
            truth,
            self._errors,
            mistakes,
            {row: details[places[row]] for row in rows if places[row] in details},
            warnings,
            {row: reasons[place] for row, place in enumerate(places.tolist()) if place in reasons},
        )

    def _mistakes(self, truth: Ints, closest: Ints, confidence: Floats) -> dict[str, list[int]]:
        answers = np.array(answering_folders(self._model)[1])[closest]
        misnamed = np.flatnonzero((truth >= 0) & (truth != answers))
        kinds = {
            "alarms": np.flatnonzero(truth >= 0),
            "misses": np.flatnonzero(truth < 0)[::-1],
            "misnamed": misnamed[np.argsort(-confidence[misnamed])],
        }
        return {kind: rows[:_MISTAKES].tolist() for kind, rows in kinds.items()}

    def _details(self, places: Iterable[int], executor: Executor) -> dict[int, Prediction]:
        details = {place: prediction for _, place, prediction in self._kept}
        missing = sorted(set(places) - details.keys())
        ready, sources = isinstance(self._sources, np.ndarray), [self._sources[n] for n in missing]
        again = predict(self._model, np.array(sources) if ready else sources, executor)
        pairs = zip(missing, again, strict=True)
        return details | {place: each for place, each in pairs if each.embedding is not None}
