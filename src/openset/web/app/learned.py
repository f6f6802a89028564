"""A model, and what it makes of a project's photos."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats, Mask
from openset.base.errors import OpensetError
from openset.model.model import Model, Prediction
from openset.model.verdict import UNKNOWN
from openset.web.app.state import EXAMPLES, State


class Doubt(NamedTuple):
    """Why an example looks wrong, and whether it was therefore not learned."""

    reason: str
    set_aside: bool


@dataclass(frozen=True)
class Learned:
    """Photos are named by their ids. Only those of open batches have predictions."""

    model: Model | None = None
    photo_by_path: Mapping[str, str] = field(default_factory=dict)  # as the model names examples
    embeddings: Mapping[str, Floats] = field(default_factory=dict)  # of examples, as scored
    oddness: Mapping[str, float] = field(default_factory=dict)  # an example's, within its label
    doubts: Mapping[str, Doubt] = field(default_factory=dict)
    predictions: Mapping[str, Prediction] = field(default_factory=dict)
    unreadable: Mapping[str, str] = field(default_factory=dict)
    missing: frozenset[str] = frozenset()
    questions: Mapping[int, Sequence[str]] = field(default_factory=dict)  # by batch

    def at_rate(self, rate: float) -> Model:
        """Give the model as the screen shows it, and as it is saved.

        The rate is never 0, at which a model would pass even the faults that it was shown.
        """
        if not self.model:
            raise OpensetError("there is no model yet; show it what you know first")
        rate = max(rate, self.model.calibration.lowest_rate)
        return replace(self.model, config=replace(self.model.config, false_alarm=rate))

    def flagged(self, photos: Sequence[str], rates: Iterable[float]) -> Mask:
        """Mark the predicted photos that are unknown, in a row for each rate."""
        assert self.model
        verdicts = [self.predictions[photo].verdict for photo in photos]
        novelty = np.array([verdict.novelty for verdict in verdicts], float)
        closest = self.model.class_numbers(verdict.closest_class for verdict in verdicts)
        calibration = self.model.calibration
        classes = len(self.model.classes)
        return np.array([novelty > calibration.thresholds(r, classes)[closest] for r in rates])

    def guesses(self, rate: float) -> dict[str, str]:
        """Give the model's own label for each predicted photo."""
        if not self.model:
            return {}
        photos = list(self.predictions)
        (flagged,) = self.flagged(photos, [self.at_rate(rate).false_alarm()])
        return {
            photo: UNKNOWN if is_unknown else str(self.predictions[photo].verdict.closest_class)
            for photo, is_unknown in zip(photos, flagged, strict=True)
        }

    def verdicts(self, state: State, number: int) -> dict[str, str]:
        """Give the user's label for each photo of a batch, or else the model's, if it has one."""
        photos = list(state.from_folders)
        given: Mapping[str, str] = {}
        if number != EXAMPLES:
            batch = state.batches[number]
            photos = batch.photos
            given = self.guesses(state.rate) if batch.verdicts is None else batch.verdicts
        wanted = (p for p in photos if p not in state.left_out and p not in self.unreadable)
        labels = {photo: state.labels.get(photo) or given.get(photo) for photo in wanted}
        return {photo: label for photo, label in labels.items() if label}
