"""The folders that a model knows are numbered, so that labels can be compared with its answers.

A class stands for the folder of its own name, and a cluster for the folder that most of its
samples came from.
"""

from collections import Counter
from typing import NamedTuple

import numpy as np

from openset.base.arrays import Ints
from openset.model.model import Model
from openset.model.verdict import UNKNOWN_NUMBER
from openset.samples.table import NO_LABEL, Samples, name_key


class FolderNumbers(NamedTuple):
    """The numbering by which true labels and a model's answers are compared.

    Attributes
    ----------
    by_name : dict of str to int
        The number of each known folder, by the ``name_key`` of its name.
    by_class : list of int
        For each of the model's classes, the number of the folder that it stands for.
    """

    by_name: dict[str, int]
    by_class: list[int]


def true_folder_numbers(model: Model, samples: Samples) -> Ints:
    """Translate the samples' labels into the numbers of the model's known folders.

    Parameters
    ----------
    model : Model
        The model whose folders are numbered by ``number_known_folders``.
    samples : Samples
        Labelled samples.

    Returns
    -------
    ndarray of shape (n_samples,)
        The number of each sample's folder, or -1 if the model does not know its label.
    """
    numbers = number_known_folders(model).by_name
    of_classes = np.array([numbers.get(name_key(name), UNKNOWN_NUMBER) for name in samples.classes])
    return of_classes[samples.labels]


def number_known_folders(model: Model) -> FolderNumbers:
    """Number the folders that a model knows, and say which folder each of its classes stands for.

    An ordinary class stands for the folder of its own name. A cluster stands for the folder that
    most of its labelled training samples came from.

    Parameters
    ----------
    model : Model
        A model of named classes, or of clusters.

    Returns
    -------
    FolderNumbers
        The folders are numbered in the order of their names.
    """
    origins = model.origins or [{str(name): 1} for name in model.classes]
    names = sorted({name_key(folder) for origin in origins for folder in origin})
    by_name = {name: number for number, name in enumerate(names)}
    by_class = []
    for origin in origins:
        labelled = {folder: count for folder, count in origin.items() if folder != NO_LABEL}
        commonest_folder, _ = Counter(labelled or origin).most_common(1)[0]
        by_class.append(by_name[name_key(commonest_folder)])
    return FolderNumbers(by_name, by_class)
