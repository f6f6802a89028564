"""Method patch with no settings on drawn pictures: wrong counts, and specks on a texture."""

import warnings

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from tasks import show

from openset import OneClassDetector

LEARNED, TRIED = 20, 20
rng = np.random.default_rng(0)


def tray(count, mixed):
    """Loose discs, or bolts and nuts under a light that varies by a tenth."""
    image = Image.effect_noise((300, 300), 4).point(lambda level: level + 70).convert("RGB")
    draw = ImageDraw.Draw(image)
    for number, place in enumerate(rng.choice(16, count, replace=False)):
        x, y = (45 + 70 * np.array(divmod(place, 4)) + rng.uniform(-9, 9, 2)).tolist()
        if not mixed:
            draw.circle((x, y), 19, "#44464f")
        elif number % 2:
            draw.regular_polygon((x, y, 21), 6, rng.uniform(0, 60), "#787882")
            draw.circle((x, y), 8, "#c6c6c6")
        else:
            end = 21 * np.exp(2j * np.pi * rng.random())
            draw.line((x - end.real, y - end.imag, x + end.real, y + end.imag), "#966e28", 9)
    gain = rng.uniform(0.9, 1.1) if mixed else 1
    return image.point(lambda level: level * gain)


def texture(across=0):
    noise = Image.fromarray(rng.integers(0, 256, (1120, 1120), np.uint8))
    image = noise.filter(ImageFilter.GaussianBlur(3)).point(lambda level: 150 + 2.6 * (level - 128))
    if across:
        ImageDraw.Draw(image).circle(rng.integers(60, 1060, 2).tolist(), across // 2, 30)
    return image


def flagged(make, usual, others):
    detector = OneClassDetector(method="patch", cache=False)
    detector.fit([make(usual) for _ in range(LEARNED)])
    tried = ([make(each) for _ in range(TRIED)] for each in (usual, *others))
    return [f"{(detector.predict(images) < 0).sum()} of {TRIED}" for images in tried]


warnings.simplefilter("ignore")
show("discs: 6, 5, 7", *flagged(lambda count: tray(count, False), 6, (5, 7)))
show("bolts and nuts: 6, 5, 7", *flagged(lambda count: tray(count, True), 6, (5, 7)))
show("specks: none, 5 px", *flagged(texture, 0, (5,)))
