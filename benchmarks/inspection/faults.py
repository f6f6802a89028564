"""How the patch method ranks, names and remembers faulty parts.

Each job takes sets that are laid out like MVTec AD, and prints one row for each set.
"""

import warnings
from copy import copy
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

import openset
from benchmarks.helpers.command_line import PartSets, command_with_jobs
from benchmarks.helpers.markdown import print_row
from benchmarks.helpers.parts import find_test_pictures

GOOD_IN_A_BATCH = 90
GOOD_FOR_EACH_FAULTY = 9
BATCHES = 3
EXAMPLES_A_KIND = 5
MISSES_TRIED = 3

main = command_with_jobs(__doc__)


@main.callback()
def hide_warnings() -> None:
    warnings.simplefilter("ignore")


def fit_detector(folder):
    return openset.OneClassDetector(method="patch", cache=True).fit(folder / "train")


def measure_audit(folder):
    paths, is_faulty = find_test_pictures(folder)
    all_good = [*sorted(folder.glob("train/good/*")), *paths[~is_faulty]]
    aurocs = []
    called_copies = 0
    for seed in range(BATCHES):
        rng = np.random.default_rng(seed)
        good = rng.permutation(all_good)[:GOOD_IN_A_BATCH].tolist()
        faulty_count = round(len(good) / GOOD_FOR_EACH_FAULTY)
        faulty = rng.choice(paths[is_faulty], faulty_count, replace=False).tolist()
        rows = openset.audit([*good, *faulty], method="patch")
        strangest_first = [row for row in rows if row["issue"] in ("outlier", "none")]
        truth = [Path(row["path"]) in faulty for row in strangest_first]
        aurocs.append(roc_auc_score(truth, -np.arange(len(strangest_first))))
        called_copies += sum(row["issue"] == "duplicate" for row in rows)
    print_row(folder.name, float(np.mean(aurocs)), f"{called_copies} called copies")


def measure_names(folder):
    detector = fit_detector(folder)
    paths, is_faulty = find_test_pictures(folder)
    paths = paths[is_faulty]
    kinds = np.array([path.parent.name for path in paths])
    places_in_kind = np.array([(kinds[:row] == kind).sum() for row, kind in enumerate(kinds)])
    on_taught_kinds: list[str] = []
    on_new_kind: list[str] = []
    for new_kind in np.unique(kinds):
        is_shown = (places_in_kind < EXAMPLES_A_KIND) & (kinds != new_kind)
        taught = copy(detector).add(paths[is_shown], kinds[is_shown], unknown=True)
        for verdict, kind in zip(taught.inspect(paths[~is_shown]), kinds[~is_shown], strict=True):
            if verdict.is_unknown:
                answers = on_new_kind if kind == new_kind else on_taught_kinds
                answers.append({kind: "right", "unknown": "unknown"}.get(verdict.fault, "wrong"))
    shares = ", ".join(
        f"{on_taught_kinds.count(answer) / len(on_taught_kinds):.0%} {answer}"
        for answer in ("right", "wrong", "unknown")
    )
    unnamed = on_new_kind.count("unknown") / len(on_new_kind)
    print_row(folder.name, f"taught kinds: {shares}", f"new kinds: {unnamed:.0%} unknown")


def measure_copies(folder):
    detector = fit_detector(folder)
    paths, is_faulty = find_test_pictures(folder)
    faulty = paths[is_faulty]
    missed = faulty[detector.predict(faulty) > 0][:MISSES_TRIED]
    flagged_counts = np.zeros(3, int)
    with TemporaryDirectory() as scratch:
        jpeg = Path(scratch, "again.jpg")
        cropped = Path(scratch, "cropped.png")
        for path in missed:
            with Image.open(path) as image:
                image.convert("RGB").save(jpeg, quality=85)
                image.crop((2, 2, image.width, image.height)).save(cropped)
            taught = copy(detector).add([path], unknown=True)
            flagged_counts += taught.predict([path, jpeg, cropped]) < 0
    counts = "itself {}, as JPEG {}, cropped {}".format(*flagged_counts)
    print_row(folder.name, counts, f"of {len(missed)}")


@main.command()
def audit(sets: PartSets) -> None:
    """Rank an unlabelled batch of which a tenth is faulty.

    The figure is the AUROC of the order that 'audit --method patch' gives, over three batches.
    """
    for folder in sets:
        measure_audit(folder)


@main.command()
def names(sets: PartSets) -> None:
    """Teach five examples of each kind of fault but one, in turn.

    It counts the other flagged defects that get the right name, a wrong one, or none. The set's
    test folders must be named for their kind of fault.
    """
    for folder in sets:
        measure_names(folder)


@main.command()
def copies(sets: PartSets) -> None:
    """Teach a missed defect, and try changed copies of it.

    Of up to three missed defects, it counts those that are then flagged as they are, saved as JPEG,
    and cropped by two pixels.
    """
    for folder in sets:
        measure_copies(folder)
