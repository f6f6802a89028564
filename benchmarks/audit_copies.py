"""Copies that audit finds from thumbnails alone, and the pictures that it wrongly calls copies.

audit_copies.py SET...

Of 150 pictures from each training folder, 18 get a copy: six resized, six turned by quarters, and
six turned and mirrored, all saved again as JPEG. The embeddings are random, so no network is
run, and the figures are those of the search by signature. A last row has different line drawings.
"""

import io
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageOps
from tasks import show

from openset.modalities.image.modality import Images
from openset.samples.table import Samples
from openset.screening.duplicates import duplicate_sets

PICTURES, COPIES = 150, 6
CHANGES = {
    "Resized": lambda image, n: ImageOps.scale(image, (0.5, 0.75)[n % 2]),
    "Turned": lambda image, n: image.rotate(90 * (1 + n % 3), expand=True),
    "Turned and mirrored": lambda image, n: ImageOps.mirror(image.rotate(90 * n, expand=True)),
}


def drawing(rng):
    image = Image.new("RGB", (128, 128), "white")
    corners = rng.integers(8, 120, 2 * rng.integers(4, 10)).tolist()
    ImageDraw.Draw(image).line(corners, fill="black", width=5)
    return image


def saved_again(image):
    image.save(file := io.BytesIO(), "JPEG", quality=80)
    return Image.open(file)


def row(name, originals, rng):
    changes = [change for change in CHANGES.values() for _ in range(COPIES)]
    copies = [saved_again(change(originals[n], n)) for n, change in enumerate(changes)]
    images, modality = originals + copies, Images(size=224)
    samples = Samples.of(rng.normal(size=(len(images), 16)))
    samples = replace(samples, thumbnails=[modality.thumbnail(each) for each in images])
    groups = duplicate_sets(samples, modality, seed=0)
    found = groups[: len(copies)] == groups[len(originals) :]
    merged = len(originals) - len(set(groups[: len(originals)]))
    show(name, *(f"{n} of {COPIES}" for n in found.reshape(-1, COPIES).sum(axis=1)), str(merged))


def main(*sets):
    rng = np.random.default_rng(0)
    show("", *CHANGES, "Others called copies")
    for data in sets:
        files = rng.permutation(sorted((data / "train").glob("*/*")))[:PICTURES]
        row(data.name, [Image.open(file).convert("RGB") for file in files], rng)
    row("line drawings", [drawing(rng) for _ in range(PICTURES)], rng)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if sys.argv[1:] else sys.exit(__doc__)
