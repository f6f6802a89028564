"""Method patch on sets laid out like MVTec AD: image AUROC, pixel AUROC and false alarms.

defects.py [--examples N,N] [--set KEY=VALUE]... [--backbone NAME] [--size PX] SET...
"""

from argparse import ArgumentParser
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

from openset import OneClassDetector

EVERY = 2  # pixels, each way, that the pixel AUROC is taken on


def mask_of(image, shape):
    folder = image.parents[2] / "ground_truth" / image.parent.name
    for file in folder.glob(f"{image.stem}_mask.*"):
        return np.asarray(Image.open(file).convert("L").resize(shape[::-1])) > 127
    return np.zeros(shape, bool)


def measure(detector, folder):
    images = sorted(folder.glob("test/*/*"))
    faulty = np.array([image.parent.name != "good" for image in images])
    novelty = -detector.score_samples(images)
    flagged = novelty > -detector.offset_
    words = (
        f"image {roc_auc_score(faulty, novelty):.3f}, flagged {flagged[~faulty].sum()} of "
        f"{(~faulty).sum()} good and {flagged[faulty].sum()} of {faulty.sum()} faulty"
    )
    if not (folder / "ground_truth").is_dir():
        return words
    maps = np.stack(detector.heatmaps(images))
    masks = np.stack([mask_of(image, maps.shape[1:]) for image in images])
    pixels = (each[:, ::EVERY, ::EVERY].ravel() for each in (masks, maps))
    return f"{words}, pixel {roc_auc_score(*pixels):.3f}"


def main():
    parser = ArgumentParser(usage=__doc__)
    parser.add_argument("sets", nargs="+", type=Path)
    parser.add_argument("--examples", default="all")
    parser.add_argument("--set", action="append", default=[])
    parser.add_argument("--backbone")
    parser.add_argument("--size", type=int)
    given = parser.parse_args()
    settings = dict(text.split("=") for text in given.set)
    for folder in given.sets:
        good = np.random.default_rng(0).permutation(sorted(folder.glob("train/good/*"))).tolist()
        for count in given.examples.split(","):
            detector = OneClassDetector(
                method="patch", backbone=given.backbone, size=given.size, settings=settings
            )
            detector.fit(good if count == "all" else good[: int(count)])
            print(f"{folder.name}, {count} examples: {measure(detector, folder)}", flush=True)


if __name__ == "__main__":
    main()
