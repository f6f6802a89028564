"""Refusing a classifier whose accuracy suggests a wrong order of classes or wrong preprocessing.

A low accuracy alone says little, since some classifiers are weak. So the way in which the user says
to run it is compared with other common ways, and is refused if one of those is clearly better. The
error names the better way, but openset never adopts it by itself.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Array, Ints, Mask
from openset.base.errors import OpensetError, UnreadableError, listed
from openset.encoders.classifier.classifier import Classifier
from openset.encoders.classifier.preprocessing import Preprocessing
from openset.modalities.modality import Modality
from openset.model.summary import percent
from openset.samples.table import Samples

# The significance level of the sign test that another way to run the classifier is better.
_LEVEL = 0.001
# The accuracy must reach this share of the way from guessing to being always right.
_LEAST_SKILL = 1 / 3
# From this accuracy on, no other preprocessing is tried.
_ACCURATE = 0.95
# The usual ways to scale pixels: as for ImageNet, from -1 to 1, from 0 to 1, and not at all.
_COMMON_SCALINGS = (
    {"scale": 255, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    {"scale": 255, "mean": (0.5,), "std": (0.5,)},
    {"scale": 255, "mean": (0,), "std": (1,)},
    {"scale": 1, "mean": (0,), "std": (1,)},
)
_HOW_TO_SKIP = "to skip this check, add --set least_accuracy=0"


class _Inputs(NamedTuple):
    """The cells or the resized pixels of each readable sample, and its row in the table."""

    arrays: list[Array]
    rows: Ints


class _Alternative(NamedTuple):
    """Another way to prepare the pictures, with the words that tell the user how to ask for it."""

    description: str
    preprocessing: Preprocessing
    pixels: list[Array]


def check_accuracy(
    classifier: Classifier, samples: Samples, modality: Modality, least_accuracy: float | None
) -> None:
    """Try a classifier on labelled samples, and refuse it if it seems to be used wrongly.

    Parameters
    ----------
    classifier : Classifier
        The user's classifier, with the stated order of classes and preprocessing.
    samples : Samples
        Labelled samples of the classifier's classes. Unreadable ones are passed over.
    modality : Modality
        Reads the samples, if they are pictures.
    least_accuracy : float or None
        The accuracy that the user demands. If it is given, it replaces all the usual checks.

    Raises
    ------
    OpensetError
        If the accuracy is too low, or is clearly higher under another order of the classes or
        another common preprocessing.
    """
    spec = classifier.spec
    inputs = _read_inputs(samples, classifier, modality)
    if not inputs.arrays:
        return  # the fit goes on to say that nothing can be read
    truth = np.array([spec.classes.index(name) for name in samples[inputs.rows].label_names])
    answers = _classify(classifier, inputs.arrays, spec.preprocessing)
    correct = answers == truth
    accuracy = correct.mean()
    complaint = f"{spec.name} names only {percent(accuracy)} of {len(truth)} samples rightly"
    if least_accuracy is not None:
        if accuracy < least_accuracy:
            raise OpensetError(f"{complaint}, which is under least_accuracy; check how it is used")
        return

    by_chance = 1 / len(spec.classes)
    least_accuracy = by_chance + _LEAST_SKILL * (1 - by_chance)
    order = _best_order(answers, truth, len(spec.classes))
    correct_if_reordered = order[answers] == truth
    if correct_if_reordered.mean() >= least_accuracy and _is_better(correct_if_reordered, correct):
        names = listed((spec.classes[place] for place in order), 100).replace(", ", ",")
        raise OpensetError(
            f"{complaint}, and {percent(correct_if_reordered.mean())} if its outputs stand for "
            f"{names}; state their order with --set outputs=A,B,...; {_HOW_TO_SKIP}"
        )
    if spec.preprocessing and accuracy < _ACCURATE:
        correct_by_description = {
            other.description: _classify(classifier, other.pixels, other.preprocessing) == truth
            for other in _alternatives(spec.preprocessing, inputs.arrays)
        }
        best = max(correct_by_description, key=lambda key: correct_by_description[key].sum())
        correct_at_best = correct_by_description[best]
        if _is_better(correct_at_best, correct):
            raise OpensetError(
                f"{complaint}, and {percent(correct_at_best.mean())} with {best}; check its "
                f"preprocessing; {_HOW_TO_SKIP}"
            )
    if accuracy < least_accuracy:
        raise OpensetError(
            f"{complaint}, where guessing gives {percent(by_chance)}; check its preprocessing and "
            f"the order of its classes; {_HOW_TO_SKIP}"
        )


def _read_inputs(samples: Samples, classifier: Classifier, modality: Modality) -> _Inputs:
    """Read what the classifier takes of each sample, and pass over the unreadable ones."""
    spec = classifier.spec
    if not spec.preprocessing:
        return _Inputs(list(samples.embeddings[:, spec.columns]), np.arange(len(samples)))
    pixels_by_row = {}
    for row, source in enumerate(samples.sources):
        with suppress(UnreadableError):
            if picture := modality.picture(source):
                pixels_by_row[row] = spec.preprocessing.pixels(picture)
    return _Inputs(list(pixels_by_row.values()), np.array(list(pixels_by_row), np.int64))


def _classify(
    classifier: Classifier, inputs: list[Array], preprocessing: Preprocessing | None
) -> Array:
    """Find the output that the classifier chooses for each input. Pictures go one at a time."""
    if not preprocessing:
        return classifier.answers(inputs)
    answers = [classifier.answers([preprocessing.normalized(pixels)]) for pixels in inputs]
    return np.concatenate(answers)


def _alternatives(stated: Preprocessing, pixels: list[Array]) -> Iterator[_Alternative]:
    """List the other common scalings of the pixels, and the other order of the colours."""
    for scaling in _COMMON_SCALINGS:
        other = stated.model_copy(update=scaling)
        # A scaling needs one mean for all the colours, or one for each.
        if other != stated and len(other.mean) in (1, stated.shape[2]):
            means = ",".join(map(str, other.mean))
            deviations = ",".join(map(str, other.std))
            yield _Alternative(f"scale={other.scale} mean={means} std={deviations}", other, pixels)
    if stated.colours != "grey":
        colours = "bgr" if stated.colours == "rgb" else "rgb"
        swapped = [picture[..., ::-1] for picture in pixels]
        yield _Alternative(f"colours={colours}", stated, swapped)


def _best_order(answers: Array, truth: Ints, class_count: int) -> Ints:
    """Find the class for each output under which the most answers are right."""
    from scipy.optimize import linear_sum_assignment

    confusion = np.eye(class_count) / 2  # an output that is never chosen keeps its class
    np.add.at(confusion, (answers, truth), 1)
    order: Ints = linear_sum_assignment(confusion, maximize=True)[1]
    return order


def _is_better(other: Mask, stated: Mask) -> bool:
    """Tell by a sign test whether another way to run the classifier is right more often.

    Each mask marks the samples that one way names rightly. Only those on which they differ count.
    """
    from scipy.stats import binom

    wins = int((other & ~stated).sum())
    losses = int((stated & ~other).sum())
    return bool(binom.sf(wins - 1, wins + losses, 0.5) < _LEVEL)
