"""Reading DOC's reference set, and finding any classes in it that overlap the known ones.

The reference set shows many unrelated things, which training keeps apart. If one of its classes
is really a known class, the two losses pull against each other.
"""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Floats, Ints, Mask
from openset.base.errors import OpensetError, counted, listed
from openset.encoders.encoder import Encoder
from openset.encoders.encoding import encode, warn_of_unreadable
from openset.executors.executor import Executor
from openset.methods.doc.generated import generated_image
from openset.methods.doc.settings import TailSettings
from openset.modalities.registry import FileSelector
from openset.samples.folders import find_classes
from openset.samples.splits import positions_in_class
from openset.samples.table import Samples, name_key
from openset.scorers.numerics.geometry import unit_length
from openset.scorers.numerics.neighbours import Neighbours

# In the setting ``exclude``, this stands for every class that seems to overlap the known ones.
_AUTO = "auto"
# At most this many generated images stand in for a reference set.
_GENERATED_IMAGES = 512
# A reference image looks like the known samples if it is as near to one of them as this share of
# them are to their own nearest neighbour.
_TYPICAL_QUANTILE = 0.5
# An ImageNet class overlaps if a pretrained head gives it this mean probability on known samples.
_OFTEN_NAMED = 0.2


class OverlapCheck(NamedTuple):
    """What is to be done about the reference classes that may overlap the known ones.

    Attributes
    ----------
    kept : ndarray of bool of shape (n_references,)
        Which reference images to go on with.
    notes : list of str
        The sentences that ``fit`` prints about the reference set.
    """

    kept: Mask
    notes: list[str]


def read_reference(encoder: Encoder, settings: TailSettings, executor: Executor) -> Samples:
    """Encode the reference set, or generated images if there is none.

    A large set is subsampled evenly over its classes. Without class folders, each image is a class
    of its own, which is named by the image's id.

    Parameters
    ----------
    encoder : Encoder
        The frozen encoder that the known samples went through.
    settings : TailSettings
        These give the folder, the classes to exclude, and the most images to take.
    executor : Executor
        What runs the encoder.

    Returns
    -------
    Samples
        The readable reference images, with their embeddings.

    Raises
    ------
    OpensetError
        If a class to exclude does not exist, or fewer than two classes are left.
    """
    if settings.reference_folder is None:
        count = min(settings.references, _GENERATED_IMAGES)
        found = Samples.of([generated_image(number) for number in range(count)])
    else:
        selector = FileSelector(type(encoder.modality))
        found = find_classes(settings.reference_folder, selector, pooled=True)
    if len(found.classes) <= 1:  # make each image a class of its own
        found = Samples.of(found.sources, found.ids)
    excluded = _classes_to_exclude(settings.exclude, [str(name) for name in found.classes])
    found = keep_rows(found, ~found.is_of_classes(excluded))
    thinned = _subsample_evenly(found, settings.references)
    reference = encode(thinned, encoder, executor, words="Encoding the reference set")
    warn_of_unreadable(reference, "reference image")
    # Unreadable images may have emptied some classes, so those are dropped and the rest counted.
    return keep_rows(reference, np.ones(len(reference), bool))


def keep_rows(reference: Samples, kept: Mask) -> Samples:
    """Keep some of the reference images, provided that there is still something to tell apart.

    Parameters
    ----------
    reference : Samples
        The reference images.
    kept : ndarray of bool of shape (n_references,)
        Which of them to keep.

    Returns
    -------
    Samples
        Those images, without the classes that are now empty.

    Raises
    ------
    OpensetError
        If fewer than two classes would be left.
    """
    if len(np.unique(reference.labels[kept])) < 2:
        raise OpensetError(
            "the reference set is left with fewer than 2 classes or readable images; give one "
            "of many things unlike your classes, or leave --reference out"
        )
    return reference[kept].with_classes()


def imagenet_numbers(reference: Samples) -> Ints | None:
    """Label the reference images with ImageNet's class numbers, if they are of its classes.

    Parameters
    ----------
    reference : Samples
        The reference images, whose classes are the names of their folders.

    Returns
    -------
    ndarray of shape (n_references,), or None
        Each image's place among a pretrained head's outputs. None unless every class is named by
        one of ImageNet's WordNet ids, such as "n01440764".
    """
    if not all(_is_imagenet(str(name)) for name in reference.classes):
        return None
    numbers = {name: number for number, name in enumerate(_imagenet_words())}
    return np.array([numbers[str(name)] for name in reference.label_names])


