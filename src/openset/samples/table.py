"""The sample table, which holds everything that is known about a set of samples.

Each stage of a fit takes the table and returns a new one, with a column filled or rows selected. A
fitted model stores the table of its examples.
"""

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
# This stands in for a missing label, as in a partly labelled table. It is not a class, and a fit
# that needs classes refuses it.
NO_LABEL = ""

# The columns of ``Samples`` that are arrays of integers, and those that are Python lists.
INTEGER_COLUMNS = ("labels", "groups", "group_keys", "digests", "counts", "roles", "vouched")
_LIST_COLUMNS = ("ids", "sources", "thumbnails", "origins", "fault_names")


class Role(IntEnum):
    """What a row is used for. The numbers are part of the model file's format.

    Attributes
    ----------
    NEW
        Its use is not yet decided.
    TRAIN
        It is learned from.
    CALIBRATION
        It is held out from the encoder and the scorer, and sets the threshold.
    SET_ASIDE
        It is a stray that does not belong to its class. It is neither learned nor counted in the
        threshold.
    UNKNOWN
        It is an example of the unknown, and its label is -1.
    CORRECTION
        The user chose it because of its score. So it is learned, but never calibrates.
    """

    NEW = -1
    TRAIN = 0
    CALIBRATION = 1
    SET_ASIDE = 2
    UNKNOWN = 3
    CORRECTION = 4


@dataclass(frozen=True)
class LeftOut:
    """What the stages of a fit have left out so far, and why.

    Attributes
    ----------
    skipped : sequence of str
        The paths of hidden files, and of files that are not of the wanted kind.
    unreadable : mapping of str to str
        Why each unreadable sample could not be read, by its id.
    copies : sequence of str
        The ids of the samples that were dropped as copies of another in the same class.
    near_copies : int
        How many rows are near-copies of one another. They stay in the table, but count as no more
        than ``originals`` independent samples.
    originals : int
        How many groups those near-copies form.
    held_out : collection of int
        The digests of the calibration rows, which the training of an encoder must not use.
    surplus : int
        How many rows were dropped to keep within the limit on a model's examples.
    """

    skipped: Sequence[str] = ()
    unreadable: Mapping[str, str] = field(default_factory=dict)
    copies: Sequence[str] = ()
    near_copies: int = 0
    originals: int = 0
    held_out: Collection[int] = ()
    surplus: int = 0


