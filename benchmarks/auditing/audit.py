"""The outliers, wrong labels and copies that audit finds, beside cleanlab's Datalab.

Up to 600 pictures of each training folder get 3% outliers, 5% wrong labels and 3% copies, under
three seeds. A copy is exact, resized or saved again, and counts as found if either file of its pair
is named. Datalab gets openset's features, and out-of-sample probabilities from a logistic
regression, as in its tutorials. A cell is precision / recall.

It needs cleanlab[datalab].
"""

import math
import shutil
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, NamedTuple

import numpy as np
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import normalize
from typer import Argument

from benchmarks.helpers.command_line import TrainingSets, command, require
from benchmarks.helpers.markdown import print_row
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.workflows.audit import audit, find_parts

SEEDS = range(3)
MOST_PICTURES = 600
TOOLS = ("openset", "Datalab")
# openset's name for each issue, and Datalab's.
ISSUES = {"outlier": "outlier", "label": "label", "duplicate": "near_duplicate"}


class Tally(NamedTuple):
    """The counts from which one tool's precision and recall of one issue follow."""

    named_rightly: int
    named: int
    found: int
    planted: int

    @classmethod
    def of(cls, named, faults):
        """Compare the paths that a tool named with the faults, each of which is a set of paths."""
        faulty_paths = set().union(*faults)
        found = sum(not named.isdisjoint(fault) for fault in faults)
        return cls(len(named & faulty_paths), len(named), found, len(faults))

    def __str__(self):
        return f"{self.named_rightly / max(self.named, 1):.0%} / {self.found / self.planted:.0%}"


def write_copy(path, number):
    """Copy a picture and return the copy's path. By turns it is exact, saved again, or resized."""
    target = path.with_stem(f"{number}-copy")
    if number % 3 == 0:
        return shutil.copy(path, target)
    image = Image.open(path).convert("RGB")
    if number % 3 == 2:
        image = image.resize((image.width * 3 // 4, image.height * 3 // 4))
    target = target.with_suffix(".jpg")
    image.save(target, quality=80)
    return target


def plant_faults(train, others, folder, rng):
    """Write a faulty copy of a training folder. Return each issue's faults, as sets of paths."""
    files = sorted(train.glob("*/*"))
    files = rng.permutation(files[:: math.ceil(len(files) / MOST_PICTURES)]).tolist()
    classes = sorted({file.parent.name for file in files})
    mislabelled_count = len(files) // 20
    copy_count = outlier_count = len(files) * 3 // 100
    faults: dict[str, list[set[str]]] = {issue: [] for issue in ISSUES}
    for name in classes:
        (folder / name).mkdir()
    for number, file in enumerate(files):
        label = file.parent.name
        is_mislabelled = number < mislabelled_count
        if is_mislabelled:
            label = rng.choice([name for name in classes if name != label])
        path = shutil.copy(file, folder / label / f"{number}{file.suffix}")
        if is_mislabelled:
            faults["label"].append({str(path)})
        if number >= len(files) - copy_count:
            faults["duplicate"].append({str(path), str(write_copy(path, number))})
    outliers = rng.choice(sorted(others.glob("*/*")), outlier_count, replace=False)
    for number, file in enumerate(outliers):
        usual = Image.open(files[number])  # whose colours and size the outlier takes
        path = folder / rng.choice(classes) / f"other-{number}.png"
        Image.open(file).convert(usual.mode).resize(usual.size).save(path)
        faults["outlier"].append({str(path)})
    return faults


def named_by_openset(findings):
    """Return the paths that are named for each issue. A copy names both files of its pair."""
    named: dict[str, set[str]] = {issue: set() for issue in ISSUES}
    for finding in findings:
        if finding.issue in ISSUES:
            named[finding.issue].add(finding.path)
        if finding.issue == "duplicate":
            named["duplicate"].add(finding.related)
    return named


def named_by_datalab(samples):
    """Return the paths that are named for each issue."""
    from cleanlab import Datalab

    features = normalize(samples.embeddings)
    regression = LogisticRegression(C=30, max_iter=1000)
    probabilities = cross_val_predict(
        regression, features, samples.labels, cv=5, method="predict_proba"
    )
    lab = Datalab({"label": samples.labels}, label_name="label", verbosity=0)
    issue_types: dict[str, dict] = {name: {} for name in ISSUES.values()}
    lab.find_issues(features=features, pred_probs=probabilities, issue_types=issue_types)
    paths = np.array(samples.ids)
    return {
        issue: set(paths[lab.get_issues(name)[f"is_{name}_issue"]])
        for issue, name in ISSUES.items()
    }


def run_trial(data, others, seed):
    """Return a Tally for each issue and tool, in the order of the columns."""
    with TemporaryDirectory() as folder:
        faults = plant_faults(data / "train", others, Path(folder), np.random.default_rng(seed))
        parts = find_parts([folder], FileSelector())
        result = audit(parts, Config(), LocalExecutor.on("cpu", cache=True))
    by_tool = named_by_openset(result.findings), named_by_datalab(result.samples)
    return [Tally.of(named[issue], faults[issue]) for issue in ISSUES for named in by_tool]


@command(__doc__)
def main(
    others: Annotated[
        Path, Argument(metavar="OTHERS", exists=True, help="Subfolders of unrelated photos.")
    ],
    sets: TrainingSets,
) -> None:
    require("cleanlab")
    warnings.simplefilter("ignore")
    print_row("", *(f"{issue}, {tool}" for issue in ISSUES for tool in TOOLS))
    for data in sets:
        totals = np.sum([run_trial(data, others, seed) for seed in SEEDS], axis=0)
        print_row(data.name, *(str(Tally(*counts)) for counts in totals))
