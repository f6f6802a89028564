"""Draw the tutorial's parts: 40 good washers in washers/good, and 4 to check in washers/new."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

SIDE = 280
SCRATCH = [(178, 62), (196, 84), (222, 104)]
DENT = (66, 168, 84, 184)


def washer(rng: np.random.Generator, fault: str = "") -> Image.Image:
    """A turned steel washer on a dark belt, a little off centre."""
    y, x = np.mgrid[:SIDE, :SIDE] - SIDE / 2 + rng.uniform(-6, 6, (2, 1, 1))
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    steel = 175 + 22 * np.cos(2 * angle + rng.uniform(0, 7)) + 4 * np.sin(1.3 * radius)
    grey = np.where((radius > 45) & (radius < 115), steel, 50) + rng.normal(0, 4, radius.shape)
    image = Image.fromarray(grey.clip(0, 255).astype(np.uint8))
    if fault == "scratched":
        ImageDraw.Draw(image).line(SCRATCH, fill=95, width=2)
    if fault == "dented":
        ImageDraw.Draw(image).ellipse(DENT, fill=115)
    return image.filter(ImageFilter.GaussianBlur(0.7))


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    good, new = Path("washers/good"), Path("washers/new")
    for folder in (good, new):
        folder.mkdir(parents=True, exist_ok=True)
    for number in range(40):
        washer(rng).save(good / f"{number:02}.png")
    for name in ("clean-1", "clean-2", "dented", "scratched"):
        washer(rng, name).save(new / f"{name}.png")
