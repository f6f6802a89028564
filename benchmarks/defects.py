"""Method patch on sets laid out like MVTec AD, at the model's own threshold.

--examples N,N  learns from so many good pictures
--bad N         adds so many faulty test pictures as unknown, and counts the misses on the others
--peer COMMAND  gives a peer's image AUROC instead, as in 'python peer_anomalib.py patchcore'
"""

import shlex
import subprocess
import warnings
from argparse import ArgumentParser, RawTextHelpFormatter
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.metrics import roc_auc_score
from tasks import show

from openset import OneClassDetector

DRAWS = 5


def labelled(folder):
    images = np.array(sorted(folder.glob("test/*/*"), key=str))
    return images, np.array([image.parent.name != "good" for image in images])


def measure(detector, folder):
    images, faulty = labelled(folder)
    masks = folder / "ground_truth" if (folder / "ground_truth").is_dir() else None
    found = detector.evaluate(images, np.where(faulty, -1, 1), ground_truth=masks)
    good, alarms = found["known_samples"], found["false_alarm_rate"]
    pixels = [found[name] or "" for name in ("pixel_auroc", "aupro")]
    return (
        found["auroc"],
        f"{found['unknown_recall']:.0%}",
        f"{alarms * good:.0f} of {good}",
        *pixels,
    )


def with_bad(detector, folder, count):
    """Average the misses before the examples and after, with 5% of the good pictures flagged."""
    (images, faulty), rates = labelled(folder), []
    before = detector.score_samples(images)
    for seed in range(DRAWS):
        shown = np.random.default_rng(seed).choice(np.flatnonzero(faulty), count, replace=False)
        after = copy(detector).add(images[shown], unknown=True).score_samples(images)
        others = faulty & ~np.isin(np.arange(len(images)), shown)
        rates.append([(s[others] >= np.quantile(s[~faulty], 0.05)).mean() for s in (before, after)])
    return ["{:.1%} to {:.1%}".format(*np.mean(rates, axis=0))]


def of_peer(command, folder):
    with TemporaryDirectory() as scratch:
        model, out = Path(scratch, "model"), Path(scratch, "out.csv")
        for words in (("fit", folder / "train", model), ("predict", model, folder / "test", out)):
            subprocess.run([*shlex.split(command), *words], check=True, capture_output=True)
        return roc_auc_score(labelled(folder)[1], np.loadtxt(out))


def main():
    parser = ArgumentParser(description=__doc__, formatter_class=RawTextHelpFormatter)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--examples", default="all")
    parser.add_argument("--bad", type=int)
    parser.add_argument("--peer")
    parser.add_argument("--set", action="append", default=[])
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    if given.peer:
        for folder in given.sets:
            show(folder.name, of_peer(given.peer, folder))
        return
    settings = dict(text.split("=") for text in given.set)
    columns = ["Image AUROC", "Caught", "False alarms", "Pixel AUROC", "AUPRO"]
    show("", "Examples", *columns, *["Missed"] * bool(given.bad))
    for folder in given.sets:
        good = np.random.default_rng(0).permutation(sorted(folder.glob("train/good/*"))).tolist()
        for count in given.examples.split(","):
            detector = OneClassDetector(method="patch", settings=settings, cache=True)
            detector.fit(good if count == "all" else good[: int(count)])
            more = with_bad(detector, folder, given.bad) if given.bad else ()
            show(folder.name, count, *measure(detector, folder), *more)


if __name__ == "__main__":
    main()
