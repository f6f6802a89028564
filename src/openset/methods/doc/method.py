"""The methods ``doc`` and ``binary``: their settings, their presets and their frozen trunk.

Perera and Patel, "Learning Deep Features for One-Class Classification". A backbone's tail is
trained to minimise

    descriptiveness(reference batch) + lambda * compactness(known batch)

The baseline ``binary`` is trained to tell the known classes from the reference set instead.
"""

from dataclasses import replace
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from openset.base.errors import OpensetError
from openset.base.settings import CommaSeparated
from openset.encoders.backbones import trunk_of
from openset.encoders.encoder import Encoder
from openset.encoders.specs import BackboneSpec, Layer
from openset.methods.frozen import PAPER_PRESET
from openset.methods.method import Method, MethodSettings, Preset, fitted, pretrained_presets
from openset.modalities.modality import Modality
from openset.modalities.registry import FileSelector
from openset.modalities.views import AUGMENTATIONS
from openset.model.config import Config
from openset.samples.folders import find_classes
from openset.samples.table import Samples

NO_REFERENCE = "none"
_PAPER_TAIL = {
    **PAPER_PRESET.settings,
    "depth": 4,
    "adapter": 0,
    "optimiser": "sgd",
    "rate": 5e-5,
    "weight_decay": 5e-4,
    "steps": 700,
    "exclude": "auto",
    "references": 700 * 32,
}
_PAPER_DOC = _PAPER_TAIL | {"lambda": 0.1, "compact": "logits", "anchor": 0}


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
    optimiser: Literal["adam", "sgd"] = "adam"
    learning_rate: PositiveFloat = Field(1e-3, alias="rate")
    weight_decay: NonNegativeFloat = 0

    @property
    def reference_folder(self) -> str | None:
        return None if self.reference == NO_REFERENCE else self.reference


class DocSettings(TailSettings):
    weight: NonNegativeFloat = Field(1, alias="lambda")
    compact: Literal["features", "logits"] = "features"
    anchor: NonNegativeFloat = 10
    low_memory: bool = False


class Binary(Method):
    settings: ClassVar[type[TailSettings]] = TailSettings
    presets = pretrained_presets(
        Preset("knn", "knn"), paper=replace(PAPER_PRESET, settings=_PAPER_TAIL)
    )
    trainer = "openset.methods.doc.training:train_binary"

    def takes(self, modality: type[Modality]) -> bool:
        return modality.pixels

    def make_encoder(self, samples: Samples, modality: type[Modality], config: Config) -> Encoder:
        settings = self.settings.of(config.resolved)
        if settings.depth == 1 and not settings.adapter and settings.layer != "fc8":
            raise OpensetError(
                "with depth=1 and adapter=0 only the head is trained, which leaves the features as "
                "they are; raise one of them, or use --set layer=fc8"
            )
        if settings.layer == "fc6" and settings.depth < 3:
            raise OpensetError("fc6 is the third layer from the end; use --set depth=3 or more")
        if settings.reference_folder is not None:  # so that it is refused before the long work
            find_classes(settings.reference_folder, FileSelector(modality), pooled=True)
        whole = self.backbone(config)
        if settings.layer == "fc6" and not has_fc6(whole.spec):
            raise OpensetError(f"{whole.spec.name} has no fc6; use --set layer=fc7, AlexNet or VGG")
        trunk = trunk_of(whole, settings.depth - 1)
        return Encoder(fitted(modality, samples, config, trunk.spec.size), trunk)


class Doc(Binary):
    settings = DocSettings
    trainer = "openset.methods.doc.training:train_doc"
    presets = pretrained_presets(
        Preset("mahalanobis", "blend"), paper=replace(PAPER_PRESET, settings=_PAPER_DOC)
    )


def has_fc6(spec: BackboneSpec) -> bool:
    return spec.architecture.startswith(("vgg", "alexnet"))
