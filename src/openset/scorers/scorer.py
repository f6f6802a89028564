"""The interface of a scorer, and how to write one.

A scorer learns from the features of known samples. For any sample it then gives a novelty score,
which is higher for a stranger sample, and a probability for each known class. It sets no threshold:
the ``conformal`` package does that by ranking the scores, so they may be on any scale.

To add a scorer:

1. In a file of its own, derive a frozen dataclass from ``Scorer``. Its fields hold all that it
   learns. Each is a NumPy array, or a dataclass of such fields, and so it is saved and loaded with
   no code of yours. Keep a single number as ``np.array(number)``.
2. Write ``fit`` and ``score``. ``fit`` may use scikit-learn or SciPy if it imports them inside the
   method, but ``score`` must need only NumPy.
3. If it has options, declare them in a subclass of ``Settings``, and name that in ``settings``.
   Users reach them with ``--set``.
4. Write ``to_onnx`` if models with this scorer are to be exported.
5. Give it a name in ``SCORERS``, in ``registry.py``. The tests in ``tests/scorers`` then check it
   against the rules that ``Scorer.fit`` and ``Scorer.score`` state.

The other members of ``Scorer`` have defaults that suit a scorer of embeddings. ``numerics`` has
neighbour search, kernels and a logistic regression, and ``general/knn.py`` is a short scorer to
copy.

Examples
--------
This is a whole scorer. Its novelty is the distance to the nearest class mean, in any p-norm.

>>> from dataclasses import dataclass
>>> from openset.scorers.numerics.geometry import probabilities_of
>>> class MinkowskiSettings(Settings):
...     power: float = 1.0
>>> @dataclass(frozen=True)
... class Minkowski(Scorer):
...     settings = MinkowskiSettings
...
...     means: np.ndarray
...     power: np.ndarray
...
...     @classmethod
...     def fit(cls, samples, settings, rng):
...         return cls(samples.centroids(), np.array(settings.power))
...
...     def score(self, features):
...         gaps = features[:, None] - self.means
...         distances = np.linalg.norm(gaps, ord=float(self.power), axis=2)
...         return Scores(distances.min(axis=1), probabilities_of(distances))
>>> embeddings = np.array([[0.0, 0.0], [2.0, 0.0], [10.0, 10.0]])
>>> known = Samples.of(embeddings, labels=["cat", "cat", "dog"])
>>> scorer = Minkowski.fit(known, MinkowskiSettings(), np.random.default_rng(0))
>>> scores = scorer.score(np.array([[1.0, 1.0], [30.0, 10.0]]))
>>> scores.novelty.tolist()
[1.0, 20.0]
>>> scores.closest.tolist()
[0, 1]
>>> list(to_arrays(scorer, "scorer"))
['scorer.means', 'scorer.power']
"""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, NamedTuple, Self, TypeVar, get_type_hints

import numpy as np
from pydantic import Field

from openset.base.arrays import Array, Floats, Ints
from openset.base.graph_builder import GraphBuilder
from openset.base.settings import Settings
from openset.samples.outputs import EMBEDDING, Output
from openset.samples.table import Samples

T = TypeVar("T")

# The metadata of a scorer's field that a model file does not keep. Such a field needs a default:
# ``field(default=None, metadata=UNSTORED)``.
UNSTORED = {"stored": False}


class SlackSettings(Settings):
    """The settings of a scorer that draws a boundary around most of the training samples.

    Attributes
    ----------
    nu : float, default=0.1
        The share of the training samples that may be left outside the boundary.
    """

    nu: float = Field(0.1, gt=0, lt=1)


class Scores(NamedTuple):
    """What a scorer says about some samples. Only the first two fields are required.

    Attributes
    ----------
    novelty : ndarray of shape (n_samples,)
        The anomaly score, which is finite, and higher for a stranger sample.
    probabilities : ndarray of shape (n_samples, n_classes)
        The probability of each known class, by its number. Each row sums to one.
    maps : sequence of ndarray of shape (n_rows, n_columns), or None, default=None
        Each picture's anomaly map, with a score for each patch of its grid.
    reasons : sequence of str, or None, default=None
        For each sample, the evidence that counts most against it, in words for the user.
    signatures : ndarray of shape (n_samples, width), or None, default=None
        A vector for what each sample's fault looks like, by which like faults are matched. None
        means that the embedding serves for that.
    """

    novelty: Floats
    probabilities: Floats
    maps: Sequence[Floats] | None = None
    reasons: Sequence[str] | None = None
    signatures: Floats | None = None

    @property
    def closest(self) -> Ints:
        """The number of each sample's most probable class."""
        closest: Ints = self.probabilities.argmax(axis=1)
        return closest

    @property
    def rivalry(self) -> Floats:
        """Each sample's second highest class probability, as a share of its highest."""
        if self.probabilities.shape[1] < 2:
            return np.zeros(len(self.probabilities))
        second, first = np.partition(self.probabilities, -2, axis=1)[:, -2:].T
        rivalry: Floats = second.astype(np.float64) / first
        return rivalry


