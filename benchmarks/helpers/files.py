"""A set's tasks as lists of files, for the benchmarks that call the estimators as a user does."""

from typing import NamedTuple

import numpy as np

from benchmarks.helpers.protocols import Outcome, read_protocol
from openset import OpenSetClassifier


class Files(NamedTuple):
    """Some files, and the name of each one's class."""

    paths: np.ndarray
    labels: np.ndarray

    def select(self, rows):
        """Keep the files at these positions, which may also be a mask or a slice."""
        return Files(self.paths[rows], self.labels[rows])

    def among(self, classes):
        """Keep the files of these classes."""
        return self.select(np.isin(self.labels, classes))

    def outside(self, classes):
        """Keep the files of all other classes."""
        return self.select(~np.isin(self.labels, classes))

    def draw(self, count, rng):
        """Keep at most so many files, chosen at random."""
        return self.select(rng.permutation(len(self.paths))[:count])

    def join(self, other):
        """Return these files, followed by the other ones."""
        return Files(np.append(self.paths, other.paths), np.append(self.labels, other.labels))


class FileTask(NamedTuple):
    """One task's known classes, with the set's training and test files of every class."""

    known: list[str]
    train: Files
    test: Files


def read_file_tasks(folder, kind):
    """Return a FileTask for each of a set's tasks of one kind."""
    protocol = read_protocol(folder, kind)
    train = Files(np.array(protocol.train.sources), np.array(protocol.train.label_names))
    test = Files(np.array(protocol.test.sources), np.array(protocol.test.label_names))
    return [FileTask(known, train, test) for known in protocol.tasks]


def fit_files(files, unknown=None, **parameters):
    """Fit a classifier on the CPU. ``unknown`` lists the paths of examples of the unknown."""
    classifier = OpenSetClassifier(cache=True, device="cpu", **parameters)
    return classifier.fit(files.paths.tolist(), files.labels, unknown=unknown)


def judge_files(classifier, files, *, adapt=False):
    """Return a classifier's Outcome on some files, at its own threshold."""
    verdicts = classifier.inspect(files.paths.tolist(), adapt=adapt)
    return Outcome.of(
        is_unknown=~np.isin(files.labels, classifier.classes_),
        novelty=np.array([verdict.novelty for verdict in verdicts]),
        flagged=np.array([verdict.is_unknown for verdict in verdicts]),
    )


def model_inside(estimator):
    """Return a fitted estimator's model, for the few facts that its public interface lacks."""
    return estimator._model
