"""The descriptions of each kind of network, from which PyTorch can rebuild it around its weights.

An encoder is a frozen trunk, a trained tail, or one after the other. The fields of these classes
are part of the model file's format.
"""

from typing import Annotated, ClassVar, Literal, NamedTuple

from pydantic import Field, NonNegativeInt, PositiveInt

from openset.base.errors import OpensetError
from openset.base.settings import Record

# A model file may ask timm for no more classes, and for no larger pictures, than this.
_LARGEST_ARGUMENT = 2**17

# A patch's features are folded to this width if they are wider.
MOST_PATCH_WIDTH = 384
# The ``architecture`` of a caller's own module, which is kept as an ONNX graph alone.
OWN = "own"

Layer = Literal["fc6", "fc7", "fc8"]
Precision = Literal["float32", "int8"]
SmallOutput = Literal["content", "hidden", "residual"]


class Sizes(NamedTuple):
    """The picture sizes that a preset asks for, of which a backbone takes the one that suits it.

    Attributes
    ----------
    dinov2 : int
        The side in pixels for a DINOv2 backbone, which needs a multiple of 14.
    other : int or None
        The side for any other backbone. None means the size that it was trained at.
    """

    dinov2: int
    other: int | None = None


class Spec(Record):
    """The base class of networks' descriptions. Its own values are those of a tail.

    Attributes
    ----------
    member : str
        The stem of the names of the network's graph and weights in a model file.
    input : str
        The name of the graph's input. A tail takes rows of shape (n_samples, n_inputs), which hold
        the trunk's output, or the preprocessed samples if there is no trunk.
    more_domains : tuple of str
        The domains of operators that the graph may use, beyond standard ONNX.
    """

    member: ClassVar[str] = "tail"
    input: ClassVar[str] = "rows"
    more_domains: ClassVar[tuple[str, ...]] = ()


class BackboneSpec(Spec):
    """The description of a pretrained network, and of the features that it is made to give.

    The network takes bytes of shape (1, size, size, 3). By default it gives its pooled features,
    which are what its classifier head would take.

    Attributes
    ----------
    name : str
        What messages call the backbone: the name that the user gave, or its file's name.
    architecture : str
        The name of a timm architecture, or ``OWN`` for a caller's module.
    arguments : dict of str to int
        The keyword arguments with which timm builds the architecture.
    mean : tuple of three floats
        What is subtracted from the red, green and blue levels, on a scale from 0 to 1.
    std : tuple of three floats
        What the levels are then divided by, on the same scale.
    size : int
        The side of the square pictures that it takes, in pixels.
    cut : int
        The number of last layers that are cut off, for a tail to train. If it is not 0, the network
        gives the flattened activations that those layers would take.
    layers : tuple of int
        The layers, counted from 1, that patches' features are taken from. If there are any, the
        network gives a grid of shape (n_rows, n_columns, width) for each picture.
    whole : bool
        Whether that grid has a further row on top, in which each cell holds the pooled features.
    summaries : bool
        Whether the summaries of the patches follow the class token in the output.
    tuned : int
        The number of last blocks that have a trained copy, whose features follow the summaries.
    mix : float
        The weight that a scorer gives to the tuned features, from 0 to 1.
    precision : {"float32", "int8"}
        The type that the linear layers of a transformer's middle blocks compute in.
    licence : str or None
        The licence of the weights, where it is known.
    partner : BackboneSpec or None
        A second backbone. The features of both are given side by side, each at unit length.
    """

    member: ClassVar[str] = "encoder"
    input: ClassVar[str] = "image"

    name: str
    architecture: str
    arguments: dict[
        Literal["num_classes", "img_size"], Annotated[int, Field(ge=0, le=_LARGEST_ARGUMENT)]
    ]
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
    licence: str | None = None
    partner: "BackboneSpec | None" = None


def middle_layers(depth: int, requested: tuple[int, ...]) -> tuple[int, ...]:
    """Choose the layers that the features of patches are taken from.

    Parameters
    ----------
    depth : int
        The number of blocks or stages in the backbone.
    requested : tuple of int
        The layers that the user has asked for, counted from 1. If it is empty, the blocks at two,
        three, four and five sixths of the depth are chosen.

    Returns
    -------
    tuple of int
        The distinct layers in rising order, counted from 1.

    Raises
    ------
    OpensetError
        If a requested layer lies beyond the last one.

    Examples
    --------
    >>> middle_layers(12, ())
    (4, 6, 8, 10)
    >>> middle_layers(12, (9, 3))
    (3, 9)
    """
    if requested and max(requested) > depth:
        raise OpensetError(f"this backbone has only {depth} layers; lower --set layers")
    layers = requested or [max(1, depth * sixths // 6) for sixths in (2, 3, 4, 5)]
    return tuple(sorted(set(layers)))


class AdaptedSpec(Spec):
    """The description of DOC's tail: a backbone's last layers, an adapter, and perhaps a head.

    Attributes
    ----------
    kind : "adapted"
        The tag that tells this kind of tail from the others in a model file.
    trunk : BackboneSpec
        The backbone whose last ``trunk.cut`` layers start the tail.
    shape : tuple of int
        The shape of the trunk's output for one sample, before it was flattened.
    width : int
        The length of the backbone's pooled features.
    adapter : int
        The rank of the adapter, or 0 if there is none.
    layer : {"fc6", "fc7", "fc8"}
        Where the embedding is taken, by AlexNet's names: before the last layer, after the adapter,
        or after the classifier head.
    classes : int
        The number of outputs of the head.
    """

    kind: Literal["adapted"] = "adapted"
    trunk: BackboneSpec
    shape: tuple[PositiveInt, ...]
    width: PositiveInt
    adapter: NonNegativeInt
    layer: Layer = "fc7"
    classes: PositiveInt = 1


class SmallSpec(Spec):
    """The description of a small network that is trained from scratch, as in Feature Decoupling.

    It takes a square of cells, which are pixels or the entries of a graph's matrix, or else a
    backbone's features.

    Attributes
    ----------
    kind : "small"
        The tag that tells this kind of tail from the others in a model file.
    side : int
        The number of cells along the square, or 0 if the network takes a backbone's features.
    colours : int
        The channels of a cell, after any conversion to grey. If ``side`` is 0, it is the number of
        features instead.
    dense : tuple of int
        The widths of the hidden dense layers.
    content : int
        The number of outputs that stand for what a sample shows.
    transformation : int
        The number of further outputs, which stand for how the sample was transformed.
    counts : bool
        Whether the cells are a graph's matrix, and not pixels.
    output : {"content", "hidden", "residual"}
        What serves as the embedding: the content outputs, the first dense layer's output, or the
        difference between the decoder's reconstruction and the input.
    """

    kind: Literal["small"] = "small"
    side: NonNegativeInt
    colours: PositiveInt
    dense: tuple[PositiveInt, ...] = Field(min_length=1)
    content: PositiveInt
    transformation: NonNegativeInt
    counts: bool = False
    output: SmallOutput = "content"


class TracedSpec(Spec):
    """The description of any other tail. It is kept as an ONNX graph alone, and runs on the CPU.

    Attributes
    ----------
    kind : "traced"
        The tag that tells this kind of tail from the others in a model file.
    """

    kind: Literal["traced"] = "traced"


TailSpec = Annotated[AdaptedSpec | SmallSpec | TracedSpec, Field(discriminator="kind")]
