"""From a project's state to a model, and to its predictions for the open batches."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import count

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats
from openset.base.errors import OpensetError
from openset.encoders.encoder import Encoder
from openset.executors.executor import Executor
from openset.methods.plan import make_plan
from openset.model.config import Config
from openset.model.file import load_model
from openset.model.model import Model, Prediction
from openset.model.verdict import UNKNOWN
from openset.samples.table import Role, Samples
from openset.scorers.numerics.clusters import choose_count, cluster
from openset.web.app.features import Features
from openset.web.app.learned import Doubt, Learned
from openset.web.app.photos import Photos
from openset.web.app.state import State
from openset.workflows import update
from openset.workflows.asking import worth_asking
from openset.workflows.fit import fit
from openset.workflows.fit_steps import untrained_encoder


class Learner:
    """It fits again only if the examples have changed, and scores only what is not yet scored."""

    def __init__(self, photos: Photos, config: Config, executor: Executor) -> None:
        self.features: Features | None = None
        self._photos = photos
        self._config = config
        self._executor = executor
        self._encoder_basis: object = None  # what the encoder was made for
        self._model_basis: object = None  # and what the last model was fitted on
        self._last = Learned()

    @cached_property
    def saved_model(self) -> Model:
        """The model that the project started from. Its classes are text here, as all labels are."""
        model = load_model(self._photos.project.model_file)
        classes = [str(name) for name in model.classes]
        return replace(model, samples=replace(model.samples, classes=classes))

    def look_at(self, state: State, photos: Iterable[str]) -> Features:
        """Encode some photos, with the encoder that this state calls for."""
        basis = (state.method, state.first)
        if not self.features or basis != self._encoder_basis:
            with progress.task("Getting ready"):
                encoder = self._encoder_for(state)
            self.features = Features(encoder, self._photos, self._executor)
            self._encoder_basis = basis
            self._model_basis = None
        self.features.add(photo for photo in photos if photo not in state.model_rows)
        return self.features

    def learned(self, state: State) -> Learned:
        if not state.is_started:
            return Learned()
        wanted = dict.fromkeys([*state.labels, *state.open_photos])
        features = self.look_at(state, wanted)
        at_hand = features.rows.keys() | state.model_rows.keys()
        labels = {photo: label for photo, label in state.labels.items() if photo in at_hand}
        basis = (labels, state.faults, state.answered, state.from_folders, state.groups)
        if basis != self._model_basis:
            with progress.task("Learning"):
                self._last = self._fitted(state, labels, features)
            self._model_basis = basis
        predictions = self._predictions(state, features)
        self._last = replace(
            self._last,
            predictions=predictions,
            unreadable=dict(features.unreadable),
            missing=frozenset(wanted.keys() - at_hand - features.unreadable.keys()),
            questions=_questions(state, predictions),
        )
        return self._last

    def grouped(self, state: State, photos: Sequence[str]) -> dict[str, str]:
        """Part a pile into groups of like photos, and name the group of each readable one."""
        features = self.look_at(state, photos)
        readable = [photo for photo in photos if photo in features.rows]
        if len(readable) < 2:
            raise OpensetError("under two of these files can be read; choose another folder")
        embeddings = features.table(readable).embeddings
        embeddings = self._config.normalized(features.encoder.modality, embeddings)
        with progress.task("Finding groups"):
            rng = np.random.default_rng(self._config.seed)
            found = cluster(embeddings, choose_count(embeddings, rng), rng).tolist()
        in_order = sorted(zip(found, readable, strict=True))
        return {photo: f"group {group + 1}" for group, photo in in_order}

    def _encoder_for(self, state: State) -> Encoder:
        if state.model_rows:
            return self.saved_model.encoder
        paths = self._paths_of(state.first) or self._paths_of(state.labels)
        if not paths:
            raise OpensetError("none of the examples can be found; add a folder of others")
        plan = make_plan(replace(self._config, method=state.method), classes=1)
        return untrained_encoder(Samples.of(paths, [""] * len(paths)), plan)

    def _paths_of(self, photos: Iterable[str]) -> list[str]:
        return [path for photo in photos if (path := self._photos.path_of(photo))]

    def _predictions(self, state: State, features: Features) -> dict[str, Prediction]:
        model = self._last.model
        assert model
        photos = [photo for photo in state.open_photos if photo in features.rows]
        predictions = dict(self._last.predictions)
        waiting = [photo for photo in photos if photo not in predictions]
        stream = progress.track(map(features.encoded, waiting), "Checking", len(waiting))
        predictions |= zip(waiting, model.predict(stream, model.false_alarm()), strict=True)
        return {photo: predictions[photo] for photo in photos}

    def _fitted(self, state: State, labels: Mapping[str, str], features: Features) -> Learned:
        if not set(labels.values()) - state.faults:
            raise OpensetError("none of the good examples can be read; add a folder of others")
        photos, table = self._table(state, labels, features)
        if not state.model_rows:
            config = replace(self._config, method=state.method)
            model = fit(table, config, self._executor, features.encoder)
        elif not state.answered and labels == labels_of_rows(self.saved_model):
            model = self.saved_model
        else:
            model = update.with_samples(self.saved_model, table, self._executor)
        photo_by_path = dict(zip(table.ids, photos, strict=True))
        embeddings = dict(zip(photos, model.normalized(table.embeddings), strict=True))
        doubts = {
            photo_by_path[each.path]: Doubt(each.reason.partition(":")[0], each.set_aside)
            for each in model.suspects
            if each.path in photo_by_path
        }
        return Learned(model, photo_by_path, embeddings, _oddness(labels, embeddings), doubts)

    def _table(
        self, state: State, labels: Mapping[str, str], features: Features
    ) -> tuple[list[str], Samples]:
        """Build the table for ``fit``, and give the photo of each of its rows."""
        inherited = [photo for photo in labels if photo in state.model_rows]
        own = [photo for photo in labels if photo not in state.model_rows]
        parts = []
        if inherited:
            rows = np.array([state.model_rows[photo] for photo in inherited], int)
            parts.append(self.saved_model.samples[rows])
        if own:
            parts.append(self._own_rows(state, own, features))
        table = parts[0].joined(parts[1]) if len(parts) > 1 else parts[0]
        photos = [*inherited, *own]

        # A row's label is its class, or else its fault's name, which is UNKNOWN if it has none.
        row_labels = [labels[photo] for photo in photos]
        is_fault = np.array([label in state.faults for label in row_labels])
        classes = sorted(set(row_labels) - state.faults)
        numbers = {name: number for number, name in enumerate(classes)}
        # A photo that came in by an answer was chosen for its verdict, so it must not calibrate.
        answered = np.array([photo in state.answered for photo in photos])
        drawn = np.array([p in state.from_folders or p in state.model_rows for p in photos])
        was_passed_over = np.isin(table.roles, (Role.UNKNOWN, Role.SET_ASIDE))
        is_correction = ~drawn | (answered & was_passed_over)
        roles = np.select(
            [is_fault, is_correction, table.roles == Role.UNKNOWN],
            [Role.UNKNOWN, Role.CORRECTION, Role.NEW],
            table.roles,
        )
        old_names = table.fault_names or [""] * len(table)  # a saved model's faults may have some
        fault_names = [
            (old if label == UNKNOWN else label) if label in state.faults else ""
            for label, old in zip(row_labels, old_names, strict=True)
        ]
        return photos, replace(
            table,
            fault_names=fault_names,
            ids=_distinct(table.ids),
            classes=classes,
            labels=np.array([numbers.get(label, -1) for label in row_labels], np.int64),
            roles=roles.astype(np.int8),
            vouched=(table.vouched | answered).astype(np.int8),
        )

    def _own_rows(self, state: State, photos: list[str], features: Features) -> Samples:
        """Make rows of the user's photos, which are named by the places that they came from."""
        paths = [self._photos.root.path_of(self._photos.name_of(photo)) for photo in photos]
        table = replace(features.table(photos), ids=paths)
        table = table.in_groups(np.array([state.groups.get(p, 0) for p in photos], np.int64))
        if state.model_rows:
            return update.with_same_outputs(table, self.saved_model, self._executor)
        return table


