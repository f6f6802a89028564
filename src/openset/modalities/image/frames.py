"""Files that hold several frames: animations, and photographs that bring other pictures along."""

from PIL import Image, ImageSequence

from openset.base.errors import UnreadableError

_ANIMATED = ("GIF", "PNG", "WEBP", "AVIF")
# These formats mark one frame as the photograph. The rest are previews, depth maps or other views.
_WITH_PRIMARY = ("MPO", "HEIF")


def check_still(image: Image.Image) -> None:
    """Refuse an animation, since no single frame of it stands for the others.

    Parameters
    ----------
    image : PIL.Image.Image
        An image that Pillow has opened from a file.

    Raises
    ------
    UnreadableError
        If it is an animated GIF, PNG, WebP or AVIF.
    """
    if image.format in _ANIMATED and getattr(image, "is_animated", False):
        raise UnreadableError("an animation, not one picture; save each frame as a file of its own")


def has_other_views(image: Image.Image) -> bool:
    """Tell whether a photograph has another frame of its own size, as a stereo pair has.

    Parameters
    ----------
    image : PIL.Image.Image
        An image that Pillow has opened from a file. It may be left at another frame.

    Returns
    -------
    bool
        True only for an MPO or HEIF file with such a frame.
    """
    if image.format not in _WITH_PRIMARY:
        return False
    size = image.size
    return sum(frame.size == size for frame in ImageSequence.Iterator(image)) > 1
