"""The extra settings of a fit that guards a user's classifier, as ``fit --classifier`` does."""

from typing import Annotated

from pydantic import Field

from openset.base.settings import CommaSeparated, Settings


class GuardSettings(Settings):
    """What a user may say about the classifier that is guarded.

    Attributes
    ----------
    outputs : tuple of str or int
        The class that each of the classifier's outputs stands for. If it is empty, they are the
        classes in sorted order.
    held_out : bool
        Whether the samples are new to the classifier. Only then may its logits add to the novelty
        score, since a classifier is surer of its training samples than of new ones.
    least_accuracy : float or None
        The accuracy that the classifier must reach on the samples. It takes the place of the usual
        checks that the preprocessing and the order of the classes were stated rightly.
    """

    outputs: Annotated[tuple[str | int, ...], CommaSeparated] = ()
    held_out: bool = False
    least_accuracy: float | None = Field(None, ge=0, le=1)
