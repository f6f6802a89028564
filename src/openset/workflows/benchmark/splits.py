"""Deciding which samples train and which test, and which classes are known in each task."""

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
from openset.modalities.image.digests import digest_of
from openset.modalities.registry import FileSelector
from openset.samples.folders import comes_split, find_classes
from openset.samples.table import Samples, first_row_with_same_key, name_key
from openset.screening.copies import connected_sets

Kind = Literal["one-class", "open-set"]

# The share of the classes that are known in a drawn task: six in ten, as in the literature.
_KNOWN_SHARE = 0.6
# The number of open-set tasks that are drawn if no count is given.
_DEFAULT_TASKS = 3
# This many sets of known classes are drawn for each task that is wanted, since some repeat.
_DRAWS_PER_TASK = 20


class _SplitsFile(BaseModel):
    """The content of a data set's splits.json: the known classes of each of its tasks."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    one_class: list[str] = []
    open_set: list[list[str]] = []


@dataclass(frozen=True)
class Choice:
    """The user's choices about the tasks. ``classes`` or ``count`` override the set's splits.json.

    Attributes
    ----------
    classes : sequence of sequence of str
        The known classes of each task. In a one-class benchmark, each name makes a task of its own.
    aliens : sequence of str, optional
        The only unknown classes that are tested. By default all the other classes are.
    count : int, optional
        The most tasks to run. Unless ``classes`` are given, they are drawn at random.
    balanced : bool, default=False
        Whether to test no more unknown samples than known ones.
    """

    classes: Sequence[Sequence[str]] = field(default_factory=list)
    aliens: Sequence[str] | None = None
    count: int | None = None
    balanced: bool = False


@dataclass(frozen=True)
class Task:
    """One problem that a model is fitted and tested on.

    Attributes
    ----------
    known : list of str
        The names of the known classes.
    train : Samples
        The training samples, which are all of those classes.
    test : Samples
        The test samples, both of the known classes and of unknown ones.
    seed : int
        The seed of the split, which the fit uses too.
    """

    known: list[str]
    train: Samples
    test: Samples
    seed: int

    @cached_property
    def is_known(self) -> Mask:
        """A mask of the test samples that are of the known classes."""
        return self.test.is_of_classes(self.known)


@dataclass(frozen=True)
class Protocol:
    """One split of a data set into training and test samples, and the tasks to run on it.

    Attributes
    ----------
    train : Samples
        The training samples of all the classes.
    test : Samples
        The test samples of all the classes.
    tasks : list of list of str
        The known classes of each task.
    origin : str
        Words that tell the user where the split came from, such as "its train and test folders".
    choice : Choice
        The user's choices, which say which unknown samples are tested.
    seed : int
        The seed of all that was, or will be, drawn at random.
    """

    train: Samples
    test: Samples
    tasks: list[list[str]]
    origin: str
    choice: Choice
    seed: int

    def task(self, known: list[str]) -> Task:
        """Select the training and test samples of one task.

        Parameters
        ----------
        known : list of str
            The names of the task's known classes, usually one of ``tasks``.

        Returns
        -------
        Task
            The training samples of those classes, and the test samples of those and of unknown
            ones.
        """
        is_known = self.test.is_of_classes(known)
        unknown_rows = np.flatnonzero(
            ~is_known & self.test.is_of_classes(self.choice.aliens or self.test.classes)
        )
        if self.choice.balanced:
            unknown_rows = np.random.default_rng(self.seed).permutation(unknown_rows)[
                : is_known.sum()
            ]
        test = self.test[np.union1d(np.flatnonzero(is_known), unknown_rows)]
        train = self.train[self.train.is_of_classes(known)].with_classes()
        return Task(known, train, test, self.seed)


def read_protocols(folder: str, kind: Kind, choice: Choice, seeds: Sequence[int]) -> list[Protocol]:
    """Read a labelled data set, and make one protocol for each seed.

    A set that comes with training and test samples keeps that split. Any other is split in halves,
    differently for each seed.

    Parameters
    ----------
    folder : str
        The data set.
    kind : {"one-class", "open-set"}
        Whether a task has one known class, or several.
    choice : Choice
        The user's choices about the tasks.
    seeds : sequence of int
        One for each repeat. It draws whatever the data and the choices leave open.

    Returns
    -------
    list of Protocol
        One for each seed, in order.

    Raises
    ------
    OpensetError
        If the set or its splits.json cannot be read, a named class is missing, or a task would have
        no known class or no unknown one.
    """
    find = partial(find_classes, selector=FileSelector(), keep_faulty=True)
    if Path(folder, "train").is_dir() and Path(folder, "test").is_dir():
        train = find(str(Path(folder, "train")))
        test = find(str(Path(folder, "test")))
        origin = "its train and test folders"
    else:
        train = find(folder)
        selector_of_kind = FileSelector().like(train)
        if comes_split(folder, selector_of_kind):
            test = find_classes(folder, selector_of_kind, part="test", keep_faulty=True)
        else:
            test = train
        origin = "its training and test images"
    # This holds all the samples of a set that has no test part, and is None for any other.
    unsplit = train if train.ids == test.ids else None
    contents = [content_of(path) for path in unsplit.sources] if unsplit else []
    protocols = []
    for seed in seeds:
        rng = np.random.default_rng(seed)
        if unsplit:
            train, test = _split_in_halves(unsplit, contents, rng)
            origin = f"halves of each class drawn with seed {seed}"
        tasks, tasks_origin = _choose_tasks(folder, kind, choice, train, test, rng)
        protocols.append(Protocol(train, test, tasks, origin + tasks_origin, choice, seed))
    return protocols


def _choose_tasks(
    folder: str, kind: Kind, choice: Choice, train: Samples, test: Samples, rng: np.random.Generator
) -> tuple[list[list[str]], str]:
    """List each task's known classes, and give the words that end ``Protocol.origin``."""
    count = choice.count
    origin_words = ""
    tested = set(map(name_key, test.with_classes().classes))
    names = sorted(set(map(name_key, train.with_classes().classes)) & tested)
    aliens = set(map(name_key, choice.aliens or []))
    file = Path(folder, "splits.json")
    if choice.classes:
        tasks = [list(task) for task in choice.classes]
        if kind == "one-class":
            tasks = [[name] for task in tasks for name in task]
    elif count is None and file.exists():
        tasks = _listed_tasks(file, kind)
        origin_words = ", and its splits.json"
    else:
        candidates = [name for name in names if name not in aliens]
        tasks = _drawn_tasks(candidates, len(tested), kind, count, rng)
    known = {name_key(name) for task in tasks for name in task}
    if absent := sorted((known - set(names)) | (aliens - tested)):
        raise OpensetError(
            f"{folder} lacks training or test images of class {listed(map(repr, absent))}; "
            f"choose among {listed(names, 20)}"
        )
    may_be_unknown = aliens or tested
    if not tasks or any(not task or may_be_unknown <= set(map(name_key, task)) for task in tasks):
        raise OpensetError(
            f"a task needs a known class and an unknown one, and {folder} tests on "
            f"{listed(sorted(may_be_unknown))}; add class folders, or make fewer of them known"
        )
    return tasks[:count], origin_words


