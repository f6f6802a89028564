"""Refusing a classifier whose accuracy suggests a wrong order of classes or wrong preprocessing.

A low accuracy alone says little, since some classifiers are weak. So the stated use is compared
with other common ones, and refused if one is clearly better. That one is named, and never adopted.
"""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from openset.base.arrays import Array, Ints, Mask
from openset.base.errors import OpensetError, UnreadableError, listed
from openset.encoders.classifier.classifier import Classifier
from openset.encoders.classifier.preprocessing import Preprocessing
from openset.modalities.modality import Modality
from openset.model.summary import percent
from openset.samples.table import Samples

_LEVEL = 0.001  # of the sign test that another use is better
_LEAST_SKILL = 1 / 3  # of the way from guessing to being always right
_ACCURATE = 0.95  # from which no other preprocessing is tried
# The usual ways to scale pixels: as for ImageNet, from -1 to 1, from 0 to 1, and not at all.
_COMMON = (
    {"scale": 255, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    {"scale": 255, "mean": (0.5,), "std": (0.5,)},
    {"scale": 255, "mean": (0,), "std": (1,)},
    {"scale": 1, "mean": (0,), "std": (1,)},
)
_OVERRULE = "to skip this check, add --set least_accuracy=0"


def check_accuracy(
    classifier: Classifier, trials: Samples, modality: Modality, least: float | None
) -> None:
    """Try the classifier on labelled samples. The user's ``least`` accuracy replaces each check."""
    spec = classifier.spec
    inputs, read = _inputs_of(trials, classifier, modality)
    if not inputs:
        return  # the fit goes on to say that nothing can be read
    truth = np.array([spec.classes.index(name) for name in trials[read].label_names])
    answers = _answers(classifier, inputs, spec.preprocessing)
    right = answers == truth
    found = f"{spec.name} names only {percent(right.mean())} of {len(truth)} samples rightly"
    if least is not None:
        if right.mean() < least:
            raise OpensetError(f"{found}, which is under least_accuracy; check how it is used")
        return

    by_chance = 1 / len(spec.classes)
    least = by_chance + _LEAST_SKILL * (1 - by_chance)
    order = _best_order(answers, truth, len(spec.classes))
    reordered = order[answers] == truth
    if reordered.mean() >= least and _is_better(reordered, right):
        names = listed((spec.classes[place] for place in order), 100).replace(", ", ",")
        raise OpensetError(
            f"{found}, and {percent(reordered.mean())} if its outputs stand for {names}; state "
            f"their order with --set outputs=A,B,...; {_OVERRULE}"
        )
    if spec.preprocessing and right.mean() < _ACCURATE:
        tried = [
            (_answers(classifier, pixels, other) == truth, words)
            for words, other, pixels in _other_uses(spec.preprocessing, inputs)
        ]
        best, words = max(tried, key=lambda each: each[0].sum())
        if _is_better(best, right):
            raise OpensetError(
                f"{found}, and {percent(best.mean())} with {words}; check its preprocessing; "
                f"{_OVERRULE}"
            )
    if right.mean() < least:
        raise OpensetError(
            f"{found}, where guessing gives {percent(by_chance)}; check its preprocessing and the "
            f"order of its classes; {_OVERRULE}"
        )


def _inputs_of(
    trials: Samples, classifier: Classifier, modality: Modality
) -> tuple[list[Array], Ints]:
    """Give the cells or the resized pixels of each sample that can be read, and their rows."""
    spec = classifier.spec
    if not spec.preprocessing:
        return list(trials.embeddings[:, spec.columns]), np.arange(len(trials))
    pixels = {}
    for row, source in enumerate(trials.sources):
        with suppress(UnreadableError):
            if picture := modality.picture(source):
                pixels[row] = spec.preprocessing.pixels(picture)
    return list(pixels.values()), np.array(list(pixels), np.int64)


def _answers(classifier: Classifier, inputs: list[Array], steps: Preprocessing | None) -> Array:
    if not steps:
        return classifier.answers(inputs)
    return np.concatenate([classifier.answers([steps.normalized(each)]) for each in inputs])


def _other_uses(
    stated: Preprocessing, pixels: list[Array]
) -> Iterator[tuple[str, Preprocessing, list[Array]]]:
    """Give other common ways to prepare the same pictures, each with the words for it."""
    for values in _COMMON:
        other = stated.model_copy(update=values)
        if other != stated and len(other.mean) in (1, stated.shape[2]):
            means, deviations = (",".join(map(str, each)) for each in (other.mean, other.std))
            yield f"scale={other.scale} mean={means} std={deviations}", other, pixels
    if stated.colours != "grey":
        colours = "bgr" if stated.colours == "rgb" else "rgb"
        yield f"colours={colours}", stated, [each[..., ::-1] for each in pixels]


def _best_order(answers: Array, truth: Ints, classes: int) -> Ints:
    """Find the class for each output under which the most answers are right."""
    from scipy.optimize import linear_sum_assignment

    confusion = np.eye(classes) / 2  # an output that is never chosen keeps its class
    np.add.at(confusion, (answers, truth), 1)
    order: Ints = linear_sum_assignment(confusion, maximize=True)[1]
    return order


def _is_better(other: Mask, stated: Mask) -> bool:
    """Apply the sign test to the samples that only one of two uses names rightly."""
    from scipy.stats import binom

    wins = int((other & ~stated).sum())
    losses = int((stated & ~other).sum())
    return bool(binom.sf(wins - 1, wins + losses, 0.5) < _LEVEL)
