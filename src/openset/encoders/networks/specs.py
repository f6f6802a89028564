"""What PyTorch needs, beside the weights, to build each kind of network again.

An encoder is a frozen trunk, a trained tail, or one after the other. These fields are part of the
model file's format.
"""

from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveInt

from openset.base.errors import OpensetError
from openset.base.settings import Record

_MOST_WIDE = 2**17

MOST_PATCH_WIDTH = 384  # wider features of a patch are folded to this
OWN = "own"  # the architecture of a caller's module, which is kept as an ONNX graph alone

Layer = Literal["fc6", "fc7", "fc8"]
Precision = Literal["float32", "int8"]
SmallOutput = Literal["content", "hidden", "residual"]


class Sizes(NamedTuple):
    """A preset's image sizes, of which a backbone takes the one for its architecture."""

    dinov2: int
    other: int | None = None


class Spec(Record):
    member: ClassVar[str] = "tail"  # names its graph and weights in a model file
    input: ClassVar[str] = "rows"  # batch x width: what the trunk gives, or else the pixels
    more_domains: ClassVar[tuple[str, ...]] = ()  # of operators that its graph may hold


class BackboneSpec(Spec):
    """This is a pretrained network up to its pooled features, or up to its last ``cut`` layers.

    With ``layers`` it gives those layers' features of each patch: rows x columns x width. With
    ``whole`` too, a further row on top repeats the pooled features. With a ``partner`` it gives
    both networks' features side by side, each at unit length. With ``summaries``, those of its
    patches follow the class token. The features of a trained copy of its last ``tuned`` blocks
    follow in turn, and a scorer gives them the share ``mix``.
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
    whole: bool = False
    summaries: bool = False
    tuned: NonNegativeInt = 0
    mix: float = Field(default=0.0, ge=0, le=1)
    precision: Precision = "float32"
    licence: str | None = None  # of the weights, where it is known
    partner: "BackboneSpec | None" = None


def middle_layers(depth: int, asked: tuple[int, ...]) -> tuple[int, ...]:
    """Check the layers that were asked for, or else choose four of a transformer's blocks."""
    if asked and max(asked) > depth:
        raise OpensetError(f"this backbone has only {depth} layers; lower --set layers")
    return tuple(sorted(set(asked or (max(1, depth * sixths // 6) for sixths in (2, 3, 4, 5)))))


class AdaptedSpec(Spec):
    """These are the layers that were cut from ``trunk``, then an adapter, then for fc8 the head."""

    kind: Literal["adapted"] = "adapted"
    trunk: BackboneSpec
    shape: tuple[PositiveInt, ...]  # of one row, before it was flattened
    width: PositiveInt  # of the pooled features
    adapter: NonNegativeInt  # its rank
    layer: Layer = "fc7"
    classes: PositiveInt = 1  # of the head


class SmallSpec(Spec):
    """This network is trained from nothing, on a square of cells or on a backbone's features."""

    kind: Literal["small"] = "small"
    side: NonNegativeInt  # 0 for a backbone's features
    colours: PositiveInt  # of a cell once it is inside; or the width of those features
    dense: tuple[PositiveInt, ...] = Field(min_length=1)
    content: PositiveInt
    transformation: NonNegativeInt
    counts: bool = False  # whether the cells are a graph's matrix, and not pixels
    output: SmallOutput = "content"


class TracedSpec(Spec):
    """Any other trained tail. It is kept as an ONNX graph alone, and always runs on the CPU."""

    kind: Literal["traced"] = "traced"


TailSpec = Annotated[AdaptedSpec | SmallSpec | TracedSpec, Field(discriminator="kind")]
