"""Pictures of nothing, for users who have no reference set.

They follow the dead-leaves model: shapes of all sizes that cover one another, which gives the
edges and the spectrum of photographs.
"""

from functools import cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

_SIDE = 128
_COLOURS = 6


@cache
def generated_image(number: int) -> Image.Image:
    rng = np.random.default_rng(number)
    palette = rng.uniform(0, 255, (_COLOURS, 1)) + rng.normal(0, rng.uniform(5, 70), (_COLOURS, 3))
    image = Image.new("RGB", (_SIDE, _SIDE), tuple(palette[0].clip(0, 255).astype(int)))
    pen, count = ImageDraw.Draw(image), round(np.exp(rng.uniform(1, 5)))
    colours = palette[rng.integers(_COLOURS, size=count)] + rng.normal(0, 15, (count, 3))
    for place, colour in enumerate(colours.clip(0, 255).astype(int).tolist()):
        reach = rng.uniform(0.2, 1, 2) * _SIDE / 2 / (1 + place) ** 0.4
        centre, corners = rng.uniform(0, _SIDE, 2), int(rng.choice([3, 4, 8, 24]))
        angles = np.sort(rng.uniform(0, 2 * np.pi, corners))
        outline = centre + reach * np.column_stack([np.cos(angles), np.sin(angles)])
        pen.polygon(outline.ravel().tolist(), tuple(colour))
    pixels = np.asarray(image.filter(ImageFilter.GaussianBlur(rng.uniform(0, 1.5))), float)
    for cells in (2, 8, 32, _SIDE):  # shading and grain
        noise = Image.fromarray(rng.normal(0, rng.uniform(0, 14), (cells, cells)).astype("f4"))
        pixels += np.asarray(noise.resize(image.size, Image.Resampling.BICUBIC))[..., None]
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))