class Written(NamedTuple):
    """The names of the tensors that hold one sample's results in an ONNX graph.

    Attributes
    ----------
    novelty : str
        The novelty score, a float64 scalar.
    label : str
        The number of the closest class, an int64 scalar.
    anomaly_map : str or None, default=None
        The anomaly map, if the scorer draws one.
    logits : str or None, default=None
        The logit of each class. A scorer must give these if a ``Blended`` wrapper is to add more
        evidence to them.
    """

    novelty: str
    label: str
    anomaly_map: str | None = None
    logits: str | None = None


class Scorer(ABC):
    """The base class of all scorers. The module's docstring shows how to write one.

    A scorer is a frozen dataclass whose fields are arrays, or dataclasses of arrays. The field
    names are part of the model file's format, so renaming one breaks saved models.

    The attributes below belong to the class, and are not fields. Override them with no annotation.

    Attributes
    ----------
    settings : type of Settings
        The class of the options that ``fit`` takes. By default there are none.
    needs : tuple of str
        The names of the encoder's outputs that the scorer reads, by default only the embedding. A
        scorer that needs others overrides ``score_outputs``.
    cross_fits : bool
        Whether one call of ``fit`` also scores each training row without that row's fold. Such a
        scorer gives those scores in ``cross_fitted``, and is not fitted again for each fold.
    faint_unknowns : bool
        Whether unknowns differ only slightly from known samples, as faulty parts do from good ones,
        and form no classes of their own. Examples of the unknown are then not told from known
        samples by a regression on embeddings, and no known class is tried as a stand-in for them.
    maps_from : str or None
        The name of the encoder's output from which the scorer draws anomaly maps, or None if it
        draws none.
    unrelated_novelty : float or None
        A novelty that nearly all unrelated photographs exceed, or None if the score has no such
        fixed level. It caps the threshold where there are very few calibration samples.
    """

    settings: ClassVar[type[Settings]] = Settings
    needs: ClassVar[tuple[str, ...]] = (EMBEDDING,)
    cross_fits: ClassVar[bool] = False
    faint_unknowns: ClassVar[bool] = False
    maps_from: ClassVar[str | None] = None
    unrelated_novelty: ClassVar[float | None] = None

    @classmethod
    @abstractmethod
    def fit(cls, samples: Samples, settings: Any, rng: np.random.Generator) -> Self:
        """Learn from known samples, and return a new scorer.

        Calibration calls this several times, each time without some of the rows, and ranks the
        final scorer's scores among those of the others. So the scale of the novelty must be much
        the same from one fit to the next. It must work from one row a class upward.

        Parameters
        ----------
        samples : Samples
            The training rows, in any order. ``samples.embeddings`` has the shape (n_samples,
            n_features). ``samples.labels`` numbers the classes from 0 to ``samples.class_count -
            1``, and every class has a row. Rows that share a number in ``samples.groups`` are not
            independent.
        settings : Settings
            The user's options, as an instance of ``cls.settings``.
        rng : numpy.random.Generator
            The source of all random draws, so that the same seed gives the same scorer.

        Returns
        -------
        Scorer
            The fitted scorer.
        """

    @abstractmethod
    def score(self, features: Floats) -> Scores:
        """Give each sample a novelty score and class probabilities.

        Each row must be scored alone. If a score depended on a statistic of the batch, new samples
        would not be scored as the calibration samples were, and the false-alarm rate would not
        hold.

        Parameters
        ----------
        features : ndarray of shape (n_samples, n_features)
            The samples' embeddings, in single or double precision.

        Returns
        -------
        Scores
            The results, in the order of the rows.
        """

    def score_outputs(self, outputs: Mapping[str, Output]) -> Scores:
        """Score samples from all of the encoder's outputs. This is what a model calls.

        By default it passes the embeddings to ``score``.

        Parameters
        ----------
        outputs : mapping of str to Output
            The samples' outputs by name, which include those that ``needs`` lists.

        Returns
        -------
        Scores
            The results, in the order of the rows.
        """
        return self.score(outputs[EMBEDDING].array)

    def features(self, embeddings: Floats) -> Floats:
        """Map embeddings into the space in which the scorer measures distances.

        This serves to compare and to draw samples as the scorer sees them. By default it changes
        nothing.

        Parameters
        ----------
        embeddings : ndarray of shape (n_samples, n_features)
            The embeddings, as ``score`` takes them.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
            The same samples after any mapping that the scorer has learned.
        """
        return embeddings

    def cross_fitted(self) -> Scores | None:
        """Give the held-out scores of the training rows, if the scorer ``cross_fits``.

        Returns
        -------
        Scores or None
            The scores of the rows that ``fit`` was given, each made without the row's own group.
            None if the scorer does not cross-fit, or was loaded from a file.
        """
        return None

    def outputs_to_keep(self, samples: Samples) -> dict[str, Output]:
        """Choose what a model must store of large outputs, so that it can be fitted again.

        A model always keeps its examples' embeddings. Patches are too large to keep whole, so a
        scorer that reads them says here which of them it needs.

        Parameters
        ----------
        samples : Samples
            The examples that the model will keep, with all their outputs.

        Returns
        -------
        dict of str to Output
            The reduced outputs by name, with a row for each example. By default there are none.
        """
        return {}

    def lone_novelty(self) -> float:
        """Guess the novelty of new known samples, for a scorer that was fitted on only one.

        Nothing can be held out from one sample, so this takes the place of the calibration scores.

        Returns
        -------
        float
            The usual novelty of a sample like that one. By default it is 0.
        """
        return 0.0

    def to_onnx(self, g: GraphBuilder, x: str) -> tuple[str, str]:
        """Write ``score`` for one sample in an ONNX graph. This is optional.

        Each call such as ``g.Sub(x, self.means)`` adds the ONNX operator of that name to the graph,
        and returns the name of its result. Arrays become constants. A Python float becomes float32,
        so write ``np.float64(2)``, and ``g.double(array)`` for an array that may be in single
        precision.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        x : str
            The name of the sample's embedding, a float64 vector of shape (n_features,).

        Returns
        -------
        novelty : str
            The name of the novelty score, a float64 scalar.
        label : str
            The name of the closest class's number, an int64 scalar.

        Raises
        ------
        NotImplementedError
            If the scorer does not override this method.
        """
        raise NotImplementedError

    def outputs_to_onnx(self, g: GraphBuilder, outputs: Mapping[str, str]) -> Written:
        """Write ``score_outputs`` for one sample in an ONNX graph. This is what an export calls.

        By default it passes the embedding to ``to_onnx``. Override it instead of that method to
        read other outputs, or to give an anomaly map or logits.

        Parameters
        ----------
        g : GraphBuilder
            The graph to add the nodes to.
        outputs : mapping of str to str
            For each of the encoder's outputs, the name of its tensor. The embedding is in float64.

        Returns
        -------
        Written
            The names of the results.
        """
        novelty, label = self.to_onnx(g, outputs[EMBEDDING])
        return Written(novelty, label)

    @classmethod
    def exports(cls) -> bool:
        """Tell whether the scorer can be written in an ONNX graph.

        Returns
        -------
        bool
            True if it overrides ``to_onnx`` or ``outputs_to_onnx``.
        """
        return cls.to_onnx != Scorer.to_onnx or cls.outputs_to_onnx != Scorer.outputs_to_onnx