@dataclass(frozen=True, eq=False, kw_only=True)
class Samples:
    """A table with one row for each sample.

    The table is never changed in place: its methods return a new one. Index it with a mask or an
    array of row numbers to select rows. A list column that is not filled yet, or is no longer
    needed, is empty.

    Attributes
    ----------
    ids : sequence of str
        Each sample's path, or ``#N`` for row N of data in memory.
    sources : sequence
        What each sample is read from: a path, or an object such as a Pillow image.
    classes : sequence of Label
        The names of the known classes.
    labels : ndarray of shape (n_samples,)
        Each row's index into ``classes``, or -1 for an example of the unknown.
    groups : ndarray of shape (n_samples,)
        Rows that have the same number are not independent, as the frames of one video are not.
    group_keys : ndarray of shape (n_samples,)
        A digest of the name that the user gave the row's group, or 0 if it has none.
    digests : ndarray of shape (n_samples,)
        A digest of the row's content, or 0 if that is not known.
    counts : ndarray of shape (n_samples,)
        How many distinct samples the row stands for. It is 1 until the table is subsampled.
    roles : ndarray of shape (n_samples,)
        Each row's ``Role``.
    vouched : ndarray of shape (n_samples,)
        1 for a row that the user has confirmed, which is never set aside or doubted. Other rows
        have 0.
    outputs : mapping of str to Output
        What the encoder made of the samples, under the names in ``openset.samples.outputs``.
    thumbnails : sequence of bytes
        A small encoded picture of each sample.
    origins : sequence of str
        The folder that each sample came from. It is filled where the classes are clusters, and so
        no longer tell that.
    fault_names : sequence of str
        The kind of fault that each example of the unknown shows. Other rows have "".
    head : pair of ndarray, or None
        The weights and the biases that turn embeddings into logits, if the encoder was trained with
        such a layer.
    reference : ndarray of shape (n_reference, n_features), or None
        The embeddings of unrelated samples, on which DOC's linear adapter is solved.
    trained_on : ndarray of shape (n_learned,), or None
        The digests of all the samples that the encoder has learned from, if it was trained.
    schema : Schema or None
        The meaning of the columns, if the samples are the rows of a table of features.
    left_out : LeftOut
        What was dropped on the way to this table.

    Examples
    --------
    >>> samples = Samples.of(["a.png", "b.png", "c.png"], labels=["nut", "bolt", "nut"])
    >>> samples.classes, samples.labels.tolist()
    (['bolt', 'nut'], [1, 0, 1])
    >>> samples[samples.labels == 1].ids
    ['a.png', 'c.png']
    """

    ids: Sequence[str]
    sources: Sequence[Source] = ()
    classes: Sequence[Label]
    labels: Ints
    groups: Ints
    group_keys: Ints
    digests: Ints
    counts: Ints
    roles: Ints
    vouched: Ints
    outputs: Mapping[str, Output] = field(default_factory=dict)
    thumbnails: Sequence[bytes] = ()
    origins: Sequence[str] = ()
    fault_names: Sequence[str] = ()
    head: tuple[Floats, Floats] | None = None
    reference: Floats | None = None
    trained_on: Ints | None = None
    schema: Schema | None = None
    left_out: LeftOut = LeftOut()

    @classmethod
    def of(
        cls,
        sources: Sources,
        labels: Sequence[Label] | None = None,
        groups: Sequence[Hashable | None] | None = None,
        skipped: Sequence[str] = (),
    ) -> Self:
        """Make a table of new samples, whose roles are not yet decided.

        Parameters
        ----------
        sources : sequence, or ndarray of shape (n_samples, n_features)
            Paths or samples in memory. An array is taken as ready embeddings, which need no
            encoder.
        labels : sequence of Label, optional
            Each sample's class. Without them, ``classes`` is empty and every label is 0.
        groups : sequence of hashable or None, optional
            The name of each sample's group. A sample with None is a group by itself.
        skipped : sequence of str, optional
            The paths of the files that were passed over in the search for these samples.

        Returns
        -------
        Samples
            One row for each source, in the same order.
        """
        count = len(sources)
        are_embeddings = isinstance(sources, np.ndarray)
        keys = group_keys(groups) if groups else _zeros(count)
        table = cls(
            ids=[
                str(source) if isinstance(source, str) else f"#{row}"
                for row, source in enumerate(sources)
            ],
            sources=() if are_embeddings else cast(Sequence[Source], sources),
            classes=[],
            labels=_zeros(count),
            groups=first_row_with_same_key(keys),
            group_keys=keys,
            digests=_zeros(count),
            counts=np.ones(count, np.int64),
            roles=np.full(count, Role.NEW, np.int8),
            vouched=np.zeros(count, np.int8),
            outputs={EMBEDDING: Output.of(cast(Array, sources))} if are_embeddings else {},
            left_out=LeftOut(skipped),
        )
        return table.with_labels(labels) if labels else table

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, chosen: Mask | Ints) -> Self:
        rows = cast(Ints, np.flatnonzero(chosen) if chosen.dtype == bool else chosen)
        columns: dict[str, Any] = {name: getattr(self, name)[rows] for name in INTEGER_COLUMNS}
        for name in _LIST_COLUMNS:
            if column := getattr(self, name):
                columns[name] = [column[row] for row in rows.tolist()]
        return replace(
            self, outputs={name: output[rows] for name, output in self.outputs.items()}, **columns
        )

    def joined(self, other: "Samples") -> "Samples":
        """Append the rows of another table.

        The classes are merged, and the two tables' groups stay apart. A list column or an output is
        kept only if both tables have it, except for ``fault_names``.

        Parameters
        ----------
        other : Samples
            The rows to put last. If there are none, this table is returned as it is.

        Returns
        -------
        Samples
            The rows of both tables. ``left_out`` and any ``schema`` come from ``other``, while
            ``reference`` and ``trained_on`` come from this table. ``head`` is dropped.
        """
        if not len(other):
            return self
        classes = sorted({*self.classes, *other.classes}) if other.classes else self.classes
        groups = other.groups + self.groups.max(initial=0) + 1
        other = replace(other, groups=groups, ids=_continue_numbering(other.ids, self.ids))
        parts = self.with_classes(classes), other.with_classes(classes)
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in INTEGER_COLUMNS
        }
        for name in _LIST_COLUMNS:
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

    def with_labels(self, labels: Sequence[Label]) -> Self:
        """Replace the classes and the labels.

        Parameters
        ----------
        labels : sequence of Label
            The name of each row's class.

        Returns
        -------
        Samples
            The same rows, whose ``classes`` are the distinct names in sorted order.
        """
        classes = sorted(set(labels))
        numbers = {name: number for number, name in enumerate(classes)}
        return replace(
            self, classes=classes, labels=np.fromiter(map(numbers.get, labels), np.int64)
        )

    def as_unknown(self) -> Self:
        """Turn every row into an example of the unknown.

        Returns
        -------
        Samples
            The same rows, with no classes, the label -1 and the role ``UNKNOWN``.
        """
        labels = np.full_like(self.labels, -1)
        roles = np.full_like(self.roles, Role.UNKNOWN)
        return replace(self, classes=[], labels=labels, roles=roles)

    def known_and_unknown(self) -> tuple[Self, Self]:
        """Separate the rows of the known classes from the examples of the unknown.

        Returns
        -------
        known : Samples
            The rows whose role is not ``UNKNOWN``.
        unknown : Samples
            The other rows, in a table that has no classes.
        """
        unknown = self.roles == Role.UNKNOWN
        known = self[~unknown] if unknown.any() else self
        return known, replace(self[unknown], classes=[])

    def with_classes(self, classes: Sequence[Label] | None = None) -> Self:
        """Renumber the labels to fit another list of classes.

        Parameters
        ----------
        classes : sequence of Label, optional
            The new list. By default, it is the present classes that still have a row.

        Returns
        -------
        Samples
            The same rows. One whose class is not in the new list gets the label -1.
        """
        classes = classes or [self.classes[label] for label in np.unique(self.labels) if label >= 0]
        numbers = {name: number for number, name in enumerate(classes)}
        # The last entry is for the label -1, which indexes it and so stays -1.
        new_labels = np.array([*(numbers.get(name, -1) for name in self.classes), -1], np.int64)
        return replace(self, classes=classes, labels=new_labels[self.labels])

    def with_group_keys(self, keys: Ints) -> Self:
        """Replace the groups.

        Parameters
        ----------
        keys : ndarray of shape (n_samples,)
            The digest of each row's group name, as ``group_keys`` makes it, or 0 for none.

        Returns
        -------
        Samples
            The same rows, of which those with the same key share a group.
        """
        return replace(self, groups=first_row_with_same_key(keys), group_keys=keys)

    def is_of_classes(self, classes: Iterable[object]) -> Mask:
        """Mark the rows that belong to any of some classes.

        Parameters
        ----------
        classes : iterable
            The classes' names. They are compared as text, however their accents are encoded.

        Returns
        -------
        ndarray of bool of shape (n_samples,)
            True for the rows of those classes. It means nothing for an example of the unknown.
        """
        wanted = set(map(name_key, classes))
        return np.array([name_key(name) in wanted for name in self.classes], bool)[self.labels]

    def encoder_saw(self, other: "Samples") -> Mask:
        """Mark the rows of another table that this table's encoder was trained on.

        Parameters
        ----------
        other : Samples
            The rows to look up, which are recognised by the digests of their content.

        Returns
        -------
        ndarray of bool of shape (len(other),)
            True where the row's digest is in ``trained_on``.
        """
        digests = () if self.trained_on is None else self.trained_on
        seen: Mask = np.isin(other.digests, digests) & (other.digests != 0)
        return seen

    def with_embeddings(self, embeddings: Floats) -> Self:
        """Replace the embeddings, and keep the other outputs.

        Parameters
        ----------
        embeddings : ndarray of shape (n_samples, n_features)
            The new embedding of each row.

        Returns
        -------
        Samples
            The same rows, with those embeddings.
        """
        return replace(self, outputs={**self.outputs, EMBEDDING: Output.of(embeddings)})

    def with_left_out(self, **notes: Any) -> Self:
        """Record what a stage has dropped. This does not itself remove any row.

        Parameters
        ----------
        **notes
            New values for fields of ``LeftOut``, which replace the old ones.

        Returns
        -------
        Samples
            The same rows, with ``left_out`` updated.
        """
        return replace(self, left_out=replace(self.left_out, **notes))

    def rows_with_roles(self, *roles: Role) -> Self:
        """Select the rows that have any of some roles.

        Parameters
        ----------
        *roles : Role
            The roles to keep.

        Returns
        -------
        Samples
            Those rows, in their present order.
        """
        chosen = np.isin(self.roles, roles)
        return self if chosen.all() else self[chosen]

    @property
    def embeddings(self) -> Floats:
        """The embeddings, as an array of shape (n_samples, n_features)."""
        return self.outputs[EMBEDDING].array

    @property
    def inputs(self) -> Sources:
        """What to give a model: the sources, or the embeddings if there are no sources."""
        if self.sources:
            return self.sources
        return self.embeddings if self.outputs else ()

    @property
    def label_names(self) -> list[Label]:
        """The name of each row's class. It means nothing for an example of the unknown."""
        return [self.classes[label] for label in self.labels.tolist()]

    @property
    def class_count(self) -> int:
        """The highest label plus one, which is the number of classes if each has a row."""
        return int(self.labels.max()) + 1

    def centroids(self) -> Floats:
        """Average the embeddings of each class.

        Returns
        -------
        ndarray of shape (n_classes, n_features)
            The means in double precision, in the order of ``classes``.
        """
        members = rows_by_class(self.labels)
        sums = np.array([self.embeddings[rows].sum(axis=0, dtype=np.float64) for rows in members])
        means: Floats = sums / np.bincount(self.labels)[:, None]
        return means


