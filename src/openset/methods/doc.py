"""The methods ``doc`` and ``binary``: their settings, and the trunk that they leave frozen."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from openset.base.errors import OpensetError
from openset.data.folders import find_classes
from openset.data.images import Source
from openset.data.views import AUGMENTATIONS
from openset.encoding.backbones import trunk_of
from openset.encoding.encoder import Encoder
from openset.encoding.specs import Layer
from openset.methods.frozen import backbone_of, preprocessing_for
from openset.methods.recipe import CommaSeparated, MethodSettings, Recipe, as_path

NO_REFERENCE = "none"


class TailSettings(MethodSettings):
    reference: Annotated[str | None, BeforeValidator(as_path)] = None
    exclude: Annotated[tuple[str, ...], CommaSeparated] = ()
    references: int = Field(2000, ge=2)  # the most images taken from the reference set
    depth: PositiveInt = 1  # trained layers, the head among them
    adapter: int = Field(256, ge=0, le=8192)  # its rank
    layer: Layer = "fc7"
    views: int = Field(1, ge=1, le=len(AUGMENTATIONS))
    steps: PositiveInt | None = None  # by default until the loss settles
    batch: int | None = Field(None, ge=2)  # a branch; by default 32, and 16 for VGG
    optimiser: Literal["adam", "sgd"] = "adam"
    rate: PositiveFloat = 1e-3
    weight_decay: NonNegativeFloat = 0

    @property
    def reference_folder(self) -> str | None:
        return None if self.reference == NO_REFERENCE else self.reference


class DocSettings(TailSettings):
    weight: NonNegativeFloat = Field(1, alias="lambda")
    compact: Literal["features", "logits"] = "features"
    anchor: NonNegativeFloat = 10
    low_memory: bool = False


def doc_trunk(sources: Sequence[Source], recipe: Recipe, settings: TailSettings) -> Encoder:
    if settings.depth == 1 and not settings.adapter and settings.layer != "fc8":
        raise OpensetError(
            "with depth=1 and adapter=0 only the head is trained, which leaves the features as "
            "they are; raise one of them, or use --set layer=fc8"
        )
    if settings.layer == "fc6" and settings.depth < 3:
        raise OpensetError("fc6 is the third layer from the end; use --set depth=3 or more")
    if settings.reference_folder is not None:
        find_classes(
            settings.reference_folder, pooled=True, kind="images"
        )  # refused before the long work
    whole = backbone_of(recipe, settings)
    if settings.layer == "fc6" and not whole.spec.architecture.startswith(("vgg", "alexnet")):
        raise OpensetError(f"{whole.spec.name} has no fc6; use --set layer=fc7, AlexNet or VGG")
    trunk = trunk_of(whole, settings.depth - 1)
    return Encoder(trunk, preprocessing_for(sources, trunk.spec.size, settings))
