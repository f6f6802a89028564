"""The defects that the patch method catches, and how well it locates them.

It learns the pictures in a set's train/good/, and judges its test pictures at the model's own
threshold. If the set has masks in ground_truth/, it also measures the pixel AUROC and AUPRO.

With --peer it prints another library's image AUROC instead, and needs that library.
"""

import shlex
import subprocess
import warnings
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
from sklearn.metrics import roc_auc_score
from typer import Option

from benchmarks.helpers.command_line import PartSets, command
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.parts import find_test_pictures
from benchmarks.helpers.protocols import FALSE_ALARM
from openset import OneClassDetector

DRAWS_OF_BAD_EXAMPLES = 5


def describe_detector(detector, folder):
    """Write the cells for the AUROC, the catch, the false alarms and the two figures of pixels."""
    paths, is_faulty = find_test_pictures(folder)
    masks = folder / "ground_truth" if (folder / "ground_truth").is_dir() else None
    figures = detector.evaluate(paths, np.where(is_faulty, -1, 1), ground_truth=masks)
    good_count = figures["known_samples"]
    return [
        figures["auroc"],
        f"{figures['unknown_recall']:.0%}",
        f"{figures['false_alarm_rate'] * good_count:.0f} of {good_count}",
        figures["pixel_auroc"] or "",
        figures["aupro"] or "",
    ]


def share_missed(defect_scores, good_scores):
    """Return the share of defects that pass, where 5% of the good pictures are flagged.

    The scores are those of ``score_samples``, which are high for a normal picture.
    """
    return (defect_scores >= np.quantile(good_scores, FALSE_ALARM)).mean()


def describe_teaching(detector, folder, count):
    """Write the share of the other defects that are missed, before and after some are taught."""
    paths, is_faulty = find_test_pictures(folder)
    scores_before = detector.score_samples(paths)
    runs = []
    for seed in range(DRAWS_OF_BAD_EXAMPLES):
        taught = np.random.default_rng(seed).choice(np.flatnonzero(is_faulty), count, replace=False)
        scores_after = copy(detector).add(paths[taught], unknown=True).score_samples(paths)
        is_other_defect = is_faulty & ~np.isin(np.arange(len(paths)), taught)
        runs.append(
            [
                share_missed(scores[is_other_defect], scores[~is_faulty])
                for scores in (scores_before, scores_after)
            ]
        )
    before, after = np.mean(runs, axis=0)
    return f"{before:.1%} to {after:.1%}"


def auroc_of_peer(peer, folder):
    _, is_faulty = find_test_pictures(folder)
    with TemporaryDirectory() as scratch:
        model = Path(scratch, "model")
        scores = Path(scratch, "out.csv")
        for job in (("fit", folder / "train", model), ("predict", model, folder / "test", scores)):
            subprocess.run([*shlex.split(peer), *job], check=True, capture_output=True)
        return roc_auc_score(is_faulty, np.loadtxt(scores))


@command(__doc__)
def main(
    sets: PartSets,
    examples: Annotated[
        str, Option(metavar="N,N", help="Learn from so many good pictures, with a row for each.")
    ] = "all",
    bad: Annotated[
        int | None,
        Option(metavar="N", help="Teach so many faulty test pictures, and count the other misses."),
    ] = None,
    peer: Annotated[
        str | None,
        Option(metavar="COMMAND", help="Such as 'python -m benchmarks peer_anomalib patchcore'."),
    ] = None,
    pairs: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="A setting of the method; repeatable."),
    ] = None,
) -> None:
    warnings.simplefilter("ignore")
    if peer:
        for folder in sets:
            print_row(folder.name, auroc_of_peer(peer, folder))
        return
    settings = dict(pair.split("=") for pair in pairs or [])
    headings = ["Examples", "Image AUROC", "Caught", "False alarms", "Pixel AUROC", "AUPRO"]
    if bad:
        headings.append("Missed")
    print_row("", *headings)
    for folder in sets:
        good = np.random.default_rng(0).permutation(sorted(folder.glob("train/good/*"))).tolist()
        for count in examples.split(","):
            detector = OneClassDetector(method="patch", settings=settings, cache=True)
            detector.fit(good if count == "all" else good[: int(count)])
            teaching = [describe_teaching(detector, folder, bad)] if bad else []
            print_row(folder.name, count, *describe_detector(detector, folder), *teaching)
