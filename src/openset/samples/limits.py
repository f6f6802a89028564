"""The size past which an image is refused, from its header and before any decoding."""

from dataclasses import dataclass

from openset.base.errors import UnreadableError

MAX_PIXELS = 120_000_000
TOO_MANY_PIXELS = (
    f"too many pixels (the limit is {MAX_PIXELS // 10**6} megapixels); shrink the image first"
)


@dataclass
class _Limit:
    megapixels: int


DECODED = _Limit(MAX_PIXELS // 10**6)  # for the whole process, so that a server can lower it


def check_size(width: int, height: int, shrinking: float = 1) -> None:
    """Refuse an image of this size, of whose pixels only one in ``shrinking`` is decoded."""
    if width * height > MAX_PIXELS:
        raise UnreadableError(TOO_MANY_PIXELS)
    if width * height / shrinking > DECODED.megapixels * 10**6:
        raise UnreadableError(
            f"too many pixels (this server takes {DECODED.megapixels} megapixels); shrink the "
            "image first, or raise --max-megapixels"
        )
    if width * height == 0:
        raise UnreadableError("the image has no pixels; save it again")
