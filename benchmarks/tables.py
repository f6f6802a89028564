"""Real tables, against PyOD's detectors. Needs pyod, pandas and rdata.

    python benchmarks/tables.py [FOLDER]

The tables are UCI's, as Debian's r-cran-mlbench and r-cran-kernlab hold them below FOLDER, which is
/usr/lib/R/site-library by default. openset gets each one as it is. PyOD gets it one-hot encoded,
with medians in the gaps, and standardized.

In the one-class task the largest class is known. In the open-set task half of the classes are.
Three fifths of the known rows are learned, up to 2,000, and each figure is the mean of three draws.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import rdata
from pyod.models.copod import COPOD
from pyod.models.ecod import ECOD
from pyod.models.gmm import GMM
from pyod.models.hbos import HBOS
from pyod.models.iforest import IForest
from pyod.models.knn import KNN
from pyod.models.lof import LOF
from pyod.models.ocsvm import OCSVM
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import StandardScaler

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
PEERS = [KNN, LOF, IForest, OCSVM, GMM, ECOD, COPOD, HBOS]
MOST_ROWS = 2000
DRAWS = 3


def table_named(name, folder):
    table = rdata.read_rda(next(folder.rglob(f"{name}.rda")))[name].reset_index(drop=True)
    table.columns = [str(column) for column in table.columns]
    return table, table.pop(TABLES[name]).astype(str).to_numpy()


def as_numbers(table, training):
    """Prepare a table as a careful user of PyOD would."""
    table = table.drop(columns="Id", errors="ignore")
    for name, column in table.select_dtypes("category").items():
        if column.cat.ordered:
            table[name] = column.cat.codes.where(column.notna())
    numbers = pd.get_dummies(table).astype(float)
    numbers = numbers.fillna(numbers.iloc[training].median()).to_numpy()
    return StandardScaler().fit(numbers[training]).transform(numbers)


def figures_of(table, labels, known, rng):
    ours = rng.permutation(np.flatnonzero(np.isin(labels, known)))
    others = rng.permutation(np.flatnonzero(~np.isin(labels, known)))[:MOST_ROWS]
    training, rest = np.split(ours, [min(MOST_ROWS, 3 * len(ours) // 5)])
    test = np.concatenate([rest[:MOST_ROWS], others])
    is_unknown = ~np.isin(labels[test], known)

    model = OneClassDetector() if len(known) == 1 else OpenSetClassifier()
    verdicts = model.fit(table.iloc[training], labels[training]).inspect(
        table.iloc[test], as_frame=True
    )
    # A row that gets an error counts as flagged, whether it is known or not.
    flagged = verdicts.is_unknown.fillna(True).to_numpy(bool)
    figures = {
        "caught": flagged[is_unknown].mean(),
        "false alarms": flagged[~is_unknown].mean(),
        "openset": roc_auc_score(is_unknown, verdicts.novelty.fillna(verdicts.novelty.max() + 1)),
    }
    numbers = as_numbers(table, training)
    for peer in PEERS:
        np.random.seed(0)  # for the peers that draw
        scores = peer().fit(numbers[training]).decision_function(numbers[test])
        figures[peer.__name__] = roc_auc_score(is_unknown, scores)
    return figures


def main(folder):
    rows = []
    for name in TABLES:
        table, labels = table_named(name, folder)
        classes = pd.Series(labels).value_counts().index.to_numpy()
        for rng in map(np.random.default_rng, range(DRAWS)):
            tasks = {"one class": classes[:1]}
            if len(classes) >= 4:
                tasks["open set"] = rng.permutation(classes)[: len(classes) // 2]
            for task, known in tasks.items():
                rows.append({"task": task, "table": name, **figures_of(table, labels, known, rng)})
    results = pd.DataFrame(rows).groupby(["task", "table"]).mean()
    results["best peer"] = results[[peer.__name__ for peer in PEERS]].max(axis=1)
    print(results.round(3).to_string())
    print(results.groupby("task").mean().round(3).to_string())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(Path(sys.argv[1] if sys.argv[1:] else "/usr/lib/R/site-library"))
