"""What PyTorch needs, beside the weights, to build each kind of network again.

An encoder is a frozen trunk, a trained tail, or one after the other. These fields are part of the
model file's format.
"""

from typing import Annotated, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

_MOST_WIDE = 2**17

Layer = Literal["fc6", "fc7", "fc8"]
Precision = Literal["float32", "int8"]
SmallOutput = Literal["content", "hidden", "residual"]


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    member: ClassVar[str] = "tail"  # names its graph and weights in a model file
    input: ClassVar[str] = "rows"  # batch x width: what the trunk gives, or else the pixels


class BackboneSpec(Spec):
    """A pretrained network up to its pooled features, or up to its last ``cut`` layers.

    With ``layers`` it gives those layers' features of each patch: rows x columns x width.
    """

    member: ClassVar[str] = "encoder"
    input: ClassVar[str] = "image"  # uint8, 1 x size x size x 3

    name: str
    architecture: str  # a timm architecture
    arguments: dict[Literal["num_classes", "img_size"], Annotated[int, Field(ge=0, le=_MOST_WIDE)]]
    mean: tuple[float, ...] = Field(min_length=3, max_length=3)
    std: tuple[float, ...] = Field(min_length=3, max_length=3)
    size: PositiveInt
    cut: NonNegativeInt = 0
    layers: tuple[PositiveInt, ...] = ()
    precision: Precision = "float32"


class AdaptedSpec(Spec):
    """The layers that were cut from ``trunk``, then an adapter, then for fc8 the head."""

    kind: Literal["adapted"] = "adapted"
    trunk: BackboneSpec
    shape: tuple[PositiveInt, ...]  # of one row, before it was flattened
    width: PositiveInt  # of the pooled features
    adapter: NonNegativeInt  # its rank
    layer: Layer = "fc7"
    classes: PositiveInt = 1  # of the head


class SmallSpec(Spec):
    """A network trained from nothing: on a square of cells, or else on a backbone's features."""

    kind: Literal["small"] = "small"
    side: NonNegativeInt  # 0 for a backbone's features
    colours: PositiveInt  # of a cell once it is inside; or the width of those features
    dense: tuple[PositiveInt, ...] = Field(min_length=1)
    content: PositiveInt
    transformation: NonNegativeInt
    counts: bool = False  # whether the cells are a graph's matrix, and not pixels
    output: SmallOutput = "content"


TailSpec = Annotated[AdaptedSpec | SmallSpec, Field(discriminator="kind")]
