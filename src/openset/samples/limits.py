"""The limits on an image's size, which are checked from its header before it is decoded."""

from dataclasses import dataclass

from openset.base.errors import UnreadableError

MAX_PIXELS = 120_000_000
TOO_MANY_PIXELS = (
    f"too many pixels (the limit is {MAX_PIXELS // 10**6} megapixels); shrink the image first"
)


@dataclass
class _DecodingLimit:
    """A number that is changed in place, so that every module which imported it sees the change."""

    megapixels: int


# The most pixels that are decoded of one image. It holds for the whole process, and a server may
# lower it.
DECODING_LIMIT = _DecodingLimit(MAX_PIXELS // 10**6)


def check_size(width: int, height: int, shrinking: float = 1) -> None:
    """Refuse an image that is empty, or too large to decode safely.

    Parameters
    ----------
    width : int
        The image's stored width, in pixels.
    height : int
        Its stored height, in pixels.
    shrinking : float, default=1
        The number of stored pixels for each decoded one. It is above 1 for a JPEG that is decoded
        at a reduced size.

    Raises
    ------
    UnreadableError
        If the image has no pixels or more than ``MAX_PIXELS``, or if more would be decoded than
        ``DECODING_LIMIT`` allows.
    """
    if width * height > MAX_PIXELS:
        raise UnreadableError(TOO_MANY_PIXELS)
    if width * height / shrinking > DECODING_LIMIT.megapixels * 10**6:
        raise UnreadableError(
            f"too many pixels (this server takes {DECODING_LIMIT.megapixels} megapixels); "
            "shrink the image first, or raise --max-megapixels"
        )
    if width * height == 0:
        raise UnreadableError("the image has no pixels; save it again")
