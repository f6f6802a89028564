"""A set whose pictures are encoded once, for the benchmarks that fit hundreds of models to it."""

from benchmarks.helpers.features import make_encoder
from benchmarks.helpers.protocols import KINDS, Outcome, read_protocol
from openset.encoders.encoding import encode
from openset.executors.executor import LocalExecutor
from openset.model.config import Config
from openset.workflows.fit import fit


class EncodedSet:
    """A set's tasks, and its pictures with all that the default encoder gives for them.

    Parameters
    ----------
    folder : Path
        The folder that holds train/, test/ and splits.json.

    Attributes
    ----------
    name : str
        The folder's name.
    tasks : dict of str to list of list of str
        For each kind of task, the known classes of each task.
    train, test : Samples
        The encoded pictures of the two folders.
    all : Samples
        The training pictures, followed by the test pictures.
    """

    def __init__(self, folder):
        protocols = {kind: read_protocol(folder, kind) for kind in KINDS}
        self.name = folder.name
        self.tasks = {kind: protocol.tasks for kind, protocol in protocols.items()}
        self.executor = LocalExecutor.on("cpu", cache=True)
        self.encoder = make_encoder(protocols["one-class"].train)
        self.train = self.encode(protocols["one-class"].train)
        self.test = self.encode(protocols["one-class"].test)
        self.all = self.train.joined(self.test)

    def encode(self, samples):
        """Return the samples with their features and thumbnails."""
        return encode(samples, self.encoder, self.executor, thumbnails=True)

    def training_pictures_of(self, classes):
        """Return the encoded training pictures of these classes."""
        return self.train[self.train.is_of_classes(classes)]

    def fit(self, samples, **choices):
        """Fit a model to encoded samples, as 'openset fit' would. ``choices`` go to its Config."""
        return fit(samples.with_classes(), Config(**choices), self.executor, self.encoder)


def judge_encoded(model, test):
    """Return a model's Outcome on encoded samples, at its own threshold."""
    scores = model.scores_of(test)
    return Outcome.of(~test.is_of_classes(model.classes), scores.novelty, model.flagged(scores))
