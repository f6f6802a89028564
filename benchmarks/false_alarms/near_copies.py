"""The false alarms when each training photo has two slightly changed copies.

It takes 25 photos of each of two classes, adds the copies, and fits with and without the search for
near-copies. Each row has another kind of change. The models are judged on the set's test pictures
and on the two classes' other training pictures.

For each CLEAN folder it also counts the files that are grouped although none is a copy.
"""

import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from typer import Argument

from benchmarks.helpers.command_line import OneSet, command
from benchmarks.helpers.files import Files, fit_files, judge_files, model_inside, read_file_tasks
from benchmarks.helpers.markdown import print_row
from openset import OpenSetClassifier, OpensetWarning

PHOTOS_A_CLASS = 25
# Each change makes one copy with a sign of -1, and another with +1.
CHANGES = {
    "brightness 0.95 and 1.05": lambda image, sign: ImageEnhance.Brightness(image).enhance(
        1 + 0.05 * sign
    ),
    "mirrored, and saved again": lambda image, sign: ImageOps.mirror(image) if sign > 0 else image,
    "cropped by 5% and 10%": lambda image, sign: ImageOps.crop(
        image, int(min(image.size) * (3 + sign) / 80)
    ),
    "turned by 10 degrees": lambda image, sign: image.rotate(10 * sign, Image.Resampling.BILINEAR),
    "turned by a quarter": lambda image, sign: image.rotate(90 * sign, expand=True),
    "resized to 50% and 75%": lambda image, sign: ImageOps.scale(image, 0.625 + 0.125 * sign),
}


def add_copies(originals, change, folder):
    """Write two changed copies of each file into a folder, and return them after the originals."""
    files = originals
    for sign in (-1, 1):
        paths = [f"{folder}/{sign}-{number}.jpg" for number in range(len(originals.paths))]
        for source, path in zip(originals.paths, paths, strict=True):
            change(Image.open(source).convert("RGB"), sign).save(path, quality=85)
        files = files.join(Files(np.array(paths), originals.labels))
    return files


def compare(name, train, test):
    """Print one row, from a fit that searches for near-copies and a fit that does not."""
    searching = fit_files(train, settings={"near_copies": True})
    not_searching = fit_files(train, settings={"near_copies": False})
    outcome = judge_files(searching, test)
    grouped = model_inside(searching).examples.left_out.near_copies
    print_row(
        name,
        f"{grouped} of {len(train.paths)}",
        f"{outcome.false_alarms:.1%}",
        f"{outcome.caught:.1%}",
        f"{judge_files(not_searching, test).false_alarms:.1%}",
    )


@command(__doc__)
def main(
    data: OneSet,
    classes: Annotated[str, Argument(metavar="A,B", help="Two of its classes.")],
    clean: Annotated[
        list[Path] | None,
        Argument(metavar="CLEAN", exists=True, help="Each holds class folders."),
    ] = None,
) -> None:
    warnings.simplefilter("ignore", OpensetWarning)
    task = read_file_tasks(data, "open-set")[0]  # any task holds all the set's files
    first, second = (task.train.among([name]) for name in classes.split(","))
    learned = slice(PHOTOS_A_CLASS)
    left_over = slice(PHOTOS_A_CLASS, None)
    originals = first.select(learned).join(second.select(learned))
    test = task.test.join(first.select(left_over)).join(second.select(left_over))

    print_row("", "Files grouped", "False alarms", "Caught", "False alarms with near_copies=false")
    compare("no copies", originals, test)
    for name, change in CHANGES.items():
        with TemporaryDirectory() as scratch:
            compare(name, add_copies(originals, change, scratch), test)
    for folder in clean or []:
        examples = model_inside(OpenSetClassifier().fit(folder)).examples
        print(f"{folder}: grouped {examples.left_out.near_copies} of {len(examples)}")
