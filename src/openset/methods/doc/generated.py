"""Generated pictures of random shapes, which stand in where a user has no reference set.

They follow the dead-leaves model: shapes of all sizes that cover one another. That gives them the
edges and the spectrum of photographs, although they show nothing.
"""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

_SIDE = 128  # pixels
_PALETTE_COLOURS = 6


@cache
def generated_image(number: int) -> Image.Image:
    """Draw one picture of overlapping shapes.

    Parameters
    ----------
    number : int
        Which picture to draw. It is the seed, so the same number gives the same picture.

    Returns
    -------
    PIL.Image.Image
        The picture, in RGB. It is cached and shared between callers, so it must not be changed.

    Examples
    --------
    >>> generated_image(0).size
    (128, 128)
    """
    rng = np.random.default_rng(number)
    return _with_blur_and_grain(_overlapping_shapes(rng), rng)


def _overlapping_shapes(rng: np.random.Generator) -> Image.Image:
    """Draw polygons from a small palette, the later ones smaller, on top of one another."""
    brightness = rng.uniform(0, 255, (_PALETTE_COLOURS, 1))
    palette = brightness + rng.normal(0, rng.uniform(5, 70), (_PALETTE_COLOURS, 3))
    image = Image.new("RGB", (_SIDE, _SIDE), tuple(palette[0].clip(0, 255).astype(int)))
    pen = ImageDraw.Draw(image)
    count = round(np.exp(rng.uniform(1, 5)))
    colours = palette[rng.integers(_PALETTE_COLOURS, size=count)] + rng.normal(0, 15, (count, 3))
    for place, colour in enumerate(colours.clip(0, 255).astype(int).tolist()):
        radii = rng.uniform(0.2, 1, 2) * _SIDE / 2 / (1 + place) ** 0.4
        centre = rng.uniform(0, _SIDE, 2)
        corners = int(rng.choice([3, 4, 8, 24]))
        angles = np.sort(rng.uniform(0, 2 * np.pi, corners))
        outline = centre + radii * np.column_stack([np.cos(angles), np.sin(angles)])
        pen.polygon(outline.ravel().tolist(), tuple(colour))
    return image


def _with_blur_and_grain(image: Image.Image, rng: np.random.Generator) -> Image.Image:
    """Blur a little, and add noise at four scales, from broad shading to fine grain."""
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.5))), float)
    for cells in (2, 8, 32, _SIDE):
        noise = Image.fromarray(rng.normal(0, rng.uniform(0, 14), (cells, cells)).astype("f4"))
        pixels += np.asarray(noise.resize(image.size, Image.Resampling.BICUBIC))[..., None]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