def check_overlaps(
    reference: Samples,
    features: Floats,
    known: Samples,
    settings: TailSettings,
    probabilities: Floats | None = None,
) -> OverlapCheck:
    """Look for reference classes that overlap the known ones, and drop them if the user asked.

    Parameters
    ----------
    reference : Samples
        The reference images.
    features : ndarray of shape (n_references, n_features)
        Their features before any training.
    known : Samples
        The known samples, whose embeddings are features of the same kind.
    settings : TailSettings
        The overlapping classes are dropped if its ``exclude`` holds "auto". Otherwise they are only
        named.
    probabilities : ndarray of shape (1000,), default=None
        A pretrained ImageNet head's probabilities, averaged over the known samples. None if the
        backbone has no such head.

    Returns
    -------
    OverlapCheck
        Which reference images to keep, and what to tell the user.

    Raises
    ------
    OpensetError
        If dropping the overlapping classes would leave fewer than two.
    """
    kept = np.ones(len(reference), bool)
    if settings.reference_folder is None:
        return OverlapCheck(kept, ["No --reference was given, so generated images were used."])
    likely = _likely_overlaps(reference, features, known.embeddings, known.classes, probabilities)
    if not likely:
        return OverlapCheck(kept, [])
    words = f"{counted(len(likely), 'reference class', 'reference classes')} may overlap yours"
    names = listed(map(_with_imagenet_word, likely), 5)
    if _AUTO not in settings.exclude:
        remedy = "Leave them out with --set exclude=auto, or name some with --set exclude=A,B."
        return OverlapCheck(kept, [f"{words}: {names}. {remedy}"])
    kept = ~reference.is_of_classes(likely)
    keep_rows(reference, kept)  # refuses if too little would be left
    return OverlapCheck(kept, [f"{words}, so left out: {names}."])


def _likely_overlaps(
    reference: Samples,
    features: Floats,
    known: Floats,
    classes: Sequence[object],
    probabilities: Floats | None,
) -> list[str]:
    """Find the reference classes that are named like a known class, or look like known samples.

    A class looks like them if most of its images lie near one, or if an ImageNet head often takes
    the known samples for it. ``probabilities`` is as for ``check_overlaps``.
    """
    known = unit_length(known)
    index = Neighbours(known)
    # A known sample's nearest neighbour is itself, so the second nearest is taken.
    typical_distance = np.quantile(index.nearest(known, 2)[0][:, 1], _TYPICAL_QUANTILE)
    is_near = index.nearest(unit_length(features))[0][:, 0] <= typical_distance
    names = np.array(reference.classes)
    mostly_near = np.bincount(reference.labels, is_near) > np.bincount(reference.labels) / 2
    likely = set(names[mostly_near].tolist())
    if probabilities is not None:
        likely |= set(np.array([*_imagenet_words()])[probabilities >= _OFTEN_NAMED].tolist())
    known_names = {_plain_spelling(str(name)) for name in classes}
    return [name for name in names.tolist() if name in likely or known_names & _spellings(name)]


def _with_imagenet_word(name: str) -> str:
    """Add ImageNet's first word for a class to its WordNet id. Any other name stays as it is."""
    return f"{name} ({_imagenet_words()[name][0]})" if _is_imagenet(name) else name


def _classes_to_exclude(wanted: Sequence[str], names: Sequence[str]) -> list[str]:
    """Find the classes that ``exclude`` means, by a folder's name or by ImageNet's words for it."""
    found = []
    for word in (word for word in wanted if word != _AUTO):
        exact = [name for name in set(names) if name_key(name) == name_key(word)]
        meant = exact or [name for name in set(names) if _plain_spelling(word) in _spellings(name)]
        if not meant:
            raise OpensetError(
                f"the reference set has no class {word!r} to exclude; "
                f"choose among {listed(map(_with_imagenet_word, sorted(set(names))), 4)}"
            )
        found += meant
    return found


def _subsample_evenly(reference: Samples, most: int) -> Samples:
    """Take one image of each class, then a second of each, and so on, up to ``most`` in all."""
    order = np.random.default_rng(0).permutation(len(reference))
    taken = order[np.argsort(positions_in_class(reference.labels[order]), kind="stable")[:most]]
    return keep_rows(reference, np.isin(np.arange(len(order)), taken))


def _spellings(name: str) -> set[str]:
    """Give the plain spelling of a class's name, or of each of ImageNet's words for its id."""
    words = _imagenet_words()[name] if _is_imagenet(name) else [name]
    return {_plain_spelling(word) for word in words} - {""}


def _plain_spelling(name: str) -> str:
    """Reduce a name to lower-case words without a final "s", so that its variants compare equal.

    "Grand_pianos" and Caltech-256's "091.grand-piano-101" both become "grand piano".
    """
    return " ".join(re.findall(r"[^\W\d_]+", name_key(name).lower())).removesuffix("s")


def _is_imagenet(name: str) -> bool:
    return bool(re.fullmatch(r"n\d{8}", name)) and name in _imagenet_words()


@cache
def _imagenet_words() -> dict[str, list[str]]:
    """List the words for each WordNet id, in the order of a pretrained head's outputs."""
    from timm.data.imagenet_info import ImageNetInfo

    info = ImageNetInfo("imagenet-1k")
    return {id_: info.label_name_to_description(id_).split(", ") for id_ in info.label_names()}
