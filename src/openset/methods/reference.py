"""DOC's reference set: reading it, and finding its classes that overlap the known ones."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

import numpy as np

from openset.base import progress
from openset.base.arrays import Array, Floats, Ints, Mask
from openset.base.errors import OpensetError, counted, listed, warn
from openset.base.rows import stacked
from openset.data.folders import find_classes
from openset.data.found import name_key
from openset.data.generated import generated_image
from openset.data.images import Source
from openset.methods.lesson import Lesson
from openset.scoring.geometry import Points, unit_length

AUTO = "auto"

_GENERATED = 512
_TYPICAL = 0.5  # an overlapping class is nearer to the known samples than this share of them is
_OFTEN_NAMED = 0.2  # the pretrained head's mean probability for it, on the known samples


@dataclass(frozen=True)
class Reference:
    sources: Sequence[Source]
    names: list[str]  # each sample's class or, without labels, its file
    labelled: bool
    rows: Array = field(default_factory=lambda: np.empty(0))  # as the trunk gives them

    def only(self, kept: Mask) -> "Reference":
        places = np.flatnonzero(kept).tolist()
        if len({self.names[place] for place in places}) < 2:
            raise OpensetError(
                "the reference set is left with fewer than 2 classes or readable images; give one "
                "of many things unlike your classes, or leave --reference out"
            )
        if kept.all():
            return self
        rows = stacked(self.rows[place] for place in places) if len(self.rows) else self.rows
        sources = [self.sources[place] for place in places]
        return Reference(sources, [self.names[place] for place in places], self.labelled, rows)

    def without(self, names: Sequence[str]) -> "Reference":
        unwanted = set(names)
        return self.only(np.array([name not in unwanted for name in self.names]))

    def imagenet_numbers(self) -> Ints | None:
        """Where every folder is named by the WordNet id of one of ImageNet's 1,000 classes."""
        if not self.labelled or not all(name in _imagenet() for name in self.names):
            return None
        numbers = {name: number for number, name in enumerate(_imagenet())}
        return np.array([numbers[name] for name in self.names])


def read_reference(
    lesson: Lesson, folder: str | None, exclude: Sequence[str], most: int
) -> Reference:
    """At most ``most`` images, spread over its classes. Generated ones if there is no folder."""
    if folder is None:
        numbers = range(min(most, _GENERATED))
        reference = Reference([*map(generated_image, numbers)], [*map(str, numbers)], False)
    else:
        found = find_classes(folder, pooled=True, kind="images")
        labelled = len(set(found.labels)) > 1
        reference = Reference(found.paths, found.labels if labelled else found.paths, labelled)
    reference = _thinned(reference.without(_named(exclude, reference.names)), most)
    errors = []

    def rows() -> Iterator[Array]:
        stream = lesson.encoder.encode(reference.sources, lesson.runtime)
        for encoded in progress.track(stream, "Encoding the reference set", len(reference.names)):
            errors.append(encoded.error)
            if encoded.features is not None:
                yield encoded.features

    encoded = stacked(rows())
    if lost := [f"{s} ({why})" for s, why in zip(reference.sources, errors, strict=True) if why]:
        warn(f"left out {counted(len(lost), 'unreadable reference image')}: {listed(lost, 2)}")
    return replace(reference.only(np.array([not why for why in errors])), rows=encoded)


def likely_overlaps(
    reference: Reference,
    features: Floats,
    known: Floats,
    classes: Sequence[object],
    shares: Floats | None,
) -> list[str]:
    """The reference classes that are named like a known class, or look like the known samples.

    ``shares`` is the mean of an ImageNet head's probabilities over the known samples.
    """
    points = Points(unit_length(known), np.zeros(len(known), int))
    typical = np.quantile(points.nearest(points.rows, 2).distances[:, 1], _TYPICAL)
    near = points.nearest(unit_length(features)).distances[:, 0] <= typical
    names, numbers = np.unique(reference.names, return_inverse=True)
    likely = set(names[np.bincount(numbers, near) > np.bincount(numbers) / 2].tolist())
    if shares is not None:
        likely |= set(np.array([*_imagenet()])[shares >= _OFTEN_NAMED].tolist())
    own = {_plain(str(name)) for name in classes}
    return [name for name in names.tolist() if name in likely or own & _spellings(name)]


def described(name: str) -> str:
    return f"{name} ({_imagenet()[name][0]})" if _is_imagenet(name) else name


def _named(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """The classes that ``exclude`` means: by folder, or by an ImageNet class's own words."""
    found = []
    for word in (word for word in wanted if word != AUTO):
        exact = [name for name in set(names) if name_key(name) == name_key(word)]
        if not (meant := exact or [n for n in set(names) if _plain(word) in _spellings(n)]):
            raise OpensetError(
                f"the reference set has no class {word!r} to exclude; "
                f"choose among {listed(map(described, sorted(set(names))), 4)}"
            )
        found += meant
    return found


def _thinned(reference: Reference, most: int) -> Reference:
    """One image of each class, then a second of each, and so on."""
    order = np.random.default_rng(0).permutation(len(reference.names))
    turns, seen = np.zeros(len(order), int), dict.fromkeys(reference.names, 0)
    for row in order:
        seen[reference.names[row]] += 1
        turns[row] = seen[reference.names[row]]
    taken = order[np.argsort(turns[order], kind="stable")[:most]]
    return reference.only(np.isin(np.arange(len(order)), taken))


def _spellings(name: str) -> set[str]:
    return set(map(_plain, _imagenet()[name] if _is_imagenet(name) else [name])) - {""}


def _plain(name: str) -> str:
    """Equal for 'Grand_pianos' and Caltech-256's '091.grand-piano-101'."""
    return " ".join(re.findall(r"[^\W\d_]+", name_key(name).lower())).removesuffix("s")


def _is_imagenet(name: str) -> bool:
    return bool(re.fullmatch(r"n\d{8}", name)) and name in _imagenet()


@cache
def _imagenet() -> dict[str, list[str]]:
    """The words for each WordNet id, in the order of a pretrained head's outputs."""
    from timm.data.imagenet_info import ImageNetInfo

    info = ImageNetInfo("imagenet-1k")
    return {id_: info.label_name_to_description(id_).split(", ") for id_ in info.label_names()}
