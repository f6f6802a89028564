"""The default on twelve tables of the UCI repository, beside PyOD's detectors.

openset gets each table as it is. PyOD gets it one-hot encoded, with medians in the gaps, and
standardised. In the one-class task the largest class is known. In the open-set task half of the
classes are. Three fifths of the known rows are learned, up to 2,000. A column that is named for a
detector holds its AUROC, and each figure is the mean of three draws.

It needs pyod, pandas and rdata, and the tables of Debian's r-cran-mlbench and r-cran-kernlab.
"""

import warnings
from importlib import import_module
from pathlib import Path
from typing import Annotated

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler
from typer import Argument

from benchmarks.helpers.command_line import command, require
from openset import OneClassDetector, OpenSetClassifier

# Each table's column of classes.
TABLES = {
    "BreastCancer": "Class",
    "Glass": "Type",
    "HouseVotes84": "Class",
    "Ionosphere": "Class",
    "LetterRecognition": "lettr",
    "PimaIndiansDiabetes2": "diabetes",
    "Satellite": "classes",
    "Shuttle": "Class",
    "Soybean": "Class",
    "spam": "type",
    "Vehicle": "Class",
    "Vowel": "Class",
}
PYOD_DETECTORS = ["KNN", "LOF", "IForest", "OCSVM", "GMM", "ECOD", "COPOD", "HBOS"]
MOST_ROWS = 2000  # of each part: training, known test rows and unknown test rows
FEWEST_CLASSES_FOR_OPEN_SET = 4
DRAWS = 3


def read_table(name, folder):
    """Return a table without its column of classes, and that column."""
    import rdata

    table = rdata.read_rda(next(folder.rglob(f"{name}.rda")))[name].reset_index(drop=True)
    table.columns = [str(column) for column in table.columns]
    labels = table.pop(TABLES[name]).astype(str).to_numpy()
    return table, labels


def prepare_for_pyod(table, training_rows):
    """Turn a table into standardised numbers, as a careful user of PyOD would."""
    import pandas as pd

    table = table.drop(columns="Id", errors="ignore")
    for name, column in table.select_dtypes("category").items():
        if column.cat.ordered:
            table[name] = column.cat.codes.where(column.notna())
    numbers = pd.get_dummies(table).astype(float)
    numbers = numbers.fillna(numbers.iloc[training_rows].median()).to_numpy()
    return StandardScaler().fit(numbers[training_rows]).transform(numbers)


def run_task(table, labels, known, rng):
    """Return openset's catch and false alarms, and every detector's AUROC, by their column."""
    known_rows = rng.permutation(np.flatnonzero(np.isin(labels, known)))
    unknown_rows = rng.permutation(np.flatnonzero(~np.isin(labels, known)))[:MOST_ROWS]
    training_rows, rest = np.split(known_rows, [min(MOST_ROWS, 3 * len(known_rows) // 5)])
    test_rows = np.concatenate([rest[:MOST_ROWS], unknown_rows])
    is_unknown = ~np.isin(labels[test_rows], known)

    estimator = OneClassDetector() if len(known) == 1 else OpenSetClassifier()
    estimator.fit(table.iloc[training_rows], labels[training_rows])
    verdicts = estimator.inspect(table.iloc[test_rows], as_frame=True)
    # A row that gets an error counts as flagged and as the strangest, whether it is known or not.
    flagged = verdicts.is_unknown.fillna(True).to_numpy(bool)
    novelty = verdicts.novelty.fillna(verdicts.novelty.max() + 1)
    figures = {
        "caught": flagged[is_unknown].mean(),
        "false alarms": flagged[~is_unknown].mean(),
        "openset": roc_auc_score(is_unknown, novelty),
    }
    numbers = prepare_for_pyod(table, training_rows)
    for name in PYOD_DETECTORS:
        detector_class = getattr(import_module(f"pyod.models.{name.lower()}"), name)
        np.random.seed(0)  # for the detectors that draw at random
        scores = detector_class().fit(numbers[training_rows]).decision_function(numbers[test_rows])
        figures[name] = roc_auc_score(is_unknown, scores)
    return figures


@command(__doc__)
def main(
    folder: Annotated[
        Path, Argument(metavar="FOLDER", exists=True, help="The .rda files lie somewhere below.")
    ] = Path("/usr/lib/R/site-library"),
) -> None:
    require("pandas", "pyod", "rdata")
    import pandas as pd

    warnings.simplefilter("ignore")
    runs = []
    for name in TABLES:
        table, labels = read_table(name, folder)
        largest_first = pd.Series(labels).value_counts().index.to_numpy()
        for seed in range(DRAWS):
            rng = np.random.default_rng(seed)
            tasks = {"one class": largest_first[:1]}
            if len(largest_first) >= FEWEST_CLASSES_FOR_OPEN_SET:
                tasks["open set"] = rng.permutation(largest_first)[: len(largest_first) // 2]
            for task, known in tasks.items():
                runs.append({"task": task, "table": name, **run_task(table, labels, known, rng)})
    results = pd.DataFrame(runs).groupby(["task", "table"]).mean()
    results["best peer"] = results[PYOD_DETECTORS].max(axis=1)
    print(results.round(3).to_string())
    print(results.groupby("task").mean().round(3).to_string())
