"""A PNG's gamma tag, which says that its levels are light raised to that power."""

from PIL import Image

_DISPLAY = 2.2
_USUAL = 0.02  # writers round 1/2.2 to anything from 0.45 to 0.46, and mean sRGB by it
_SANE = 0.01, 100


def display_exponent(image: Image.Image) -> float:
    """Give the power that brings levels to a display's. A profile or an sRGB tag comes first."""
    gamma = image.info.get("gamma", 0)
    if image.info.get("icc_profile") or "srgb" in image.info or not _SANE[0] < gamma < _SANE[1]:
        return 1
    return 1 if abs(gamma * _DISPLAY - 1) < _USUAL else float(1 / (gamma * _DISPLAY))


def corrected(image: Image.Image, exponent: float) -> Image.Image:
    """Raise the colours of an 8-bit image to a power, and leave its alpha as it is."""
    if exponent == 1:
        return image
    curve = [round(255 * (level / 255) ** exponent) for level in range(256)]
    image = image.point([v for b in image.getbands() for v in (range(256) if b == "A" else curve)])
    image.info.pop("gamma", None)
    return image
