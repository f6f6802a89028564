"""Which images train and which test, and which classes are known in each task."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from openset.base.arrays import Mask
from openset.base.errors import OpensetError, UnreadableError, cause_of, listed
from openset.modalities.image.reading import digest_of
from openset.modalities.registry import FileSelector
from openset.samples.folders import comes_split, find_classes
from openset.samples.table import Samples, first_alike, name_key
from openset.screening.copies import linked

Kind = Literal["one-class", "open-set"]

_KNOWN_SHARE = 0.6  # six classes in ten, as in the open-set literature
_DRAWN = 3


class _Listed(BaseModel):
    """This is a set's splits.json."""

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
    train: Samples
    test: Samples
    seed: int

    @cached_property
    def is_known(self) -> Mask:
        """It marks the test samples of the known classes."""
        return self.test.among(self.known)


@dataclass(frozen=True)
class Protocol:
    """Each task trains on its known classes of ``train``, and is tested on ``test``."""

    train: Samples
    test: Samples
    tasks: list[list[str]]
    origin: str
    choice: Choice
    seed: int

    def task(self, known: list[str]) -> Task:
        own = self.test.among(known)
        others = np.flatnonzero(~own & self.test.among(self.choice.aliens or self.test.classes))
        if self.choice.balanced:
            others = np.random.default_rng(self.seed).permutation(others)[: own.sum()]
        test = self.test[np.union1d(np.flatnonzero(own), others)]
        return Task(known, self.train[self.train.among(known)].with_classes(), test, self.seed)


def read_protocols(folder: str, kind: Kind, choice: Choice, seeds: Sequence[int]) -> list[Protocol]:
    """Make one protocol a seed, which draws whatever the data and the choice leave open."""
    find = partial(find_classes, selector=FileSelector(), keep_faulty=True)
    if Path(folder, "train").is_dir() and Path(folder, "test").is_dir():
        train, test = (find(str(Path(folder, part))) for part in ("train", "test"))
        origin = "its train and test folders"
    else:
        train = find(folder)
        alike = FileSelector().like(train)
        test = (
            find_classes(folder, alike, part="test", keep_faulty=True)
            if comes_split(folder, alike)
            else train
        )
        origin = "its training and test images"
    whole = train if train.ids == test.ids else None
    contents, protocols = [*map(content_of, whole.sources)] if whole else [], []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        if whole:
            train, test = _halves(whole, contents, rng)
            origin = f"halves of each class drawn with seed {seed}"
        tasks, source = _tasks(folder, kind, choice, train, test, rng)
        protocols.append(Protocol(train, test, tasks, origin + source, choice, seed))
    return protocols


def _tasks(
    folder: str, kind: Kind, choice: Choice, train: Samples, test: Samples, rng: np.random.Generator
) -> tuple[list[list[str]], str]:
    count, source = choice.count, ""
    tested = set(map(name_key, test.with_classes().classes))
    names = sorted(set(map(name_key, train.with_classes().classes)) & tested)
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
    samples: Samples, contents: list[bytes | str], rng: np.random.Generator
) -> tuple[Samples, Samples]:
    """Train on half of each class's groups. A group, and the copies of a file, stay on one side."""
    firsts: dict[bytes | str, int] = {}
    copies = np.array([firsts.setdefault(content, row) for row, content in enumerate(contents)])
    groups, by_class = linked(copies, first_alike(samples.group_keys)), defaultdict(list)
    for group, label in dict(zip(groups.tolist(), samples.labels.tolist(), strict=True)).items():
        by_class[label].append(group)
    training = [
        members[row]
        for members in by_class.values()
        for row in rng.permutation(len(members))[: (len(members) + 1) // 2]
    ]
    trains = np.isin(groups, training)
    return samples[trains], samples[~trains]


def content_of(path: str) -> bytes | str:
    try:
        return digest_of(path)
    except UnreadableError:  # reported when its turn comes to be encoded
        return path
