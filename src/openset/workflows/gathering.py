"""Collecting what a report needs from a stream of predictions, in bounded memory.

A few numbers are kept for every input. Whole predictions, with their embeddings, are kept only for
a limited number: the strangest inputs, and a random draw of the others.
"""

import heapq
from array import array
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.samples.table import Source, Sources
from openset.workflows.drift import Batch
from openset.workflows.known_folders import number_known_folders
from openset.workflows.predict import predict

# A report shows in detail this many of the strangest inputs, and this many drawn at random.
_STRANGEST = 500
_DRAWN = 500
# The most mistakes of each kind that a report shows.
_MISTAKES = 24
# The most whole predictions that are kept while the stream passes.
_MOST_KEPT = 2000
# The most flagged inputs whose reasons are kept. The strangest ones are preferred.
_MOST_REASONS = 20_000
# The numbers kept for each input: its position, novelty, closest class, p-value and confidence.
_NUMBERS_PER_INPUT = 5


@dataclass(frozen=True)
class Gathered:
    """What a report shows of a run. There is one row for each readable input, the strangest first.

    Attributes
    ----------
    paths : list of str
        Each input's path as it was given, or ``#N`` for input N of data in memory.
    sources : list
        Where each input can be read now, which differs from its path once it has been moved.
    novelty : ndarray of shape (n_rows,)
        The novelty scores, from the highest to the lowest.
    p_values : ndarray of shape (n_rows,)
        The share of known samples expected to look at least as strange as each input.
    closest : ndarray of shape (n_rows,)
        The number of each input's closest class.
    confidence : ndarray of shape (n_rows,)
        That class's probability among the known classes.
    truth : ndarray of shape (n_rows,) or None
        The number of each input's true known folder, or -1 for an unknown input. It is None if the
        inputs have no labels.
    errors : dict of str to str
        Why each unreadable input could not be read, by its path.
    mistakes : dict of str to list of int
        The worst rows of each kind: under "alarms" the strangest known inputs, under "misses" the
        least strange unknown ones, and under "misnamed" the known ones given a wrong class most
        confidently. It is empty without labels.
    detailed : dict of int to Prediction
        The whole predictions of some rows: first the mistakes, then the strangest, and then a
        random draw.
    warnings : list of str
        Sentences about drift, and about training files among the inputs.
    reasons : dict of int to str
        By row, the reason to show if the input is unknown. A known input may have one too, since
        the report's reader can raise the false-alarm rate.
    """

    paths: list[str]
    sources: list[Source]
    novelty: Floats
    p_values: Floats
    closest: Ints
    confidence: Floats
    truth: Ints | None
    errors: dict[str, str]
    mistakes: dict[str, list[int]]
    detailed: dict[int, Prediction]
    warnings: list[str]
    reasons: dict[int, str]

    def after_moving(self, new_paths: Mapping[str, str]) -> Self:
        """Point the sources to the places that their files have been moved to.

        Parameters
        ----------
        new_paths : mapping of str to str
            The new path of each moved file, by its old path.

        Returns
        -------
        Gathered
            A copy with the new ``sources``. Its ``paths`` stay as they were given.
        """
        pairs = zip(self.paths, self.sources, strict=True)
        return replace(self, sources=[new_paths.get(path, source) for path, source in pairs])


