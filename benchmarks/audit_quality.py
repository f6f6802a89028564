"""audit's blurred, dark, washed-out and blank pictures, beside CleanVision's. Needs cleanvision.

audit_quality.py SET...

Of 200 pictures from each training folder, 29 are spoilt: two at each strength of each fault, and
three made blank. A picture counts as found under whichever fault it is named. A set's own
poor pictures count against precision. No network is run.
"""

import shutil
import sys
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cleanvision import Imagelab
from PIL import Image, ImageFilter
from tasks import show

from openset.modalities.image.modality import Images
from openset.screening.quality import SIDE, find_poor_pictures, measure

PICTURES = 200
NOISE = 2  # grey levels
THEIR_ISSUES = ("blurry", "dark", "light", "low_information")
TOOLS = ("openset", "CleanVision")


def blurred(image, share):
    """The radius is a share of the longer side."""
    return image.filter(ImageFilter.GaussianBlur(share * max(image.size)))


def blurred_and_noisy(image, share):
    """A camera adds its noise after the lens has blurred the picture."""
    pixels = np.asarray(blurred(image, share))
    noise = np.random.default_rng(0).normal(0, NOISE, pixels.shape)
    return Image.fromarray((pixels + noise).round().clip(0, 255).astype(np.uint8))


def dark(image, gain):
    return image.point(lambda level: level * gain)


def washed_out(image, contrast):
    return image.point(lambda level: 255 - (255 - level) * contrast)


def blank(image, level):
    return image.point(lambda _: level)


STRENGTHS = {
    blurred: (0.005, 0.01, 0.02, 0.04),
    dark: (0.4, 0.25, 0.15, 0.08),
    washed_out: (0.5, 0.35, 0.2, 0.1),
    blurred_and_noisy: (0.02,),
}
FAULTS = [(fault, strength) for fault, some in STRENGTHS.items() for strength in some] * 2
FAULTS += [(blank, level) for level in (0, 128, 255)]


def planted(train, folder, rng):
    """Write the set. Give each file's class, and each spoilt file's fault."""
    files = rng.permutation(sorted(train.glob("*/*")))[:PICTURES]
    classes, faults = {}, {}
    for number, file in enumerate(files):
        path = folder / f"{number}{'.jpg' if file.suffix == '.jpg' else '.png'}"
        classes[str(path)] = file.parent.name
        if number < len(FAULTS):
            fault, strength = FAULTS[number]
            fault(Image.open(file).convert("RGB"), strength).save(path, quality=90)
            faults[str(path)] = f"{fault.__name__} {strength}".replace("_", " ")
        elif file.suffix == path.suffix:
            shutil.copy(file, path)
        else:
            Image.open(file).save(path)
    return classes, faults


def of_openset(classes):
    paths = list(classes)
    measures = np.array([measure(Images(size=SIDE).picture(path, SIDE)) for path in paths])
    labels = np.unique(list(classes.values()), return_inverse=True)[1]
    return {paths[each.row] for each in find_poor_pictures(measures, labels)}


def of_cleanvision(classes):
    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        lab = Imagelab(filepaths=list(classes))
        lab.find_issues({issue: {} for issue in THEIR_ISSUES}, n_jobs=1)
    named = lab.issues[[f"is_{issue}_issue" for issue in THEIR_ISSUES]].any(axis=1)
    return set(lab.issues.index[named])


def figures(right, named, spoilt):
    return f"{100 * right / named:.0f} / {100 * right / spoilt:.0f}" if named else "- / 0"


def main(*sets):
    totals = np.zeros((len(TOOLS), 3))
    spoilt = Counter()
    found = [Counter() for _ in TOOLS]
    show("Precision / recall", *TOOLS)
    for data in sets:
        with TemporaryDirectory() as folder:
            classes, faults = planted(data / "train", Path(folder), np.random.default_rng(0))
            by_tool = of_openset(classes), of_cleanvision(classes)
        counts = [(len(named & faults.keys()), len(named), len(faults)) for named in by_tool]
        show(data.name, *(figures(*each) for each in counts))
        totals += counts
        spoilt.update(faults.values())
        for tally, named in zip(found, by_tool, strict=True):
            tally.update(faults[path] for path in named & faults.keys())
    show("all", *(figures(*each) for each in totals))
    show("Recall", *TOOLS)
    for fault, count in spoilt.items():
        show(fault, *(f"{100 * tally[fault] / count:.0f}" for tally in found))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if sys.argv[1:] else sys.exit(__doc__)