def to_arrays(state: Any, prefix: str) -> dict[str, Array]:
    """Flatten a scorer, or any dataclass of arrays, into named arrays for a model file.

    Parameters
    ----------
    state : dataclass instance or array-like
        What to store. Fields that are marked ``UNSTORED`` are left out.
    prefix : str
        The start of every name.

    Returns
    -------
    dict of str to ndarray
        Each array under its path of field names, such as "scorer.points.rows".
    """
    if not is_dataclass(state):
        return {prefix: np.asarray(state)}
    arrays: dict[str, Array] = {}
    for name in _stored_fields(state):
        arrays |= to_arrays(getattr(state, name), f"{prefix}.{name}")
    return arrays


def from_arrays(kind: type[T], arrays: Mapping[str, Array], prefix: str, **given: Any) -> T:
    """Rebuild a dataclass from the named arrays that ``to_arrays`` made.

    Parameters
    ----------
    kind : type
        The dataclass to build. Its annotations tell which fields are dataclasses themselves.
    arrays : mapping of str to ndarray
        The stored arrays, among which there may be others.
    prefix : str
        The prefix that the dataclass was stored under.
    **given
        Values for fields that are not to be read from the arrays, such as a wrapper's inner scorer.

    Returns
    -------
    object
        An instance of ``kind``.

    Raises
    ------
    KeyError
        If an array is missing.
    """
    assert is_dataclass(kind)
    field_types = get_type_hints(kind)
    values = dict(given)
    for name in _stored_fields(kind):
        if name in given:
            continue
        key = f"{prefix}.{name}"
        field_type = field_types[name]
        if isinstance(field_type, type) and is_dataclass(field_type):
            values[name] = from_arrays(field_type, arrays, key)
        else:
            values[name] = arrays[key]
    return kind(**values)


def _stored_fields(state: Any) -> list[str]:
    """List the names of a dataclass's fields, except those that are marked ``UNSTORED``."""
    return [field.name for field in fields(state) if field.metadata != UNSTORED]