def _listed_tasks(file: Path, kind: Kind) -> list[list[str]]:
    """Read the known classes of each task from a data set's splits.json."""
    try:
        splits = _SplitsFile.model_validate(json.loads(file.read_bytes()))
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
    """Draw each task's known classes from ``names``. ``tested`` counts the test set's classes."""
    if kind == "one-class":
        return [[names[row]] for row in sorted(rng.permutation(len(names))[:count])]
    size = min(round(_KNOWN_SHARE * tested), len(names))
    count = count or _DEFAULT_TASKS
    draws = [
        tuple(sorted(rng.permutation(len(names))[:size])) for _ in range(_DRAWS_PER_TASK * count)
    ]
    distinct_draws = list(dict.fromkeys(draws))
    return [[names[row] for row in rows] for rows in distinct_draws[:count]]


def _split_in_halves(
    samples: Samples, contents: list[bytes | str], rng: np.random.Generator
) -> tuple[Samples, Samples]:
    """Return training and test samples, with half of each class's groups in each.

    A group, and all the copies of a file, stay on one side.
    """
    first_rows: dict[bytes | str, int] = {}
    copies = np.array([first_rows.setdefault(content, row) for row, content in enumerate(contents)])
    groups = connected_sets(copies, first_row_with_same_key(samples.group_keys))
    label_of_group = dict(zip(groups.tolist(), samples.labels.tolist(), strict=True))
    groups_by_class = defaultdict(list)
    for group, label in label_of_group.items():
        groups_by_class[label].append(group)
    training_groups = [
        members[row]
        for members in groups_by_class.values()
        for row in rng.permutation(len(members))[: (len(members) + 1) // 2]
    ]
    trains = np.isin(groups, training_groups)
    return samples[trains], samples[~trains]


def content_of(path: str) -> bytes | str:
    """Identify a file by its content, so that copies and changes can be noticed.

    Parameters
    ----------
    path : str
        The path of a sample.

    Returns
    -------
    bytes or str
        The file's digest, or else its path if it cannot be read.
    """
    try:
        return digest_of(path)
    except UnreadableError:  # reported when its turn comes to be encoded
        return path
