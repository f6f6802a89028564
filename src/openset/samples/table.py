"""The sample table: the one thing that travels through a fit, and that a model stores."""

import hashlib
import unicodedata
from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from itertools import chain
from typing import Any, Self, cast

import numpy as np

from openset.base.arrays import Array, Floats, Ints, Mask
from openset.samples.outputs import EMBEDDING, Output
from openset.samples.tabular.schema import Schema

# A path or a sample in memory, such as a Pillow image: whatever its modality can read.
Source = Any
# Sources, or a 2-D array of ready features.
Sources = Sequence[Source] | Array
Label = str | bool | int | float

NUMBERS = ("labels", "groups", "group_keys", "digests", "counts", "roles", "vouched")
_LISTS = ("ids", "sources", "thumbnails", "origins", "fault_names")


class Role(IntEnum):
    """What a row is used for. The numbers are part of the model file's format."""

    NEW = -1  # not yet decided
    TRAIN = 0
    CALIBRATION = 1  # kept from the encoder and the scorer, to set the threshold
    SET_ASIDE = 2  # a stray, which is neither learned nor counted in the threshold
    UNKNOWN = 3  # an example of the unknown, whose label is -1
    CORRECTION = 4  # chosen by the user for its score, so it trains and never calibrates


@dataclass(frozen=True)
class LeftOut:
    """What the stages so far did not keep in the table."""

    skipped: Sequence[str] = ()  # hidden files, and files of other kinds
    unreadable: Mapping[str, str] = field(default_factory=dict)  # the cause, by id
    copies: Sequence[str] = ()  # of another sample in the same class
    near_copies: int = 0  # rows that stay, but count as no more than their ``originals``
    originals: int = 0
    held_out: Collection[int] = ()  # the digests of the rows that a trainer is kept from
    surplus: int = 0  # past the bound on a model's examples