class Gatherer:
    """Watches the predictions of a run go by, and keeps what a report needs of them.

    Parameters
    ----------
    model : Model
        The model that makes the predictions.
    sources : sequence, or ndarray of shape (n_samples, n_features)
        All the inputs of the run, in order.
    false_alarm : float, optional
        The share of known samples that may be called unknown. By default it is the rate that was
        chosen when the model was fitted.

    Attributes
    ----------
    batch : Batch
        The test for drift, through which the predictions also pass.
    """

    def __init__(self, model: Model, sources: Sources, false_alarm: float | None = None) -> None:
        self.batch = Batch(model, false_alarm)
        self._model = model
        self._sources = sources
        self._paths = [
            source if isinstance(source, str) else f"#{position}"
            for position, source in enumerate(sources)
        ]
        self._class_numbers = {name: number for number, name in enumerate(model.classes)}
        self._numbers = array("d")
        self._errors: dict[str, str] = {}
        # Both are heaps of (priority, position, value), from which the lowest priority drops out.
        self._kept: list[tuple[float, int, Prediction]] = []
        self._reasons: list[tuple[float, int, str]] = []
        total = len(self._paths)
        count = total if total <= _STRANGEST + _DRAWN else _DRAWN
        self._drawn = set(np.random.default_rng(0).choice(total, count, replace=False).tolist())

    def watching(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        """Pass the predictions on unchanged, and keep what a report needs of each.

        Parameters
        ----------
        predictions : iterable of Prediction
            One for each of the sources, in order.

        Yields
        ------
        Prediction
            The same predictions.
        """
        for position, prediction in enumerate(self.batch.watching(predictions)):
            self._record(position, prediction)
            yield prediction

    def _record(self, position: int, prediction: Prediction) -> None:
        """Keep an input's numbers or its error, and its reason and prediction if there is room."""
        verdict = prediction.verdict
        if verdict.novelty is None or verdict.closest_class is None:
            self._errors[self._paths[position]] = str(verdict.error)
            return
        closest = self._class_numbers[verdict.closest_class]
        self._numbers.extend(
            [position, verdict.novelty, closest, verdict.p_value or 0, verdict.confidence or 0]
        )
        if verdict.reason:
            push_reason = (
                heapq.heappush if len(self._reasons) < _MOST_REASONS else heapq.heappushpop
            )
            push_reason(self._reasons, (verdict.novelty, position, verdict.reason))
        if prediction.embedding is not None:
            priority = np.inf if position in self._drawn else verdict.novelty
            # The embedding is a view, which would keep its whole batch in memory.
            detached = replace(prediction, embedding=prediction.embedding.copy())
            push = heapq.heappush if len(self._kept) < _MOST_KEPT else heapq.heappushpop
            push(self._kept, (priority, position, detached))

    def finish(self, executor: Executor, truth: Ints | None = None) -> Gathered:
        """Sort what was kept, once all the predictions have passed.

        Parameters
        ----------
        executor : Executor
            Encodes again the few inputs that are to be shown in detail but were not kept.
        truth : ndarray of shape (n_samples,), optional
            The number of each input's true known folder, or -1, in the order of the sources. With
            it, only the known inputs are tested for drift.

        Returns
        -------
        Gathered
            The readable inputs, the strangest first.
        """
        # A position counts among the inputs as given. A row counts in order of falling novelty.
        numbers = np.array(self._numbers).reshape(-1, _NUMBERS_PER_INPUT)
        strangest_first = np.argsort(-numbers[:, 1], kind="stable")
        positions, novelty, closest, p_values, confidence = numbers[strangest_first].T
        positions = positions.astype(int)
        closest = closest.astype(int)

        warnings = self.batch.warnings(None if truth is None else truth >= 0)
        mistakes = {}
        if truth is not None:
            truth = truth[positions]
            mistakes = self._worst_mistakes(truth, closest, confidence)

        shown_rows = [row for rows in mistakes.values() for row in rows]
        shown_rows += range(min(_STRANGEST, len(positions)))
        shown_rows += np.flatnonzero(np.isin(positions, list(self._drawn))).tolist()
        details = self._whole_predictions(positions[shown_rows].tolist(), executor)
        reasons = {position: detail.reason for position, detail in details.items() if detail.reason}
        reasons |= {position: reason for _, position, reason in self._reasons}
        return Gathered(
            paths=[self._paths[position] for position in positions],
            sources=[self._sources[position] for position in positions],
            novelty=novelty,
            p_values=p_values,
            closest=closest,
            confidence=confidence,
            truth=truth,
            errors=self._errors,
            mistakes=mistakes,
            detailed={
                row: details[positions[row]] for row in shown_rows if positions[row] in details
            },
            warnings=warnings,
            reasons={
                row: reasons[position]
                for row, position in enumerate(positions.tolist())
                if position in reasons
            },
        )

    def _worst_mistakes(
        self, truth: Ints, closest: Ints, confidence: Floats
    ) -> dict[str, list[int]]:
        """Pick the rows for ``Gathered.mistakes``, from arrays that have the strangest first."""
        answers = np.array(number_known_folders(self._model).by_class)[closest]
        misnamed = np.flatnonzero((truth >= 0) & (truth != answers))
        kinds = {
            "alarms": np.flatnonzero(truth >= 0),
            "misses": np.flatnonzero(truth < 0)[::-1],
            "misnamed": misnamed[np.argsort(-confidence[misnamed])],
        }
        return {kind: rows[:_MISTAKES].tolist() for kind, rows in kinds.items()}

    def _whole_predictions(
        self, positions: Iterable[int], executor: Executor
    ) -> dict[int, Prediction]:
        """Return the kept predictions by position, and predict any other of these inputs again."""
        details = {position: prediction for _, position, prediction in self._kept}
        missing = sorted(set(positions) - details.keys())
        sources = [self._sources[position] for position in missing]
        is_table = isinstance(self._sources, np.ndarray)
        again = predict(self._model, np.array(sources) if is_table else sources, executor)
        for position, prediction in zip(missing, again, strict=True):
            if prediction.embedding is not None:
                details[position] = prediction
        return details
