"""The result of learning: a model, and what it makes of a project's photos."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats, Mask
from openset.base.errors import OpensetError
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.model.verdict import UNKNOWN
from openset.web.app.state import EXAMPLES, State


class Doubt(NamedTuple):
    """Why an example looks wrong.

    Attributes
    ----------
    reason : str
        A few words for the user.
    set_aside : bool
        Whether the example was therefore not learned.
    """

    reason: str
    set_aside: bool


@dataclass(frozen=True)
class Learned:
    """A project's model, and its findings about the photos, which are named by their ids.

    Attributes
    ----------
    model : Model or None
        The fitted model, or None before there is one. Use ``at_rate`` for the user's rate.
    photo_by_path : mapping of str to str
        The id of each example, by the path under which the model knows it.
    embeddings : mapping of str to ndarray of shape (n_features,)
        Each example's embedding, normalised as it is for scoring.
    distance_from_mean : mapping of str to float
        How far each example lies from the mean of the examples with its label.
    doubts : mapping of str to Doubt
        The examples that the user should look at again.
    predictions : mapping of str to Prediction
        The prediction for each readable photo of the open batches.
    unreadable : mapping of str to str
        Why each photo that could not be read failed.
    missing : frozenset of str
        The examples and the photos of open batches whose files could not be found.
    questions : mapping of int to sequence of str
        For each open batch's number, the photos whose answers would teach the model most.
    """

    model: Model | None = None
    photo_by_path: Mapping[str, str] = field(default_factory=dict)
    embeddings: Mapping[str, Floats] = field(default_factory=dict)
    distance_from_mean: Mapping[str, float] = field(default_factory=dict)
    doubts: Mapping[str, Doubt] = field(default_factory=dict)
    predictions: Mapping[str, Prediction] = field(default_factory=dict)
    unreadable: Mapping[str, str] = field(default_factory=dict)
    missing: frozenset[str] = frozenset()
    questions: Mapping[int, Sequence[str]] = field(default_factory=dict)

    def at_rate(self, rate: float) -> Model:
        """Give the model at a false-alarm rate, as the screen shows it and as it is saved.

        Parameters
        ----------
        rate : float
            The user's rate. It is raised to the lowest that the model can give, so it is never 0,
            at which a model would pass even the faults that it was shown.

        Returns
        -------
        Model
            A copy of the model with that rate in its config.

        Raises
        ------
        OpensetError
            If there is no model yet.
        """
        if not self.model:
            raise OpensetError("there is no model yet; add a folder of examples first")
        rate = max(rate, self.model.calibration.lowest_rate)
        return replace(self.model, config=replace(self.model.config, false_alarm=rate))

    def flag(self, photos: Sequence[str], rates: Iterable[float]) -> Mask:
        """Tell which photos are unknown at each of some false-alarm rates.

        Parameters
        ----------
        photos : sequence of str
            The ids of photos that have predictions.
        rates : iterable of float
            The false-alarm rates to try.

        Returns
        -------
        ndarray of bool of shape (n_rates, n_photos)
            True where a photo's novelty score is over the threshold for that rate.
        """
        assert self.model
        verdicts = [self.predictions[photo].verdict for photo in photos]
        novelty = np.array([verdict.novelty for verdict in verdicts], float)
        closest = self.model.class_numbers(verdict.closest_class for verdict in verdicts)
        calibration = self.model.calibration
        class_count = len(self.model.classes)
        return np.array(
            [novelty > calibration.thresholds(rate, class_count)[closest] for rate in rates]
        )

    def guesses(self, rate: float) -> dict[str, str]:
        """Give the model's own label for each photo that has a prediction.

        Parameters
        ----------
        rate : float
            The user's false-alarm rate.

        Returns
        -------
        dict of str to str
            Each photo's closest class, or ``UNKNOWN`` if it is flagged. Empty without a model.
        """
        if not self.model:
            return {}
        photos = list(self.predictions)
        (flagged,) = self.flag(photos, [self.at_rate(rate).false_alarm()])
        return {
            photo: UNKNOWN if is_unknown else str(self.predictions[photo].verdict.closest_class)
            for photo, is_unknown in zip(photos, flagged, strict=True)
        }

    def verdicts(self, state: State, number: int) -> dict[str, str]:
        """Give the label that the screen shows for each photo of a batch.

        The user's answer comes first. Without one, a photo has the model's label, or the label that
        it had when its batch was finished.

        Parameters
        ----------
        state : State
            The project's state, with the user's answers and false-alarm rate.
        number : int
            The batch's number, or ``EXAMPLES`` for the examples that came from folders.

        Returns
        -------
        dict of str to str
            The labels by id, without the photos that are left out, unreadable or have no label.
        """
        photos = list(state.from_folders)
        batch_labels: Mapping[str, str] = {}
        if number != EXAMPLES:
            batch = state.batches[number]
            photos = batch.photos
            batch_labels = self.guesses(state.rate) if batch.verdicts is None else batch.verdicts
        wanted = (
            photo
            for photo in photos
            if photo not in state.left_out and photo not in self.unreadable
        )
        labels = {photo: state.labels.get(photo) or batch_labels.get(photo) for photo in wanted}
        return {photo: label for photo, label in labels.items() if label}
