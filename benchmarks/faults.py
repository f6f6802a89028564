"""What method patch does with faulty parts, on sets laid out like MVTec AD.

    faults.py audit SET...    ranks an unlabelled batch of which a tenth is faulty
    faults.py names SET...    teaches five examples of each kind of fault but one, in turn
    faults.py copies SET...   teaches a missed defect, and tries changed copies of it

``names`` needs a set whose test folders are named for their kind of fault.
"""

import sys
import warnings
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from defects import labelled
from PIL import Image
from sklearn.metrics import roc_auc_score
from tasks import show

import openset

GOOD_IN_A_BATCH = 90
DRAWS = 3
EXAMPLES_A_KIND = 5
MISSES_TRIED = 3


def fitted(folder):
    return openset.OneClassDetector(method="patch", cache=True).fit(folder / "train")


def audit(folder):
    images, faulty = labelled(folder)
    all_good = [*sorted(folder.glob("train/good/*")), *images[~faulty]]
    areas = []
    copies = 0
    for seed in range(DRAWS):
        rng = np.random.default_rng(seed)
        good = rng.permutation(all_good)[:GOOD_IN_A_BATCH].tolist()
        bad = rng.choice(images[faulty], round(len(good) / 9), replace=False).tolist()
        rows = openset.audit([*good, *bad], method="patch")
        ranked = [row for row in rows if row["issue"] in ("outlier", "none")]
        truth = [Path(row["path"]) in bad for row in ranked]
        areas.append(roc_auc_score(truth, -np.arange(len(ranked))))
        copies += sum(row["issue"] == "duplicate" for row in rows)
    show(folder.name, float(np.mean(areas)), f"{copies} called copies")


def names(folder):
    detector = fitted(folder)
    images, faulty = labelled(folder)
    images = images[faulty]
    kinds = np.array([image.parent.name for image in images])
    is_example = np.array([(kinds[:at] == kind).sum() for at, kind in enumerate(kinds)])
    is_example = is_example < EXAMPLES_A_KIND
    of_taught = []
    of_new = []
    for new in np.unique(kinds):
        shown = is_example & (kinds != new)
        taught = copy(detector).add(images[shown], kinds[shown], unknown=True)
        for verdict, kind in zip(taught.inspect(images[~shown]), kinds[~shown], strict=True):
            if verdict.is_unknown:
                answer = {kind: "right", "unknown": "unknown"}.get(verdict.fault, "wrong")
                (of_new if kind == new else of_taught).append(answer)
    shares = [of_taught.count(each) / len(of_taught) for each in ("right", "wrong", "unknown")]
    show(
        folder.name,
        "taught kinds: {:.0%} right, {:.0%} wrong, {:.0%} unknown".format(*shares),
        f"new kinds: {of_new.count('unknown') / len(of_new):.0%} unknown",
    )


def copies(folder):
    detector = fitted(folder)
    images, faulty = labelled(folder)
    missed = images[faulty][detector.predict(images[faulty]) > 0][:MISSES_TRIED]
    flagged = []
    with TemporaryDirectory() as scratch:
        jpeg = Path(scratch, "again.jpg")
        cropped = Path(scratch, "cropped.png")
        for path in missed:
            with Image.open(path) as image:
                image.convert("RGB").save(jpeg, quality=85)
                image.crop((2, 2, image.width, image.height)).save(cropped)
            taught = copy(detector).add([path], unknown=True)
            flagged.append(taught.predict([path, jpeg, cropped]) < 0)
    counts = np.sum(flagged, axis=0) if flagged else [0, 0, 0]
    show(folder.name, "itself {}, as JPEG {}, cropped {}".format(*counts), f"of {len(missed)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    job = {"audit": audit, "names": names, "copies": copies}[sys.argv[1]]
    for name in sys.argv[2:]:
        job(Path(name))