def rows_by_class(labels: Ints) -> list[Ints]:
    """List the rows of each class.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,)
        Each row's class number, none of them negative.

    Returns
    -------
    list of ndarray
        The ascending row numbers of class 0, then of class 1, and so on.
    """
    return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def name_key(name: object) -> str:
    """Normalise a name, so that it compares alike however a file system encodes accents.

    Parameters
    ----------
    name : object
        A class's name, a path, or anything else that ``str`` can spell.

    Returns
    -------
    str
        The text in Unicode's composed form (NFC).
    """
    return unicodedata.normalize("NFC", str(name))


def short_digest(digest: bytes) -> int:
    """Shorten a digest, so that it fits a column of integers.

    Parameters
    ----------
    digest : bytes
        A hash, such as SHA-256 gives.

    Returns
    -------
    int
        Its first eight bytes as a signed integer, or 0 for an empty digest.
    """
    return int.from_bytes(digest[:8], signed=True)


def first_row_with_same_key(keys: Ints) -> Ints:
    """Find, for each row, the first row that has the same key.

    Parameters
    ----------
    keys : ndarray of shape (n_samples,)
        An integer for each row. The key 0 means "none", and matches no other row.

    Returns
    -------
    ndarray of shape (n_samples,)
        The number of that first row, which may be the row itself.

    Examples
    --------
    >>> first_row_with_same_key(np.array([7, 0, 7, 0])).tolist()
    [0, 1, 0, 3]
    """
    if not keys.any():
        return np.arange(len(keys))
    _, firsts, key_numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.where(keys == 0, np.arange(len(keys)), firsts[key_numbers])


