"""DOC's reference set: reading it, and finding its classes that overlap the known ones."""

import re
from collections.abc import Sequence
from functools import cache

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.base.errors import OpensetError, counted, listed
from openset.encoders.encoder import Encoder, encode, warn_of_unreadable
from openset.executors.executor import Executor
from openset.methods.doc.generated import generated_image
from openset.methods.doc.settings import TailSettings
from openset.modalities.registry import FileSelector
from openset.samples.folders import find_classes
from openset.samples.splits import turns_in_class
from openset.samples.table import Samples, name_key
from openset.scorers.numerics.geometry import unit_length
from openset.scorers.numerics.neighbours import Neighbours

AUTO = "auto"

_GENERATED = 512
_TYPICAL = 0.5  # an overlapping class is nearer to the known samples than this share of them is
_OFTEN_NAMED = 0.2  # the pretrained head's mean probability for it, on the known samples


def read_reference(encoder: Encoder, settings: TailSettings, executor: Executor) -> Samples:
    """Encode a bounded number of images, spread over the classes, or else generated ones.

    Without class folders, each image is a class of its own, which is named by its id.
    """
    if settings.reference_folder is None:
        found = Samples.of([*map(generated_image, range(min(settings.references, _GENERATED)))])
    else:
        selector = FileSelector(type(encoder.modality))
        found = find_classes(settings.reference_folder, selector, pooled=True)
    found = found if len(found.classes) > 1 else Samples.of(found.sources, found.ids)
    found = varied_rows(found, ~found.among(_named(settings.exclude, [*map(str, found.classes)])))
    thinned = _thinned(found, settings.references)
    reference = encode(thinned, encoder, executor, words="Encoding the reference set")
    warn_of_unreadable(reference, "reference image")
    return varied_rows(reference, np.ones(len(reference), bool))


def varied_rows(reference: Samples, kept: Mask) -> Samples:
    """Keep those rows, and refuse a reference set that is left with nothing to tell apart."""
    if len(np.unique(reference.labels[kept])) < 2:
        raise OpensetError(
            "the reference set is left with fewer than 2 classes or readable images; give one "
            "of many things unlike your classes, or leave --reference out"
        )
    return reference[kept].with_classes()


def imagenet_numbers(reference: Samples) -> Ints | None:
    """Number the rows by ImageNet's classes, if every folder is named by such a WordNet id."""
    if not all(_is_imagenet(str(name)) for name in reference.classes):
        return None
    numbers = {name: number for number, name in enumerate(_imagenet())}
    return np.array([numbers[str(name)] for name in reference.label_names])


def checked_overlaps(
    reference: Samples,
    features: Floats,
    known: Samples,
    settings: TailSettings,
    probabilities: Floats | None = None,
) -> tuple[Mask, list[str]]:
    """Mark the reference rows to keep, and word what may overlap the known classes."""
    kept = np.ones(len(reference), bool)
    if settings.reference_folder is None:
        return kept, ["With no --reference, generated images stood in for one."]
    likely = _likely_overlaps(reference, features, known.embeddings, known.classes, probabilities)
    if not likely:
        return kept, []
    words = f"{counted(len(likely), 'reference class', 'reference classes')} may overlap yours"
    names = listed(map(described, likely), 5)
    if AUTO not in settings.exclude:
        return kept, [f"{words}: {names}. Leave out with --set exclude=auto, or =A,B."]
    varied_rows(reference, kept := ~reference.among(likely))
    return kept, [f"{words}, so left out: {names}."]


def _likely_overlaps(
    reference: Samples,
    features: Floats,
    known: Floats,
    classes: Sequence[object],
    probabilities: Floats | None,
) -> list[str]:
    """Find the reference classes that are named like a known class, or look like known samples.

    ``probabilities`` is the mean of an ImageNet head's over the known samples.
    """
    index = Neighbours(known := unit_length(known))
    typical = np.quantile(index.nearest(known, 2)[0][:, 1], _TYPICAL)
    near = index.nearest(unit_length(features))[0][:, 0] <= typical
    names, labels = np.array(reference.classes), reference.labels
    likely = set(names[np.bincount(labels, near) > np.bincount(labels) / 2].tolist())
    if probabilities is not None:
        likely |= set(np.array([*_imagenet()])[probabilities >= _OFTEN_NAMED].tolist())
    own = {_plain(str(name)) for name in classes}
    return [name for name in names.tolist() if name in likely or own & _spellings(name)]


def described(name: str) -> str:
    return f"{name} ({_imagenet()[name][0]})" if _is_imagenet(name) else name


def _named(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """Find the classes that ``exclude`` means: by folder, or by an ImageNet class's own words."""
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


def _thinned(reference: Samples, most: int) -> Samples:
    """Take one image of each class, then a second of each, and so on."""
    order = np.random.default_rng(0).permutation(len(reference))
    taken = order[np.argsort(turns_in_class(reference.labels[order]), kind="stable")[:most]]
    return varied_rows(reference, np.isin(np.arange(len(order)), taken))


def _spellings(name: str) -> set[str]:
    return set(map(_plain, _imagenet()[name] if _is_imagenet(name) else [name])) - {""}


def _plain(name: str) -> str:
    """Give one spelling to 'Grand_pianos' and Caltech-256's '091.grand-piano-101'."""
    return " ".join(re.findall(r"[^\W\d_]+", name_key(name).lower())).removesuffix("s")


def _is_imagenet(name: str) -> bool:
    return bool(re.fullmatch(r"n\d{8}", name)) and name in _imagenet()


@cache
def _imagenet() -> dict[str, list[str]]:
    """List the words for each WordNet id, in the order of a pretrained head's outputs."""
    from timm.data.imagenet_info import ImageNetInfo

    info = ImageNetInfo("imagenet-1k")
    return {id_: info.label_name_to_description(id_).split(", ") for id_ in info.label_names()}
