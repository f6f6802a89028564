"""Fitting a model to a project's state, and predicting the photos of its open batches."""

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
from openset.model.file.reading import load_model
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.model.verdict import UNKNOWN
from openset.samples.table import Role, Samples
from openset.scorers.numerics.clusters import choose_count, cluster
from openset.web.app.features import Features
from openset.web.app.learned import Doubt, Learned
from openset.web.app.photos import Photos
from openset.web.app.state import State
from openset.workflows import update
from openset.workflows.asking import choose_questions
from openset.workflows.fit import fit
from openset.workflows.new_samples import add_matching_outputs
from openset.workflows.prepare_steps import make_untrained_encoder


class Learner:
    """Keeps a project's model up to date, with as little work as possible.

    The model is fitted again only if the examples have changed, and a photo is scored only once by
    each model.

    Parameters
    ----------
    photos : Photos
        The project's photos.
    config : Config
        The settings for a new model, such as its backbone. The project chooses the method.
    executor : Executor
        Runs the encoder.

    Attributes
    ----------
    features : Features or None
        The photos that the present encoder has encoded, or None before there is an encoder.
    """

    def __init__(self, photos: Photos, config: Config, executor: Executor) -> None:
        self.features: Features | None = None
        self._photos = photos
        self._config = config
        self._executor = executor
        # The parts of the state that the encoder and the last model were made from. Each of the two
        # is made again only when its parts differ.
        self._encoder_basis: object = None
        self._model_basis: object = None
        self._last = Learned()

    @cached_property
    def saved_model(self) -> Model:
        """The model that the project started from, with its classes as text like all labels."""
        model = load_model(self._photos.project.model_file)
        classes = [str(name) for name in model.classes]
        return replace(model, samples=replace(model.samples, classes=classes))

    def encode(self, state: State, photos: Iterable[str]) -> Features:
        """Encode photos, with the encoder that a state calls for.

        If the state needs another encoder, all the features of the old one are dropped.

        Parameters
        ----------
        state : State
            The project's state, whose method and first examples decide the encoder.
        photos : iterable of str
            The ids of the photos to encode. The samples of a saved model are skipped.

        Returns
        -------
        Features
            The features of these photos, and of all that this encoder has encoded before.

        Raises
        ------
        OpensetError
            If a new encoder is needed, and none of the examples can be found.
        """
        basis = (state.method, state.encoder_photos)
        if not self.features or basis != self._encoder_basis:
            with progress.task("Getting ready"):
                encoder = self._encoder_for(state)
            self.features = Features(encoder, self._photos, self._executor)
            self._encoder_basis = basis
            self._model_basis = None
        self.features.add(photo for photo in photos if photo not in state.model_rows)
        return self.features

    def learn(self, state: State) -> Learned:
        """Bring the model and its predictions up to date with a state.

        Parameters
        ----------
        state : State
            The project's state after its last action.

        Returns
        -------
        Learned
            The model and its findings. It holds no model if the project has no examples yet.

        Raises
        ------
        OpensetError
            If none of the good examples can be found or read, or no model can be fitted to them.
        """
        if not state.is_started:
            return Learned()
        wanted = dict.fromkeys([*state.labels, *state.open_photos])
        features = self.encode(state, wanted)
        available = features.rows.keys() | state.model_rows.keys()
        labels = {photo: label for photo, label in state.labels.items() if photo in available}
        basis = (labels, state.faults, state.answered, state.from_folders, state.groups)
        if basis != self._model_basis:
            with progress.task("Learning"):
                self._last = self._fit(state, labels, features)
            self._model_basis = basis
        predictions = self._predict_open_photos(state, features)
        self._last = replace(
            self._last,
            predictions=predictions,
            unreadable=dict(features.unreadable),
            missing=frozenset(wanted.keys() - available - features.unreadable.keys()),
            questions=_choose_questions(state, predictions),
        )
        return self._last

    def group(self, state: State, photos: Sequence[str]) -> dict[str, str]:
        """Cluster unlabelled photos into groups that look alike.

        Parameters
        ----------
        state : State
            The state that decides the encoder.
        photos : sequence of str
            The ids of the photos to cluster.

        Returns
        -------
        dict of str to str
            A label such as "group 1" for each readable photo, in the order of the groups.

        Raises
        ------
        OpensetError
            If fewer than two of the photos can be read.
        """
        features = self.encode(state, photos)
        readable = [photo for photo in photos if photo in features.rows]
        if len(readable) < 2:
            raise OpensetError("fewer than two of these files can be read; choose another folder")
        embeddings = features.table(readable).embeddings
        embeddings = self._config.normalized(features.encoder.modality, embeddings)
        with progress.task("Finding groups"):
            rng = np.random.default_rng(self._config.seed)
            clusters = cluster(embeddings, choose_count(embeddings, rng), rng).tolist()
        in_order = sorted(zip(clusters, readable, strict=True))
        return {photo: f"group {group + 1}" for group, photo in in_order}

    def _encoder_for(self, state: State) -> Encoder:
        """Take the saved model's encoder, or else make one that suits the first examples."""
        if state.model_rows:
            return self.saved_model.encoder
        paths = self._paths_of(state.encoder_photos) or self._paths_of(state.labels)
        if not paths:
            raise OpensetError("none of the examples can be found; add another folder of examples")
        plan = make_plan(replace(self._config, method=state.method), classes=1)
        return make_untrained_encoder(Samples.of(paths, [""] * len(paths)), plan)

    def _paths_of(self, photos: Iterable[str]) -> list[str]:
        """Give a file's full path for each of these photos that can be found."""
        paths = (self._photos.path_of(photo) for photo in photos)
        return [path for path in paths if path]

    def _predict_open_photos(self, state: State, features: Features) -> dict[str, Prediction]:
        """Predict the open batches' photos, reusing what the present model has predicted before."""
        model = self._last.model
        assert model
        photos = [photo for photo in state.open_photos if photo in features.rows]
        predictions = dict(self._last.predictions)
        waiting = [photo for photo in photos if photo not in predictions]
        stream = progress.track(map(features.outputs_of, waiting), "Checking", len(waiting))
        predictions |= zip(waiting, model.predict(stream, model.false_alarm()), strict=True)
        return {photo: predictions[photo] for photo in photos}

    def _fit(self, state: State, labels: Mapping[str, str], features: Features) -> Learned:
        """Fit a model to the examples in ``labels``, or update the saved model with them."""
        if not set(labels.values()) - state.faults:
            raise OpensetError(
                "none of the good examples can be read; add another folder of examples"
            )
        photos, table = self._table(state, labels, features)
        if not state.model_rows:
            config = replace(self._config, method=state.method)
            model = fit(table, config, self._executor, features.encoder)
        elif not state.answered and labels == labels_of_rows(self.saved_model):
            model = self.saved_model  # the user has changed none of its examples
        else:
            model = update.refit_on_samples(self.saved_model, table, self._executor)
        photo_by_path = dict(zip(table.ids, photos, strict=True))
        embeddings = dict(zip(photos, model.normalized(table.embeddings), strict=True))
        # A reason is cut at its colon, after which it names other classes.
        doubts = {
            photo_by_path[suspect.path]: Doubt(suspect.reason.partition(":")[0], suspect.set_aside)
            for suspect in model.suspects
            if suspect.path in photo_by_path
        }
        return Learned(
            model, photo_by_path, embeddings, _distances_from_means(labels, embeddings), doubts
        )

    def _table(
        self, state: State, labels: Mapping[str, str], features: Features
    ) -> tuple[list[str], Samples]:
        """Give the examples' ids in the order of their rows, and the sample table for ``fit``."""
        inherited = [photo for photo in labels if photo in state.model_rows]
        added = [photo for photo in labels if photo not in state.model_rows]
        parts = []
        if inherited:
            rows = np.array([state.model_rows[photo] for photo in inherited], int)
            parts.append(self.saved_model.samples[rows])
        if added:
            parts.append(self._rows_of_photos(state, added, features))
        table = parts[0].joined(parts[1]) if len(parts) > 1 else parts[0]
        photos = [*inherited, *added]

        # A row's label is its class, or else its fault's name, which is UNKNOWN if it has none.
        row_labels = [labels[photo] for photo in photos]
        classes = sorted(set(row_labels) - state.faults)
        class_numbers = {name: number for number, name in enumerate(classes)}
        is_fault = np.array([label in state.faults for label in row_labels])
        is_answered = np.array([photo in state.answered for photo in photos])
        # A photo that came in by an answer was chosen for its verdict, so it must not calibrate.
        is_original = np.array(
            [photo in state.from_folders or photo in state.model_rows for photo in photos]
        )
        was_unknown_or_stray = np.isin(table.roles, (Role.UNKNOWN, Role.SET_ASIDE))
        is_correction = ~is_original | (is_answered & was_unknown_or_stray)
        # The first condition that holds gives the role. A row that meets none keeps its own.
        roles = np.select(
            [is_fault, is_correction, table.roles == Role.UNKNOWN],
            [Role.UNKNOWN, Role.CORRECTION, Role.NEW],
            table.roles,
        )
        return photos, replace(
            table,
            fault_names=_fault_names(table, row_labels, state.faults),
            ids=_number_repeats(table.ids),
            classes=classes,
            labels=np.array([class_numbers.get(label, -1) for label in row_labels], np.int64),
            roles=roles.astype(np.int8),
            vouched=(table.vouched | is_answered).astype(np.int8),
        )

    def _rows_of_photos(self, state: State, photos: list[str], features: Features) -> Samples:
        """Make table rows of the user's photos, named by their original paths and not by copies."""
        paths = [self._photos.root.path_of(self._photos.name_of(photo)) for photo in photos]
        table = replace(features.table(photos), ids=paths)
        group_keys = np.array([state.groups.get(photo, 0) for photo in photos], np.int64)
        table = table.with_group_keys(group_keys)
        if state.model_rows:
            return add_matching_outputs(table, self.saved_model, self._executor)
        return table


