"""Which images train and which test, and which classes are known in each task."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from openset.base.arrays import Mask
from openset.base.errors import OpensetError, UnreadableError, cause_of, listed
from openset.data.folders import find_classes
from openset.data.found import Found, name_key
from openset.data.images import digest_of
from openset.data.packed import packed_files

Kind = Literal["one-class", "open-set"]

_KNOWN_SHARE = 0.6  # six classes in ten, as in the open-set literature
_DRAWN = 3


class _Listed(BaseModel):
    """A set's splits.json."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    one_class: list[str] = []
    open_set: list[list[str]] = []


@dataclass(frozen=True)
class Choice:
    """``classes`` or ``count``, where given, take the place of the set's own splits.json."""

    classes: Sequence[Sequence[str]] = field(default_factory=list)
    aliens: Sequence[str] | None = None  # the only unknown classes that are tested
    count: int | None = None
    balanced: bool = False  # no more unknown test samples than known ones


@dataclass(frozen=True)
class Task:
    known: list[str]
    train: Found
    test: Found
    seed: int

    @cached_property
    def is_known(self) -> list[bool]:
        """Of each test sample."""
        return _among(self.test, self.known).tolist()  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Protocol:
    """Each task trains on its known classes of ``train``, and is tested on ``test``."""

    train: Found
    test: Found
    tasks: list[list[str]]
    origin: str
    choice: Choice
    seed: int

    def task(self, known: list[str]) -> Task:
        own, aliens = _among(self.test, known), self.choice.aliens
        others = np.flatnonzero(~own & _among(self.test, aliens or self.test.labels))
        if self.choice.balanced:
            others = np.random.default_rng(self.seed).permutation(others)[: own.sum()]
        train = _rows_of(self.train, np.flatnonzero(_among(self.train, known)).tolist())
        test = _rows_of(self.test, np.union1d(np.flatnonzero(own), others).tolist())
        return Task(known, train, test, self.seed)


def read_protocols(folder: str, kind: Kind, choice: Choice, seeds: Sequence[int]) -> list[Protocol]:
    """One a seed, which draws whatever the data and the choice leave open."""
    if Path(folder, "train").is_dir() and Path(folder, "test").is_dir():
        train, test = (find_classes(str(Path(folder, part))) for part in ("train", "test"))
        origin = "its train and test folders"
    else:
        train = find_classes(folder)
        test = find_classes(folder, part="test") if packed_files(Path(folder), "test") else train
        origin = "its training and test images"
    whole = train if train.paths == test.paths else None
    contents, protocols = [*map(content_of, whole.paths)] if whole else [], []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        if whole:
            train, test = _halves(whole, contents, rng)
            origin = f"halves of each class drawn with seed {seed}"
        tasks, source = _tasks(folder, kind, choice, train, test, rng)
        protocols.append(Protocol(train, test, tasks, origin + source, choice, seed))
    return protocols


def _tasks(
    folder: str, kind: Kind, choice: Choice, train: Found, test: Found, rng: np.random.Generator
) -> tuple[list[list[str]], str]:
    count, source = choice.count, ""
    tested = set(map(name_key, test.labels))
    names = sorted(set(map(name_key, train.labels)) & tested)
    aliens = set(map(name_key, choice.aliens or []))
    file = Path(folder, "splits.json")
    if choice.classes:
        tasks = [list(names) for names in choice.classes]
        tasks = [[name] for task in tasks for name in task] if kind == "one-class" else tasks
    elif count is None and file.exists():
        tasks, source = _listed_tasks(file, kind), ", and its splits.json"
    else:
        tasks = _drawn_tasks([n for n in names if n not in aliens], len(tested), kind, count, rng)
    known = {name_key(name) for task in tasks for name in task}
    if absent := sorted((known - set(names)) | (aliens - tested)):
        raise OpensetError(
            f"{folder} lacks training or test images of class {listed(map(repr, absent))}; "
            f"choose among {listed(names, 20)}"
        )
    if not tasks or any(
        not task or (aliens or tested) <= set(map(name_key, task)) for task in tasks
    ):
        raise OpensetError(
            f"a task needs a known class and an unknown one, and {folder} tests on "
            f"{listed(sorted(aliens or tested))}; add class folders, or make fewer of them known"
        )
    return tasks[:count], source


def _listed_tasks(file: Path, kind: Kind) -> list[list[str]]:
    try:
        splits = _Listed.model_validate(json.loads(file.read_bytes()))
    except (OSError, ValueError, RecursionError) as error:
        raise OpensetError(
            f"cannot read {file}: {cause_of(error)}; write it as "
            '{"one_class": ["a", "b"], "open_set": [["a", "b"]]}'
        ) from error
    tasks = [[name] for name in splits.one_class] if kind == "one-class" else splits.open_set
    if not tasks:
        raise OpensetError(
            f"{file} lists no {kind.replace('-', '_')} task; add some, or draw them with --splits N"
        )
    return tasks


def _drawn_tasks(
    names: list[str], tested: int, kind: Kind, count: int | None, rng: np.random.Generator
) -> list[list[str]]:
    if kind == "one-class":
        return [[names[row]] for row in sorted(rng.permutation(len(names))[:count])]
    size, count = min(round(_KNOWN_SHARE * tested), len(names)), count or _DRAWN
    draws = (tuple(sorted(rng.permutation(len(names))[:size])) for _ in range(20 * count))
    return [[names[row] for row in rows] for rows in list(dict.fromkeys(draws))[:count]]


def _halves(
    found: Found, contents: list[bytes | str], rng: np.random.Generator
) -> tuple[Found, Found]:
    """Half of each class trains. Copies of a file stay on one side."""
    by_class = defaultdict(list)
    for content, label in dict(zip(contents, found.labels, strict=True)).items():
        by_class[label].append(content)
    training = {
        members[row]
        for members in by_class.values()
        for row in rng.permutation(len(members))[: (len(members) + 1) // 2]
    }
    train = [row for row, content in enumerate(contents) if content in training]
    test = [row for row, content in enumerate(contents) if content not in training]
    return _rows_of(found, train), _rows_of(found, test)


def content_of(path: str) -> bytes | str:
    try:
        return digest_of(path)
    except UnreadableError:  # reported when its turn comes to be encoded
        return path


def _among(found: Found, classes: Sequence[str]) -> Mask:
    wanted = set(map(name_key, set(classes)))
    return np.array([name_key(label) in wanted for label in found.labels], bool)


def _rows_of(found: Found, rows: list[int]) -> Found:
    return Found([found.paths[row] for row in rows], [found.labels[row] for row in rows])
