"""Which images train and which test, and which classes are known in each task."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from openset.base.errors import OpensetError, UnreadableError, cause_of, listed
from openset.data.folders import Found, find_classes, name_key
from openset.data.images import digest_of

Kind = Literal["one-class", "open-set"]

_KNOWN_SHARE = 0.6  # six classes in ten, as in the open-set literature
_DRAWN = 3


class _Listed(BaseModel):
    """A set's splits.json."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    one_class: list[str] = []
    open_set: list[list[str]] = []


@dataclass(frozen=True)
class Protocol:
    """Each task trains on its known classes of ``train``, and is tested on all of ``test``."""

    train: Found
    test: Found
    tasks: list[list[str]]
    origin: str

    def training(self, known: Sequence[str]) -> Found:
        wanted = set(map(name_key, known))
        rows = [row for row, label in enumerate(self.train.labels) if name_key(label) in wanted]
        return _rows_of(self.train, rows)


def read_protocol(
    folder: str, kind: Kind, *, classes: Sequence[str] | None, count: int | None, seed: int
) -> Protocol:
    """``classes`` or ``count``, where given, take the place of the set's own splits.json."""
    rng = np.random.default_rng(seed)
    if Path(folder, "train").is_dir() and Path(folder, "test").is_dir():
        train, test = (find_classes(str(Path(folder, part))) for part in ("train", "test"))
        origin = "its train and test folders"
    else:
        train, test = _halves(find_classes(folder), rng)
        origin = f"halves of each class drawn with seed {seed}"
    tested = set(map(name_key, test.labels))
    names = sorted(set(map(name_key, train.labels)) & tested)
    file = Path(folder, "splits.json")
    if classes:
        tasks = [[name] for name in classes] if kind == "one-class" else [list(classes)]
    elif count is None and file.exists():
        tasks, origin = _listed_tasks(file, kind), f"{origin}, and its splits.json"
    else:
        tasks = _drawn_tasks(names, len(tested), kind, count, rng)
    if absent := sorted({name_key(name) for task in tasks for name in task} - set(names)):
        raise OpensetError(
            f"{folder} lacks training or test images of class {listed(map(repr, absent))}; "
            f"choose among {listed(names, 20)}"
        )
    if not tasks or any(not task or tested <= set(map(name_key, task)) for task in tasks):
        raise OpensetError(
            f"a task needs a known class and an unknown one, and {folder} tests on "
            f"{listed(sorted(tested))}; add class folders, or make fewer of them known"
        )
    return Protocol(train, test, tasks[:count], origin)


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


def _halves(found: Found, rng: np.random.Generator) -> tuple[Found, Found]:
    """Half of each class trains. Copies of a file stay on one side."""
    contents = [_content(path) for path in found.paths]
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


def _content(path: str) -> bytes | str:
    try:
        return digest_of(path)
    except UnreadableError:  # reported when its turn comes to be encoded
        return path


def _rows_of(found: Found, rows: list[int]) -> Found:
    return Found([found.paths[row] for row in rows], [found.labels[row] for row in rows])