@dataclass(frozen=True, eq=False, kw_only=True)
class Samples:
    """One row a sample. A list column that is not filled yet, or no longer needed, is empty."""

    ids: Sequence[str]  # the path, or ``#N`` for row N of data in memory
    sources: Sequence[Source] = ()
    classes: Sequence[Label]
    labels: Ints  # places in ``classes``, or -1 for an example of the unknown
    groups: Ints  # rows with the same number are not independent
    group_keys: Ints  # a digest of the name that the user gave the row's group, or 0
    digests: Ints  # a digest of the row's content, or 0
    counts: Ints  # how many distinct samples the row stands for, after a subsample
    roles: Ints
    vouched: Ints  # 1 for a row that the user has confirmed, which is never set aside or doubted
    outputs: Mapping[str, Output] = field(default_factory=dict)
    thumbnails: Sequence[bytes] = ()
    origins: Sequence[str] = ()  # the folders, where the classes are clusters instead
    fault_names: Sequence[str] = ()  # of the examples of the unknown; other rows have ""
    head: tuple[Floats, Floats] | None = None  # weights and biases from embeddings to logits
    reference: Floats | None = None  # embeddings of unrelated samples, for DOC to be solved on
    trained_on: Ints | None = None  # the digests of all that the encoder has learned from
    schema: Schema | None = None  # of the columns, where the samples are the rows of a table
    left_out: LeftOut = LeftOut()

    @classmethod
    def of(
        cls,
        sources: Sources,
        labels: Sequence[Label] | None = None,
        groups: Sequence[Hashable | None] | None = None,
        skipped: Sequence[str] = (),
    ) -> Self:
        """Make a table of new rows. A 2-D array holds embeddings, and needs no encoder."""
        count, ready = len(sources), isinstance(sources, np.ndarray)
        keys = group_keys(groups) if groups else _zeros(count)
        table = cls(
            ids=[str(s) if isinstance(s, str) else f"#{row}" for row, s in enumerate(sources)],
            sources=() if ready else cast(Sequence[Source], sources),
            classes=[],
            labels=_zeros(count),
            groups=first_alike(keys),
            group_keys=keys,
            digests=_zeros(count),
            counts=np.ones(count, np.int64),
            roles=np.full(count, Role.NEW, np.int8),
            vouched=np.zeros(count, np.int8),
            outputs={EMBEDDING: Output.of(cast(Array, sources))} if ready else {},
            left_out=LeftOut(skipped),
        )
        return table.labelled(labels) if labels else table

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: Mask | Ints) -> Self:
        rows = cast(Ints, np.flatnonzero(chosen) if chosen.dtype == bool else chosen)
        columns: dict[str, Any] = {name: getattr(self, name)[rows] for name in NUMBERS}
        for name in _LISTS:
            if column := getattr(self, name):
                columns[name] = [column[row] for row in rows.tolist()]
        return replace(self, outputs={k: v[rows] for k, v in self.outputs.items()}, **columns)

    def joined(self, other: "Samples") -> "Samples":
        """Put the other table's rows below these. Only the columns that both have are kept."""
        if not len(other):
            return self
        classes = sorted({*self.classes, *other.classes}) if other.classes else self.classes
        groups = other.groups + self.groups.max(initial=0) + 1
        other = replace(other, groups=groups, ids=_numbered_on(other.ids, self.ids))
        parts = self.with_classes(classes), other.with_classes(classes)
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in NUMBERS
        }
        for name in _LISTS:
            first, second = (getattr(part, name) for part in parts)
            columns[name] = [*first, *second] if first and second else ()
        if self.fault_names or other.fault_names:
            names = (part.fault_names or [""] * len(part) for part in parts)
            columns["fault_names"] = list(chain.from_iterable(names))
        outputs = {
            name: self.outputs[name].joined(other.outputs[name])
            for name in self.outputs.keys() & other.outputs.keys()
        }
        columns |= {"schema": other.schema or self.schema, "left_out": other.left_out}
        columns |= {"reference": self.reference, "trained_on": self.trained_on}
        return Samples(classes=classes, outputs=outputs, **columns)

    def labelled(self, labels: Sequence[Label]) -> Self:
        """Give each row this label."""
        classes = sorted(set(labels))
        numbers = {name: number for number, name in enumerate(classes)}
        return replace(
            self, classes=classes, labels=np.fromiter(map(numbers.get, labels), np.int64)
        )

    def as_unknown(self) -> Self:
        """Make every row an example of the unknown."""
        labels, roles = np.full_like(self.labels, -1), np.full_like(self.roles, Role.UNKNOWN)
        return replace(self, classes=[], labels=labels, roles=roles)

    def parted(self) -> tuple[Self, Self]:
        """Give the rows of the known classes, and the examples of the unknown."""
        unknown = self.roles == Role.UNKNOWN
        return self[~unknown] if unknown.any() else self, replace(self[unknown], classes=[])

    def with_classes(self, classes: Sequence[Label] | None = None) -> Self:
        """Number the labels by these classes, or else by the ones that still have a row."""
        classes = classes or [self.classes[n] for n in np.unique(self.labels) if n >= 0]
        numbers = {name: number for number, name in enumerate(classes)}
        places = np.array([*(numbers.get(name, -1) for name in self.classes), -1], np.int64)
        return replace(self, classes=classes, labels=places[self.labels])

    def in_groups(self, keys: Ints) -> Self:
        return replace(self, groups=first_alike(keys), group_keys=keys)

    def among(self, classes: Iterable[object]) -> Mask:
        """Mark the rows of the classes with these names."""
        wanted = set(map(name_key, classes))
        return np.array([name_key(name) in wanted for name in self.classes], bool)[self.labels]

    def encoder_saw(self, other: "Samples") -> Mask:
        """Mark the other table's rows that this one's encoder has learned from, by content."""
        digests = () if self.trained_on is None else self.trained_on
        seen: Mask = np.isin(other.digests, digests) & (other.digests != 0)
        return seen

    def with_embeddings(self, embeddings: Floats) -> Self:
        return replace(self, outputs={**self.outputs, EMBEDDING: Output.of(embeddings)})

    def leaving_out(self, **notes: Any) -> Self:
        """Record in ``left_out`` what a stage dropped."""
        return replace(self, left_out=replace(self.left_out, **notes))

    def having(self, *roles: Role) -> Self:
        """Select the rows with these roles."""
        chosen = np.isin(self.roles, roles)
        return self if chosen.all() else self[chosen]

    @property
    def embeddings(self) -> Floats:
        return self.outputs[EMBEDDING].array

    @property
    def inputs(self) -> Sources:
        """The sources, or the array itself where rows of numbers were given as one."""
        return self.sources or (self.embeddings if self.outputs else ())

    @property
    def label_names(self) -> list[Label]:
        return [self.classes[label] for label in self.labels.tolist()]

    @property
    def class_count(self) -> int:
        return int(self.labels.max()) + 1

    def centroids(self) -> Floats:
        """Give each class's mean embedding, in double precision."""
        members = rows_by_class(self.labels)
        sums = np.array([self.embeddings[rows].sum(axis=0, dtype=np.float64) for rows in members])
        means: Floats = sums / np.bincount(self.labels)[:, None]
        return means


def rows_by_class(labels: Ints) -> list[Ints]:
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def name_key(name: object) -> str:
    """Give one key to names that differ only in how a file system spells accents."""
    return unicodedata.normalize("NFC", str(name))


def short_digest(digest: bytes) -> int:
    """Shorten a digest to fit a column of integers. An empty one gives 0."""
    return int.from_bytes(digest[:8], signed=True)


def first_alike(keys: Ints) -> Ints:
    """Find the first row with each row's key. A row whose key is 0 is like no other."""
    if not keys.any():
        return np.arange(len(keys))
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(keys == 0, np.arange(len(keys)), firsts[kinds])


def group_keys(names: Sequence[Hashable | None]) -> Ints:
    """Digest the name of each row's group, so that a model can know it again without keeping it."""
    texts = {name: name_key(name).encode(errors="backslashreplace") for name in names}
    keys = {name: short_digest(hashlib.sha256(text).digest()) for name, text in texts.items()}
    return np.array([0 if name is None else keys[name] for name in names], np.int64)


def _numbered_on(ids: Sequence[str], earlier: Sequence[str]) -> Sequence[str]:
    """Number rows from memory on from the earlier ones, unless they come after those already."""
    ours, theirs = (
        {each: int(each[1:]) for each in names if each[:1] == "#" and each[1:].isdecimal()}
        for names in (ids, earlier)
    )
    if not ours or min(ours.values()) > (last := max(theirs.values(), default=-1)):
        return ids
    return [f"#{last + 1 + ours[each]}" if each in ours else each for each in ids]


def _zeros(count: int) -> Ints:
    return np.zeros(count, np.int64)
