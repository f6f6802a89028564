"""The size past which an image is refused, from its header and before any decoding."""

from openset.base.errors import UnreadableError

MAX_PIXELS = 120_000_000
TOO_MANY_PIXELS = (
    f"too many pixels (the limit is {MAX_PIXELS // 10**6} megapixels); shrink the image first"
)


def check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise UnreadableError(TOO_MANY_PIXELS)
    if width * height == 0:
        raise UnreadableError("the image has no pixels; save it again")