def group_keys(names: Sequence[Hashable | None]) -> Ints:
    """Digest the names of groups, so that a model can recognise them without storing them.

    Parameters
    ----------
    names : sequence of hashable or None
        The name of each row's group, or None for a row that has none.

    Returns
    -------
    ndarray of shape (n_samples,)
        A 64-bit digest of each name, and 0 for None.
    """
    texts = {name: name_key(name).encode(errors="backslashreplace") for name in names}
    keys = {name: short_digest(hashlib.sha256(text).digest()) for name, text in texts.items()}
    return np.array([0 if name is None else keys[name] for name in names], np.int64)


def _continue_numbering(ids: Sequence[str], earlier: Sequence[str]) -> Sequence[str]:
    """Renumber ids such as ``#0`` to follow the ``earlier`` ones, unless they do so already."""
    numbers = _numbers_by_id(ids)
    last = max(_numbers_by_id(earlier).values(), default=-1)
    if not numbers or min(numbers.values()) > last:
        return ids
    return [f"#{last + 1 + numbers[name]}" if name in numbers else name for name in ids]


def _numbers_by_id(ids: Sequence[str]) -> dict[str, int]:
    """Read the number of each id of the form ``#N``, which a sample in memory has."""
    return {name: int(name[1:]) for name in ids if name[:1] == "#" and name[1:].isdecimal()}


def _zeros(count: int) -> Ints:
    return np.zeros(count, np.int64)
