"""The ways to bring a picture of any shape into the square that a network takes."""

from typing import Literal

# The whole picture is stretched to the square or padded to it, or its central square is cut out.
Resize = Literal["stretch", "pad", "crop"]

# The colour of the padding is ImageNet's mean, which networks normalise to about zero.
PADDING = (124, 116, 104)
