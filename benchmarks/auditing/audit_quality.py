"""The blurred, dark, washed-out and blank pictures that audit finds, beside CleanVision.

Of 200 pictures from each training folder, 29 are spoilt: two at each strength of each fault, and
three made blank. A picture counts as found under whichever fault it is named. A set's own poor
pictures count against precision. The first table has precision / recall for each set, and the
second has the recall of each fault, in percent. No network is run.

It needs cleanvision.
"""

import shutil
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image, ImageFilter

from benchmarks.helpers.command_line import TrainingSets, command, require
from benchmarks.helpers.markdown import print_row
from openset.modalities.image.modality import Images
from openset.screening.quality import SIDE, find_poor_pictures, measure_quality

PICTURES = 200
NOISE = 2  # the standard deviation of a camera's noise, in grey levels
CLEANVISION_ISSUES = ("blurry", "dark", "light", "low_information")
TOOLS = ("openset", "CleanVision")


def blur(image, share):
    """Blur with a radius that is a share of the longer side."""
    return image.filter(ImageFilter.GaussianBlur(share * max(image.size)))


def blur_and_add_noise(image, share):
    """Add noise after the blur, as a camera's sensor does after its lens."""
    pixels = np.asarray(blur(image, share))
    noise = np.random.default_rng(0).normal(0, NOISE, pixels.shape)
    return Image.fromarray((pixels + noise).round().clip(0, 255).astype(np.uint8))


def darken(image, gain):
    return image.point(lambda level: level * gain)


def wash_out(image, contrast):
    return image.point(lambda level: 255 - (255 - level) * contrast)


def make_blank(image, level):
    return image.point(lambda _: level)


SPOILERS = {
    "blurred": blur,
    "dark": darken,
    "washed out": wash_out,
    "blurred and noisy": blur_and_add_noise,
    "blank": make_blank,
}
STRENGTHS = {
    "blurred": (0.005, 0.01, 0.02, 0.04),
    "dark": (0.4, 0.25, 0.15, 0.08),
    "washed out": (0.5, 0.35, 0.2, 0.1),
    "blurred and noisy": (0.02,),
}
# The fault and the strength of each spoilt picture.
FAULTS = [(fault, strength) for fault in STRENGTHS for strength in STRENGTHS[fault]] * 2
FAULTS += [("blank", level) for level in (0, 128, 255)]


def plant_faults(train, folder, rng):
    """Write the pictures. Return each one's class, and each spoilt one's fault, by their paths."""
    files = rng.permutation(sorted(train.glob("*/*")))[:PICTURES]
    classes = {}
    faults = {}
    for number, file in enumerate(files):
        suffix = ".jpg" if file.suffix == ".jpg" else ".png"
        path = folder / f"{number}{suffix}"
        classes[str(path)] = file.parent.name
        if number < len(FAULTS):
            fault, strength = FAULTS[number]
            SPOILERS[fault](Image.open(file).convert("RGB"), strength).save(path, quality=90)
            faults[str(path)] = f"{fault} {strength}"
        elif file.suffix == suffix:
            shutil.copy(file, path)
        else:
            Image.open(file).save(path)
    return classes, faults


def named_by_openset(classes):
    paths = list(classes)
    measures = np.array([measure_quality(Images(size=SIDE).picture(path, SIDE)) for path in paths])
    labels = np.unique(list(classes.values()), return_inverse=True)[1]
    return {paths[picture.row] for picture in find_poor_pictures(measures, labels)}


def named_by_cleanvision(paths):
    from cleanvision import Imagelab

    with redirect_stdout(StringIO()), redirect_stderr(StringIO()):
        lab = Imagelab(filepaths=paths)
        lab.find_issues({issue: {} for issue in CLEANVISION_ISSUES}, n_jobs=1)
    is_named = lab.issues[[f"is_{issue}_issue" for issue in CLEANVISION_ISSUES]].any(axis=1)
    return set(lab.issues.index[is_named])


def format_precision_and_recall(named_rightly, named, spoilt):
    if not named:
        return "- / 0"
    return f"{100 * named_rightly / named:.0f} / {100 * named_rightly / spoilt:.0f}"


@command(__doc__)
def main(sets: TrainingSets) -> None:
    require("cleanvision")
    totals = np.zeros((len(TOOLS), 3))
    planted: Counter[str] = Counter()
    found_by_tool: list[Counter[str]] = [Counter() for _ in TOOLS]
    print_row("Precision / recall", *TOOLS)
    for data in sets:
        with TemporaryDirectory() as folder:
            classes, faults = plant_faults(data / "train", Path(folder), np.random.default_rng(0))
            named_by_tool = named_by_openset(classes), named_by_cleanvision(list(classes))
        tallies = [(len(named & faults.keys()), len(named), len(faults)) for named in named_by_tool]
        print_row(data.name, *(format_precision_and_recall(*tally) for tally in tallies))
        totals += tallies
        planted.update(faults.values())
        for found, named in zip(found_by_tool, named_by_tool, strict=True):
            found.update(faults[path] for path in named & faults.keys())
    print_row("all", *(format_precision_and_recall(*tally) for tally in totals))
    print_row("Recall", *TOOLS)
    for fault, count in planted.items():
        print_row(fault, *(f"{100 * found[fault] / count:.0f}" for found in found_by_tool))
