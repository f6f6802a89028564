"""audit beside cleanlab's Datalab, on the same features, with faults planted in training folders.

audit.py OTHERS SET...    OTHERS holds pictures of other things. Needs cleanlab[datalab].

Each set gets 3% outliers, 5% wrong labels and 3% copies: exact, resized or saved again. Datalab
gets out-of-sample probabilities from a logistic regression, as its tutorials give it. A copy counts
as found if either file of its pair is named.
"""

import shutil
import sys
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cleanlab import Datalab
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize
from tasks import show

from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.workflows.audit import audit, find_parts

SEEDS, MOST = 3, 600
THEIRS = {"outlier": "outlier", "label": "label", "duplicate": "near_duplicate"}


def planted(train, others, folder, rng):
    """Write the set, and give each issue's faults as sets of paths."""
    files = sorted(train.glob("*/*"))
    files = rng.permutation(files[:: -(-len(files) // MOST)]).tolist()
    classes, faults = sorted({file.parent.name for file in files}), {key: [] for key in THEIRS}
    wrong, few = len(files) // 20, len(files) * 3 // 100
    for name in classes:
        (folder / name).mkdir()
    for number, file in enumerate(files):
        name = file.parent.name
        name = rng.choice([each for each in classes if each != name]) if number < wrong else name
        path = shutil.copy(file, folder / name / f"{number}{file.suffix}")
        faults["label"] += [{str(path)}] * (number < wrong)
        if number >= len(files) - few:
            copy, image = path.with_stem(f"{number}-copy"), Image.open(file).convert("RGB")
            if number % 3:
                image = (
                    image.resize([side * 3 // 4 for side in image.size])
                    if number % 3 > 1
                    else image
                )
                image.save(copy := copy.with_suffix(".jpg"), quality=80)
            else:
                shutil.copy(file, copy)
            faults["duplicate"].append({str(path), str(copy)})
    for number, file in enumerate(rng.choice(sorted(others.glob("*/*")), few, replace=False)):
        like, path = Image.open(files[number]), folder / rng.choice(classes) / f"other-{number}.png"
        Image.open(file).convert(like.mode).resize(like.size).save(path)
        faults["outlier"].append({str(path)})
    return faults


def of_datalab(samples):
    features, labels = normalize(samples.embeddings), samples.labels
    regression = LogisticRegression(C=30, max_iter=1000)
    probabilities = cross_val_predict(regression, features, labels, cv=5, method="predict_proba")
    lab = Datalab({"label": labels}, label_name="label", verbosity=0)
    lab.find_issues(
        features=features, pred_probs=probabilities, issue_types={t: {} for t in THEIRS.values()}
    )
    ids = np.array(samples.ids)
    return {key: {*ids[lab.get_issues(name)[f"is_{name}_issue"]]} for key, name in THEIRS.items()}


def tally(named, faults):
    """Count the names that are right, all the names, the faults found, and all the faults."""
    right = named & set().union(*faults)
    return np.array(
        [len(right), len(named), sum(bool(named & each) for each in faults), len(faults)]
    )


def main(others, *sets):
    warnings.simplefilter("ignore")
    show("", *(f"{issue}, {tool}" for issue in THEIRS for tool in ("openset", "Datalab")))
    for data in sets:
        totals = np.zeros((len(THEIRS), 2, 4))
        for seed in range(SEEDS):
            with TemporaryDirectory() as folder:
                faults = planted(data / "train", others, Path(folder), np.random.default_rng(seed))
                parts = find_parts([folder], FileSelector())
                found = audit(parts, Config(), LocalExecutor.on("cpu", cache=True))
            ours = {key: {f.path for f in found.findings if f.issue == key} for key in THEIRS}
            ours["duplicate"] |= {f.related for f in found.findings if f.issue == "duplicate"}
            tools = ours, of_datalab(found.samples)
            totals += [[tally(each[key], faults[key]) for each in tools] for key in THEIRS]
        show(
            data.name,
            *(f"{a / max(b, 1):.0%} / {c / d:.0%}" for a, b, c, d in totals.reshape(-1, 4)),
        )


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:])) if sys.argv[2:] else sys.exit(__doc__)
