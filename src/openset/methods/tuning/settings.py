"""The settings of ``fit --tune``."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from openset.base.settings import CommaSeparated, Settings

Loss = Literal["cross-entropy", "triplet", "pretext", "compactness", "descriptiveness"]

_LOSSES_FOR_SEVERAL: tuple[Loss, ...] = ("cross-entropy",)
_LOSSES_FOR_ONE: tuple[Loss, ...] = ("pretext", "compactness", "descriptiveness")


class TuneSettings(Settings):
    steps: PositiveInt = 120
    depth: PositiveInt | None = None  # how many blocks are trained; by default half, up to six
    learning_rate: PositiveFloat = Field(1e-4, alias="rate")
    losses: Annotated[tuple[Loss, ...], CommaSeparated] = ()  # if empty, ``losses_for`` chooses
    mix: float | None = Field(None, gt=0, le=1)  # the tuned features' share, or a trial chooses

    def losses_for(self, classes: int) -> tuple[Loss, ...]:
        return self.losses or (_LOSSES_FOR_ONE if classes == 1 else _LOSSES_FOR_SEVERAL)
