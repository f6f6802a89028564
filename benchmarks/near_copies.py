"""False alarms when each training photo is there three times, and what clean folders lose.

near_copies.py SET A,B [CLEAN...]    a set, two of its classes, and folders with no near-copies
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageEnhance, ImageOps
from tasks import show
from trials import Files, fitted, outcome, trials_of

from openset import OpenSetClassifier

PHOTOS = 25
CHANGES = {
    "brightness 0.95 and 1.05": lambda im, s: ImageEnhance.Brightness(im).enhance(1 + 0.05 * s),
    "mirrored, and saved again": lambda im, s: ImageOps.mirror(im) if s > 0 else im,
    "cropped by 5% and 10%": lambda im, s: ImageOps.crop(im, int(min(im.size) * (3 + s) / 80)),
    "turned by 10 degrees": lambda im, s: im.rotate(10 * s, Image.Resampling.BILINEAR),
    "turned by a quarter": lambda im, s: im.rotate(90 * s, expand=True),
    "resized to 50% and 75%": lambda im, s: ImageOps.scale(im, 0.625 + 0.125 * s),
}


def main(folder, classes, *clean):
    _, train, test = trials_of(folder, "open-set")[0]
    first, second = (train.among([name]) for name in classes.split(","))
    originals = first.where(slice(PHOTOS)).plus(second.where(slice(PHOTOS)))
    fresh = test.plus(first.where(slice(PHOTOS, None))).plus(second.where(slice(PHOTOS, None)))
    show("", "Files grouped", "False alarms", "Caught", "False alarms with near_copies=false")

    def row(name, files):
        model, blind = (fitted(files, settings={"near_copies": on}) for on in (True, False))
        found, grouped = outcome(model, fresh), model._model.examples.left_out.near_copies
        shares = found.false_alarms, found.caught, outcome(blind, fresh).false_alarms
        show(name, f"{grouped} of {len(files.paths)}", *(f"{each:.1%}" for each in shares))

    row("no copies", originals)
    for name, change in CHANGES.items():
        with TemporaryDirectory() as copies:
            files = originals
            for sign in (-1, 1):
                paths = [f"{copies}/{sign}-{n}.jpg" for n in range(len(originals.paths))]
                for source, path in zip(originals.paths, paths, strict=True):
                    change(Image.open(source).convert("RGB"), sign).save(path, quality=85)
                files = files.plus(Files(np.array(paths), originals.labels))
            row(name, files)
    for each in clean:
        examples = OpenSetClassifier().fit(each)._model.examples
        print(f"{Path(each)}: grouped {examples.left_out.near_copies} of {len(examples)}")


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) > 2 else sys.exit(__doc__)