def labels_of_rows(model: Model) -> dict[str, str]:
    """Give each sample of a saved model an id, so that the app can treat it as a photo.

    Parameters
    ----------
    model : Model
        The model that a project starts from.

    Returns
    -------
    dict of str to str
        Each sample's class, or ``UNKNOWN``, by an id such as "row-0", in the order of the rows.
    """
    names = [str(name) for name in model.classes]
    names.append(UNKNOWN)  # an example of the unknown has the label -1
    return {f"row-{row}": names[label] for row, label in enumerate(model.samples.labels.tolist())}


def _fault_names(table: Samples, row_labels: Sequence[str], faults: set[str]) -> list[str]:
    """Give the name of each row's fault, or "" for a good row or a fault without a name."""
    saved_names = table.fault_names or [""] * len(table)  # a saved model's faults may have names
    names = []
    for label, saved_name in zip(row_labels, saved_names, strict=True):
        if label not in faults:
            names.append("")
        elif label == UNKNOWN:
            names.append(saved_name)
        else:
            names.append(label)
    return names


def _number_repeats(paths: Sequence[str]) -> list[str]:
    """Make paths unique by numbering repeats, as when a camera has reused a file name."""
    taken = set(paths)
    times_seen: Counter[str] = Counter()
    names = []
    for path in paths:
        times_seen[path] += 1
        name = path
        if times_seen[path] > 1:
            options = (f"{path} ({number})" for number in count(times_seen[path]))
            name = next(option for option in options if option not in taken)
        names.append(name)
        taken.add(name)
    return names


def _distances_from_means(
    labels: Mapping[str, str], embeddings: Mapping[str, Floats]
) -> dict[str, float]:
    """Measure each example's distance from the mean of the examples with its label."""
    members = defaultdict(list)
    for photo, label in labels.items():
        members[label].append(photo)
    distances: dict[str, float] = {}
    for photos in members.values():
        rows = np.array([embeddings[photo] for photo in photos])
        lengths = np.linalg.norm(rows - rows.mean(axis=0), axis=1)
        distances |= zip(photos, lengths.tolist(), strict=True)
    return distances


def _choose_questions(state: State, predictions: Mapping[str, Prediction]) -> dict[int, list[str]]:
    """Choose, for each open batch, the unanswered photos that would teach the model most."""
    decided = state.labels.keys() | state.left_out
    questions = {}
    for batch in state.batches.values():
        if batch.is_open:
            photos = [
                photo for photo in batch.photos if photo in predictions and photo not in decided
            ]
            positions = choose_questions([predictions[photo] for photo in photos])
            questions[batch.number] = [photos[position] for position in positions]
    return questions
