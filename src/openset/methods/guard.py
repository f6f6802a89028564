"""The settings that a fit has when it guards a user's classifier."""

from typing import Annotated

from pydantic import Field

from openset.base.settings import CommaSeparated, Settings


class GuardSettings(Settings):
    # The class behind each of the classifier's outputs. By default the names are in sorted order.
    outputs: Annotated[tuple[str | int, ...], CommaSeparated] = ()
    held_out: bool = False  # whether the samples are new to the classifier
    least_accuracy: float | None = Field(None, ge=0, le=1)  # it takes the place of the usual checks
