"""Honouring a PNG's gamma tag, which says that its levels are the light raised to that power."""

from PIL import Image

_DISPLAY_GAMMA = 2.2
# Programs round 1/2.2 to anything from 0.45 to 0.46, and mean sRGB by it. So a tag that lies within
# this share of 1/2.2 calls for no correction.
_TOLERANCE = 0.02
# A tag outside this range is a mistake, and is ignored.
_LEAST_GAMMA = 0.01
_MOST_GAMMA = 100


def display_exponent(image: Image.Image) -> float:
    """Find the power to which an image's levels must be raised, to look as they do in a viewer.

    Parameters
    ----------
    image : PIL.Image.Image
        An image, whose ``info`` may hold a gamma tag.

    Returns
    -------
    float
        The exponent, for levels from 0 to 1. It is 1 if there is no unusual tag, or if the image
        has a colour profile or an sRGB tag, which take precedence.
    """
    gamma = image.info.get("gamma", 0)
    if image.info.get("icc_profile") or "srgb" in image.info:
        return 1
    if not _LEAST_GAMMA < gamma < _MOST_GAMMA or abs(gamma * _DISPLAY_GAMMA - 1) < _TOLERANCE:
        return 1
    return float(1 / (gamma * _DISPLAY_GAMMA))


def correct_gamma(image: Image.Image, exponent: float) -> Image.Image:
    """Raise the colours of an 8-bit image to a power, and leave its alpha as it is.

    Parameters
    ----------
    image : PIL.Image.Image
        An image in mode L, LA, RGB or RGBA.
    exponent : float
        The power, as ``display_exponent`` gives it.

    Returns
    -------
    PIL.Image.Image
        A copy without the gamma tag, or the same image if the exponent is 1.
    """
    if exponent == 1:
        return image
    curve = [round(255 * (level / 255) ** exponent) for level in range(256)]
    table: list[int] = []
    for band in image.getbands():
        table += range(256) if band == "A" else curve
    image = image.point(table)
    image.info.pop("gamma", None)
    return image
