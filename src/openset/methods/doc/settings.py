"""The settings of the methods ``doc`` and ``binary``."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from openset.base.settings import CommaSeparated
from openset.encoders.networks.specs import Layer, Precision
from openset.methods.method import MethodSettings
from openset.modalities.views import AUGMENTATIONS

NO_REFERENCE = "none"


class TailSettings(MethodSettings):
    reference: str | None = None
    exclude: Annotated[tuple[str, ...], CommaSeparated] = ()
    references: int = Field(2000, ge=2)  # the most images taken from the reference set
    depth: PositiveInt = 1  # trained layers, the head among them
    adapter: int = Field(256, ge=0, le=8192)  # its rank
    layer: Layer = "fc7"
    views: int = Field(1, ge=1, le=len(AUGMENTATIONS))
    steps: PositiveInt | None = None  # by default until the loss settles
    batch: int | None = Field(None, ge=2)  # a branch; by default 32, and 16 for VGG
    optimiser: Literal["auto", "adam", "sgd"] = "auto"  # Adam, unless DOC can be solved
    learning_rate: PositiveFloat = Field(1e-3, alias="rate")
    weight_decay: NonNegativeFloat = 0
    precision: Literal["auto", Precision] = "float32"  # of the trunk

    @property
    def reference_folder(self) -> str | None:
        return None if self.reference == NO_REFERENCE else self.reference


class DocSettings(TailSettings):
    weight: NonNegativeFloat = Field(1, alias="lambda")
    compact: Literal["features", "logits"] = "features"
    anchor: NonNegativeFloat | None = None  # by default 2 where it is solved, and 10 in steps
    low_memory: bool = False
