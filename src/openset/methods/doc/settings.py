"""The settings of the methods ``doc`` and ``binary``."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from openset.base.settings import CommaSeparated
from openset.encoders.networks.specs import Layer, Precision
from openset.methods.method import MethodSettings
from openset.modalities.views import AUGMENTATIONS

# The value of ``reference`` that asks for generated images, as leaving it out does.
NO_REFERENCE = "none"


class TailSettings(MethodSettings):
    """The settings of training a backbone's last layers against a reference set.

    Attributes
    ----------
    reference : str or None
        The folder of reference images. With None or "none", generated images are used.
    exclude : tuple of str
        The reference classes to leave out. "auto" stands for all that overlap the known classes.
    references : int
        The most images that are taken from the reference set.
    depth : int
        The number of trained layers, counted from the end and including the head.
    adapter : int
        The rank of a linear layer that is added to the features. With 0 there is none.
    layer : {"fc6", "fc7", "fc8"}
        The layer whose output is the embedding, by the paper's names. "fc7" is the head's input,
        "fc8" is its output, and "fc6" is the layer before "fc7" in AlexNet and VGG.
    views : int
        How many views of each known image are trained on: itself, mirrored, zoomed, and both.
    steps : int or None
        The number of training steps. With None, training stops when the loss settles.
    batch : int or None
        The images in each of a step's two batches. None means 32, or 16 for VGG.
    optimiser : {"auto", "adam", "sgd"}
        "auto" means Adam, unless DOC's minimum can be solved for exactly.
    learning_rate : float
        The optimiser's step size. ``--set`` calls it ``rate``.
    weight_decay : float
        How strongly the optimiser pulls the weights towards zero.
    precision : {"auto", "float32", "int8"}
        The type of number that the frozen trunk computes in.
    """

    reference: str | None = None
    exclude: Annotated[tuple[str, ...], CommaSeparated] = ()
    references: int = Field(2000, ge=2)
    depth: PositiveInt = 1
    adapter: int = Field(256, ge=0, le=8192)
    layer: Layer = "fc7"
    views: int = Field(1, ge=1, le=len(AUGMENTATIONS))
    steps: PositiveInt | None = None
    batch: int | None = Field(None, ge=2)
    optimiser: Literal["auto", "adam", "sgd"] = "auto"
    learning_rate: PositiveFloat = Field(1e-3, alias="rate")
    weight_decay: NonNegativeFloat = 0
    precision: Literal["auto", Precision] = "float32"

    @property
    def reference_folder(self) -> str | None:
        """The folder of reference images, or None if generated images are to be used."""
        return None if self.reference == NO_REFERENCE else self.reference


class DocSettings(TailSettings):
    """The settings that DOC has and its binary baseline lacks.

    Attributes
    ----------
    weight : float
        The weight of the compactness loss. ``--set`` calls it ``lambda``, as the paper does.
    compact : {"features", "logits"}
        What compactness is measured on: the features at unit length, or the head's outputs.
    anchor : float or None
        The weight of a loss that keeps the reference features where they were. None means 2 where
        the minimum is solved for, and 10 in gradient steps.
    low_memory : bool
        Whether the two batches are back-propagated one after the other. The update is the same.
    """

    weight: NonNegativeFloat = Field(1, alias="lambda")
    compact: Literal["features", "logits"] = "features"
    anchor: NonNegativeFloat | None = None
    low_memory: bool = False
