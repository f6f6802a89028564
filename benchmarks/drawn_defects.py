"""Faint defects of six kinds drawn on good pictures, to choose settings with no test image.

drawn_defects.py SET OUT    writes a set like SET from its training images alone
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from scipy.ndimage import gaussian_filter, map_coordinates

HELD_OUT = 0.4
FAULTY = 72  # pictures


def stroke(shape, centre, rng, *, straight):
    """A thin line: a wandering crack, or a thread that runs along or across the picture."""
    side, mask = min(shape), Image.new("L", (2 * shape[1], 2 * shape[0]))
    angles = rng.uniform(0, 2 * np.pi) + np.cumsum(rng.normal(0, 0.3, 12))
    angles = np.full(12, rng.integers(4) * np.pi / 2) if straight else angles
    steps = np.stack([np.cos(angles), np.sin(angles)], 1) * side * rng.uniform(0.08, 0.4) / 12
    points = centre[::-1] + np.cumsum(steps, 0) - steps.sum(0) / 2
    width = round(2 * side * rng.uniform(0.004, 0.01))
    ImageDraw.Draw(mask).line([*map(tuple, 2 * points)], 255, width)
    return gaussian_filter(np.asarray(mask.reduce(2)) / 255, side / 500)


def blob(shape, centre, rng, radii):
    y, x = np.indices(shape) - centre[:, None, None]
    radius, squash = min(shape) * rng.uniform(*radii), rng.uniform(0.6, 1.6)
    return np.clip(3 * (1 - np.hypot(y * squash, x / squash) / radius), 0, 1)


def with_defect(image, kind, rng):
    pixels = np.asarray(image.convert("RGB"), float)
    shape, side = pixels.shape[:2], min(image.size)
    centre = rng.uniform(0.3, 0.7, 2) * shape
    changed = pixels * rng.choice([rng.uniform(0.45, 0.75), rng.uniform(1.25, 1.5)], p=[0.7, 0.3])
    if kind in ("crack", "thread"):
        mask = stroke(shape, centre, rng, straight=kind == "thread")
    elif kind == "speck":
        mask = blob(shape, centre, rng, (0.01, 0.025))
    else:
        mask = blob(shape, centre, rng, (0.04, 0.12))
    if kind == "stain":
        changed = (pixels + gaussian_filter(changed, (side / 300, side / 300, 0))) / 2
    elif kind == "misplaced":
        changed = np.roll(np.flip(pixels, rng.integers(2)), rng.integers(0, side // 8, 2), (0, 1))
    elif kind == "warp":
        flow = gaussian_filter(rng.normal(size=(2, *shape)), (0, side / 40, side / 40))
        places = np.indices(shape) + flow / flow.std() * side / 80 * mask
        changed = np.dstack([map_coordinates(band, places, order=3) for band in pixels.T.mT])
        mask = mask > 0
    result = pixels + (changed - pixels) * mask[..., None]
    return Image.fromarray(result.clip(0, 255).astype(np.uint8)), Image.fromarray(mask > 0.3)


def main(folder, out):
    rng = np.random.default_rng(0)
    files = rng.permutation(sorted(folder.glob("train/good/*"))).tolist()
    held = files[-round(HELD_OUT * len(files)) :]
    for part, some in (("train", files[: -len(held)]), ("test", held)):
        (out / part / "good").mkdir(parents=True)
        for file in some:
            (out / part / "good" / file.name).write_bytes(file.read_bytes())
    for number in range(FAULTY):
        kind = ("crack", "thread", "speck", "stain", "misplaced", "warp")[number % 6]
        faulty, mask = with_defect(Image.open(rng.choice(held)), kind, rng)
        for image, path in (
            (faulty, f"test/{kind}/{number}"),
            (mask, f"ground_truth/{kind}/{number}_mask"),
        ):
            (out / path).parent.mkdir(parents=True, exist_ok=True)
            image.save(out / f"{path}.png")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3])) if sys.argv[2:] else sys.exit(__doc__)
