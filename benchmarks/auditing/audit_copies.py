"""The copies that audit finds from thumbnails alone, and its false finds.

Of 150 pictures from each training folder, 18 get a copy: six resized, six turned by quarters, and
six turned and mirrored, all saved again as JPEG. The embeddings are random, so no network is run,
and only the search among thumbnails is measured. A last row is for line drawings that all differ.
"""

import io
from dataclasses import replace

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from benchmarks.helpers.command_line import TrainingSets, command
from benchmarks.helpers.markdown import print_row
from openset.modalities.image.modality import Images
from openset.samples.table import Samples
from openset.screening.duplicates import duplicate_sets

PICTURES = 150
COPIES_A_CHANGE = 6
# Each change takes a picture and its number, with which the scale or the angle varies.
CHANGES = {
    "Resized": lambda image, number: ImageOps.scale(image, 0.75 if number % 2 else 0.5),
    "Turned": lambda image, number: image.rotate(90 * (1 + number % 3), expand=True),
    "Turned and mirrored": lambda image, number: ImageOps.mirror(
        image.rotate(90 * number, expand=True)
    ),
}


def draw_lines(rng):
    image = Image.new("RGB", (128, 128), "white")
    corners = rng.integers(8, 120, 2 * rng.integers(4, 10)).tolist()
    ImageDraw.Draw(image).line(corners, fill="black", width=5)
    return image


def pass_through_jpeg(image):
    file = io.BytesIO()
    image.save(file, "JPEG", quality=80)
    return Image.open(file)


def measure_pictures(name, originals, rng):
    """Copy the first few pictures, search them all, and print one row."""
    changes = [change for change in CHANGES.values() for _ in range(COPIES_A_CHANGE)]
    copies = [
        pass_through_jpeg(change(originals[number], number))
        for number, change in enumerate(changes)
    ]
    images = originals + copies
    modality = Images(size=224)
    samples = Samples.of(rng.normal(size=(len(images), 16)))
    samples = replace(samples, thumbnails=[modality.thumbnail(image) for image in images])
    groups = duplicate_sets(samples, modality, seed=0)
    groups_of_originals, groups_of_copies = np.split(groups, [len(originals)])
    is_found = groups_of_originals[: len(copies)] == groups_of_copies
    found_counts = is_found.reshape(-1, COPIES_A_CHANGE).sum(axis=1)
    wrongly_grouped = len(originals) - len(set(groups_of_originals))
    cells = [f"{count} of {COPIES_A_CHANGE}" for count in found_counts]
    print_row(name, *cells, str(wrongly_grouped))


@command(__doc__)
def main(sets: TrainingSets) -> None:
    rng = np.random.default_rng(0)
    print_row("", *CHANGES, "Others called copies")
    for data in sets:
        files = rng.permutation(sorted((data / "train").glob("*/*")))[:PICTURES]
        measure_pictures(data.name, [Image.open(file).convert("RGB") for file in files], rng)
    measure_pictures("line drawings", [draw_lines(rng) for _ in range(PICTURES)], rng)
