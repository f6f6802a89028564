"""From the app's state to a model and its predictions. Each file is encoded only once."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

import numpy as np

from openset.base import progress
from openset.base.errors import OpensetError
from openset.encoders.encoder import Encoded, Encoder, encode
from openset.executors.executor import Executor
from openset.methods.plan import make_plan
from openset.model.config import Config
from openset.model.model import Model, Prediction
from openset.model.verdict import UNKNOWN
from openset.samples.table import Role, Samples
from openset.scorers.clusters import choose_count, cluster
from openset.web.app.project import State
from openset.workflows.asking import worth_asking
from openset.workflows.fit import fit
from openset.workflows.fit_steps import untrained_encoder

_QUESTIONS = 24


@dataclass(frozen=True)
class Learned:
    """A model, and what it makes of the project's files, which are keyed by their numbers."""

    model: Model | None = None
    numbers: Mapping[str, int] = field(default_factory=dict)  # by the ids that the model has
    embeddings: Mapping[int, np.ndarray] = field(default_factory=dict)  # of examples, as scored
    predictions: Mapping[int, Prediction] = field(default_factory=dict)
    errors: Mapping[int, str] = field(default_factory=dict)
    questions: Sequence[int] = ()


class Learner:
    def __init__(self, config: Config, executor: Executor, allowed: Callable[[str], bool]) -> None:
        self._config, self._executor, self._allowed = config, executor, allowed
        self.encoder: Encoder | None = None
        self._basis: object = None
        self._taught: object = None
        self._last = Learned()
        self._forget()

    def learned(self, state: State, paths: Sequence[str]) -> Learned:
        """Fit again only if the examples have changed, and score only what is not yet scored."""
        if not state.first:
            return Learned()
        config = self._encode(state, paths, [*state.labels, *state.checked])
        if not state.classes:
            raise OpensetError("that would leave nothing known; keep some files in a group")
        taught = (state.labels, state.by_hand, state.from_folders, state.groups, self._basis)
        last = self._last
        if taught != self._taught or not last.model:
            last = self._fitted(state, paths, config)
        assert last.model
        waiting = [n for n in state.checked if n in self._rows and n not in last.predictions]
        stream = progress.track(map(self._encoded, waiting), "Checking", len(waiting))
        fresh = zip(waiting, last.model.predict(stream, 0.05), strict=True)
        predictions = {**last.predictions, **dict(fresh)}
        open_ones = [n for n in state.checked if n in predictions and n not in state.labels]
        places = worth_asking([predictions[number] for number in open_ones], _QUESTIONS)
        questions, errors = [open_ones[place] for place in places], {**self._errors}
        self._last = replace(last, predictions=predictions, errors=errors, questions=questions)
        self._taught = taught
        return self._last

    def grouped(self, state: State, paths: Sequence[str], files: list[int]) -> list[str]:
        """Part a pile into groups of like files, and name each file's group."""
        config = self._encode(state, paths, files)
        if len(readable := [number for number in files if number in self._rows]) < 2:
            raise OpensetError("under two of these files can be read; choose another folder")
        assert self.encoder
        embeddings = config.normalized(self.encoder.modality, self._table(readable).embeddings)
        with progress.task("Finding groups"):
            rng = np.random.default_rng(config.seed)
            found = cluster(embeddings, choose_count(embeddings, rng), rng)
        free = (name for n in count(1) if (name := f"group {n}") not in state.classes)
        names = [next(free) for _ in range(found.max() + 1)]
        groups = dict(zip(readable, found.tolist(), strict=True))
        return [names[groups.get(number, 0)] for number in files]

    def _forget(self) -> None:
        self._pool: Samples | None = None
        self._rows: dict[int, int] = {}
        self._errors: dict[int, str] = {}
        self._last = Learned()

    def _encode(self, state: State, paths: Sequence[str], files: Sequence[int]) -> Config:
        if (state.method, state.first) != self._basis:
            first = [paths[n] for n in state.first if self._allowed(paths[n])]
            plan = make_plan(replace(self._config, method=state.method), classes=1)
            self.encoder = untrained_encoder(Samples.of(first, [""] * len(first)), plan)
            self._resolved = plan.config
            self._basis = state.method, state.first
            self._forget()
        assert self.encoder
        new = {paths[n]: n for n in files if n not in self._rows and n not in self._errors}
        for path in [path for path in new if not self._allowed(path)]:
            self._errors[new.pop(path)] = "it now leads outside the folder"
        if new:
            table = Samples.of([*new], [""] * len(new))
            table = encode(table, self.encoder, self._executor, thumbnails=True, words="Looking")
            self._errors |= {new[path]: why for path, why in table.left_out.unreadable.items()}
            if len(table):
                self._rows |= zip(map(new.__getitem__, table.ids), count(len(self._rows)))
                self._pool = self._pool.joined(table) if self._pool else table
        return self._resolved

    def _table(self, files: Sequence[int]) -> Samples:
        if not self._pool:
            raise OpensetError("none of these files can be read; choose another folder")
        return self._pool[np.array([self._rows[number] for number in files], int)]

    def _encoded(self, number: int) -> Encoded:
        assert self._pool
        outputs, row = self._pool.outputs.items(), self._rows[number]
        return Encoded({name: each.store[each.places[row]] for name, each in outputs})

    def _fitted(self, state: State, paths: Sequence[str], config: Config) -> Learned:
        files = [number for number in state.labels if number in self._rows]
        places = {UNKNOWN: -1} | {name: place for place, name in enumerate(state.classes)}
        labels = np.array([places[state.labels[number]] for number in files], np.int64)
        # A file that came in by an answer was chosen for its verdict, so it must not calibrate.
        answered = np.array([number not in state.from_folders for number in files], bool)
        roles = np.select([labels < 0, answered], [Role.UNKNOWN, Role.CORRECTION], Role.NEW)
        table = replace(
            self._table(files),
            ids=[paths[number] for number in files],
            classes=state.classes,
            labels=labels,
            roles=roles.astype(np.int8),
            vouched=np.array([number in state.by_hand for number in files], np.int8),
        ).in_groups(np.array([state.groups.get(number, 0) for number in files], np.int64))
        asked = replace(self._config, method=config.method)
        model = fit(table.with_classes(), asked, self._executor, self.encoder)
        embeddings = dict(zip(files, model.normalized(table.embeddings), strict=True))
        return Learned(model, dict(zip(table.ids, files, strict=True)), embeddings)
