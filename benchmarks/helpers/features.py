"""A set's tasks as arrays of features, for the benchmarks that score the class token alone."""

from functools import cache
from typing import NamedTuple

import numpy as np

from benchmarks.helpers.protocols import read_protocol
from openset.encoders.encoding import encode
from openset.executors.executor import LocalExecutor
from openset.methods.registry import METHODS, resolve
from openset.modalities.image.modality import Images
from openset.model.config import Config
from openset.samples.table import Samples
from openset.workflows.fit import fit


class FeatureTask(NamedTuple):
    """One task, with the default encoder's features in place of the pictures.

    Attributes
    ----------
    known : list of str
        The classes that are known.
    train : ndarray of shape (n_train, n_features)
        The features of all the set's training pictures, whether their class is known or not.
    labels : ndarray of shape (n_train,)
        The name of each training picture's class.
    test : ndarray of shape (n_test, n_features)
        The features of all the set's test pictures.
    is_unknown : ndarray of shape (n_test,)
        Whether each test picture is of a class that is not known.
    """

    known: list[str]
    train: np.ndarray
    labels: np.ndarray
    test: np.ndarray
    is_unknown: np.ndarray


def make_encoder(samples, **choices):
    """Make the encoder that a fit of these pictures would use. ``choices`` go to its Config."""
    config = resolve(Config(**choices), 1)
    return METHODS[config.method].make_encoder(samples, Images, config)


def encode_cached(samples, encoder):
    """Return the samples with their features, from openset's cache or else from the CPU."""
    return encode(samples, encoder, LocalExecutor.on("cpu", cache=True))


@cache
def features_of(paths):
    """Return the default encoder's features for a tuple of paths, with one row a picture."""
    samples = Samples.of(paths)
    encoder = make_encoder(samples, settings={"precision": "auto"})
    return encode_cached(samples, encoder).embeddings


def read_feature_tasks(folder, kind):
    """Return a FeatureTask for each of a set's tasks of one kind."""
    protocol = read_protocol(folder, kind)
    train = features_of(tuple(protocol.train.sources))
    test = features_of(tuple(protocol.test.sources))
    labels = np.array(protocol.train.label_names)
    return [
        FeatureTask(known, train, labels, test, ~protocol.test.is_of_classes(known))
        for known in protocol.tasks
    ]


def fit_features(features, labels, **choices):
    """Fit a model to features, which it brings to unit length as it would a picture's."""
    config = Config(settings={"normalize": True}, **choices)
    return fit(Samples.of(features, labels.tolist()), config, LocalExecutor())