def labels_of_rows(model: Model) -> dict[str, str]:
    """Give each row of a saved model an id, as a photo has, and its label."""
    names = [*map(str, model.classes), UNKNOWN]  # an example of the unknown has the label -1
    return {f"row-{row}": names[label] for row, label in enumerate(model.samples.labels.tolist())}


def _distinct(paths: Sequence[str]) -> list[str]:
    """Number the repeats of a path, under which a camera has saved several photos in turn."""
    taken = set(paths)
    seen: Counter[str] = Counter()
    names = []
    for path in paths:
        seen[path] += 1
        options = (f"{path} ({number})" for number in count(seen[path]))
        names.append(path if seen[path] == 1 else next(n for n in options if n not in taken))
        taken.add(names[-1])
    return names


def _oddness(labels: Mapping[str, str], embeddings: Mapping[str, Floats]) -> dict[str, float]:
    """Measure each example's distance from the mean of those with its label."""
    members = defaultdict(list)
    for photo, label in labels.items():
        members[label].append(photo)
    distances: dict[str, float] = {}
    for photos in members.values():
        rows = np.array([embeddings[photo] for photo in photos])
        lengths = np.linalg.norm(rows - rows.mean(axis=0), axis=1)
        distances |= zip(photos, lengths.tolist(), strict=True)
    return distances


def _questions(state: State, predictions: Mapping[str, Prediction]) -> dict[int, list[str]]:
    settled = state.labels.keys() | state.left_out
    questions = {}
    for batch in state.batches.values():
        if batch.is_open:
            photos = [p for p in batch.photos if p in predictions and p not in settled]
            places = worth_asking([predictions[photo] for photo in photos])
            questions[batch.number] = [photos[place] for place in places]
    return questions
