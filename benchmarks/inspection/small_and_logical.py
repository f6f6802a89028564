"""The patch method on drawn pictures with a wrong count of parts, or a tiny speck.

It learns 20 good pictures with no settings, and counts the flagged ones among 20 more good pictures
and 20 of each faulty kind. A good tray holds six parts, and a faulty one five or seven. A faulty
texture of 1,120 px has a speck of 5 px. It draws the pictures itself, so it needs no data.
"""

import warnings
from functools import partial

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from benchmarks.helpers.command_line import command
from benchmarks.helpers.markdown import print_row
from openset import OneClassDetector

LEARNED = 20
TRIED = 20


def draw_tray(count, rng, *, bolts_and_nuts):
    """Draw loose discs, or else bolts and nuts under a light that varies by a tenth."""
    image = Image.effect_noise((300, 300), 4).point(lambda level: level + 70).convert("RGB")
    draw = ImageDraw.Draw(image)
    for number, cell in enumerate(rng.choice(16, count, replace=False)):  # of a 4 by 4 grid
        x, y = (45 + 70 * np.array(divmod(cell, 4)) + rng.uniform(-9, 9, 2)).tolist()
        if not bolts_and_nuts:
            draw.circle((x, y), 19, "#44464f")
        elif number % 2:  # a nut
            draw.regular_polygon((x, y, 21), 6, rng.uniform(0, 60), "#787882")
            draw.circle((x, y), 8, "#c6c6c6")
        else:  # a bolt, at any angle
            end = 21 * np.exp(2j * np.pi * rng.random())
            draw.line((x - end.real, y - end.imag, x + end.real, y + end.imag), "#966e28", 9)
    light = rng.uniform(0.9, 1.1) if bolts_and_nuts else 1
    return image.point(lambda level: level * light)


def draw_texture(speck_width, rng):
    """Draw blurred noise, with a dark speck unless its width in pixels is 0."""
    noise = Image.fromarray(rng.integers(0, 256, (1120, 1120), np.uint8))
    image = noise.filter(ImageFilter.GaussianBlur(3)).point(lambda level: 150 + 2.6 * (level - 128))
    if speck_width:
        ImageDraw.Draw(image).circle(rng.integers(60, 1060, 2).tolist(), speck_width // 2, 30)
    return image


def count_flagged(draw, good, faulty):
    """Learn from ``draw(good)``, and write a cell for that value and for each faulty one."""
    detector = OneClassDetector(method="patch", cache=False)
    detector.fit([draw(good) for _ in range(LEARNED)])
    cells = []
    for value in (good, *faulty):
        answers = detector.predict([draw(value) for _ in range(TRIED)])
        cells.append(f"{(answers < 0).sum()} of {TRIED}")
    return cells


@command(__doc__)
def main() -> None:
    warnings.simplefilter("ignore")
    rng = np.random.default_rng(0)
    discs = partial(draw_tray, rng=rng, bolts_and_nuts=False)
    bolts_and_nuts = partial(draw_tray, rng=rng, bolts_and_nuts=True)
    texture = partial(draw_texture, rng=rng)
    print_row("discs: 6, 5, 7", *count_flagged(discs, good=6, faulty=(5, 7)))
    print_row("bolts and nuts: 6, 5, 7", *count_flagged(bolts_and_nuts, good=6, faulty=(5, 7)))
    print_row("specks: none, 5 px", *count_flagged(texture, good=0, faulty=(5,)))
