"""The settings of ``fit --tune``."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from openset.base.settings import CommaSeparated, Settings

Loss = Literal["cross-entropy", "triplet", "pretext", "compactness", "descriptiveness"]

_LOSSES_FOR_SEVERAL: tuple[Loss, ...] = ("cross-entropy",)
_LOSSES_FOR_ONE: tuple[Loss, ...] = ("pretext", "compactness", "descriptiveness")


class TuneSettings(Settings):
    """How the backbone's last blocks are trained, and how much they count afterwards.

    Attributes
    ----------
    steps : int
        The number of steps of the final training.
    depth : int or None
        The number of blocks that are trained. None means half of them, up to six.
    learning_rate : float
        AdamW's highest step size. ``--set`` calls it ``rate``.
    losses : tuple of str
        The losses to train with. If it is empty, ``losses_for`` chooses.
    mix : float or None
        The tuned features' share of the novelty score. With None, a trial chooses it.
    """

    steps: PositiveInt = 120
    depth: PositiveInt | None = None
    learning_rate: PositiveFloat = Field(1e-4, alias="rate")
    losses: Annotated[tuple[Loss, ...], CommaSeparated] = ()
    mix: float | None = Field(None, gt=0, le=1)

    def losses_for(self, classes: int) -> tuple[Loss, ...]:
        """Choose the losses to train with.

        Parameters
        ----------
        classes : int
            The number of known classes.

        Returns
        -------
        tuple of str
            The user's choice if there is one. Otherwise it is cross-entropy for several classes,
            and the pretext task with DOC's two losses for one class.
        """
        return self.losses or (_LOSSES_FOR_ONE if classes == 1 else _LOSSES_FOR_SEVERAL)
