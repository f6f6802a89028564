"""The estimator that names a sample's class, or says that the sample is of no known class."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin

from openset.base.arrays import Array, Floats
from openset.base.errors import OpensetError
from openset.estimators.inputs import labels_in, path_in
from openset.estimators.outputs import Reporting
from openset.model.model import Model
from openset.samples.folders import find_classes
from openset.samples.table import name_key

# The label that samples in memory have until they are clustered.
_UNLABELLED = "unlabelled"


class OpenSetClassifier(ClassifierMixin, Reporting):  # type: ignore[misc]
    """A classifier that answers "unknown" for a sample unlike any class that it has learned.

    An ordinary classifier names one of its classes whatever it is shown. This one also gives each
    sample a novelty score, and calls it unknown if the score is above a threshold. The threshold is
    set on known samples that the scorer was not fitted on, so that about the share ``false_alarm``
    of new known samples is called unknown. No examples of the unknown are needed.

    The samples may be images, call graphs, or the rows of a table. Most parameters are the flags of
    ``openset fit`` with the same names, and the defaults suit most data.

    Parameters
    ----------
    false_alarm : float, default=0.05
        The share of known samples that may be called unknown. A higher rate catches more
        unknowns, and at 0 nothing is flagged. A rate of 5% takes at least 19 independent
        samples, and 1% takes 99. Left at its default, the rate is the preset's, which is 0.01
        for ``method="fd", preset="paper"``. A change applies without fitting again.
    method : str, default="auto"
        How a sample is turned into an embedding, the row of numbers that stands for it.

        - ``"auto"``: a pretrained network for images, with the scorer that suits the data.
        - ``"frozen"``: the same network, with nearest neighbours as the scorer.
        - ``"patch"``: each small patch of an image, to find and locate defects.
        - ``"doc"``: Deep One-Class classification, which adapts a pretrained network.
        - ``"binary"``: DOC's baseline, trained to tell your samples from a reference set.
        - ``"fd"``: Feature Decoupling, which trains a small network from nothing.
        - ``"autoencoder"``: that small network, scored by how badly it rebuilds a sample.
    preset : {"default", "fast", "best", "paper"}, default="default"
        The settings to start from. ``"fast"`` uses smaller images or fewer training steps.
        ``"best"`` joins two larger networks, and is only for the method ``"auto"``.
        ``"paper"`` is the published recipe, which every method but ``"auto"`` and ``"patch"`` has.
    scorer : str or object, default=None
        The rule that gives an embedding its novelty score, such as ``"knn"``,
        ``"mahalanobis"`` or ``"support"``. None lets the method choose. An object of your own
        needs ``fit(X)``, and either ``score_samples(X)`` (higher is more usual, as in
        scikit-learn) or ``decision_function(X)`` (higher is stranger, as in PyOD). A model
        with such an object cannot be saved or exported.
    backbone : str, path, torch.nn.Module or callable, default=None
        The pretrained network for images: ``"dinov2-small"``, ``"dinov2-base"``,
        ``"dinov2-large"``, ``"siglip-base"``, any timm name, or a ``.safetensors`` file. Named
        weights are downloaded on first use. None is the preset's network, usually
        ``"dinov2-small"``, and no network for ``"fd"`` and ``"autoencoder"``. With ``"auto"``
        and ``"frozen"`` it may also be a module, or a function from a list of Pillow images to
        an array with a row for each. A model with a function cannot be saved or exported.
    size : int, default=None
        The side, in pixels, of the square that images are resized to. Smaller is faster. None
        leaves it to the preset and the backbone.
    clusters : int or "auto", default=None
        Ignore the labels and find this many classes by clustering. ``"auto"`` also chooses how
        many. With None, the classes come from the labels.
    tune : bool, default=False
        Whether to train the backbone's last blocks on your classes. A trial comes first, and
        nothing is trained unless that shows a gain. It needs PyTorch and the method ``"auto"``.
    per_class : bool, default=False
        Whether to give each class a threshold of its own, so that the false-alarm rate holds
        within each class and not only over all. The method ``"patch"`` does so anyway.
    keep_suspects : bool, default=False
        Whether to learn even the training samples that clearly do not belong with the others.
        By default they are set aside, and listed in ``suspects_``.
    ignore : str or path, default=None
        An image file that is white where the frame should be left out, such as over a clock.
    label_column : str, default=None
        The column of a table that holds the classes. With None, a column with a name such as
        ``label`` is taken.
    drop_columns : sequence of str, default=None
        Columns of a table to leave out, besides the times, counters, identifiers and free
        text that are left out anyway.
    keep_columns : sequence of str, default=None
        Columns of a table to use, although they look like times, counters or identifiers.
    classifier : str, path or object, default=None
        A trained classifier of your own: an ONNX file, a ``torch.nn.Module`` or a fitted
        scikit-learn classifier. Its answers are kept, and the model only adds "unknown".
    preprocess : dict, default=None
        How images are prepared for ``classifier``, as in
        ``{"resize": (224, 224), "mean": 0.5, "std": 0.5}``. Those three steps must be stated,
        and ``crop``, ``scale``, ``filter`` and ``colours`` may be.
    reference : str or path, default=None
        For ``"doc"`` and ``"binary"``: a folder of images of many other things. With None,
        generated images of random shapes stand in for it.
    pretext : {"fd", "dtae", "rotnet", "barlow", "none"}, default=None
        For ``"fd"``: the task that the network is pre-trained on, without labels. None means
        ``"fd"``, whereas ``"none"`` skips the pre-training.
    loss : {"ce", "triplet"}, default=None
        For ``"fd"``: the loss that the network is then fine-tuned with, cross-entropy or the
        triplet loss. None means ``"ce"``.
    steps : int, default=None
        The number of training steps in each stage, for ``tune`` and for the methods that train
        a network. None lets the method choose.
    settings : dict, default=None
        Further settings of the method or the scorer, as ``--set`` takes them on the command
        line, such as ``{"calibration": "held-out"}``.
    random_state : int, RandomState instance or None, default=0
        The seed of every random choice, so that the same number gives the same model. From a
        ``RandomState``, or with None from NumPy's global one, each fit draws a new seed.
    thumbnails : bool, default=True
        Whether to keep a small picture of each training image, which reports show. With False,
        neither the model nor the cache holds any.
    device : {"auto", "cpu", "cuda", "mps"}, default="auto"
        Where the network runs. ``"auto"`` takes a GPU where that is faster. A change applies
        without fitting again.
    cache : bool, default=None
        Whether to keep embeddings on disk, so that no file is encoded twice. None means on
        for ``fit``, ``add``, ``calibrate`` and ``evaluate``, and off for predicting. A change
        applies without fitting again.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The known classes, in the order of the columns of ``predict_proba``.
    n_features_in_ : int
        The number of columns seen in ``fit``. It exists only if ``X`` was a table.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It exists only if the table's columns had names.
    suspects_ : list of dict
        The training samples to check, because they look mislabelled or out of place. Each has a
        ``path``, a ``label``, a ``reason``, and whether it was ``set_aside``.
    expected_catch_ : float or None
        An estimate of the share of unknown samples that will be caught, found by hiding known
        classes in turn. None where there is no estimate, as with fewer than three classes.
    model_id_ : str or None
        The id by which logs and exports name the model. None if the model cannot be saved.
    trade_off_ : list of dict
        The share of unknown samples that is missed at each of several false-alarm rates. It
        exists only after ``calibrate``, and is empty if that was given no unknown samples.

    See Also
    --------
    OneClassDetector : Tell normal samples from anomalies, without labels.
    load : Open a saved model.

    Examples
    --------
    >>> import numpy as np
    >>> from openset import OpenSetClassifier
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (50, 2)), rng.normal(8, 1, (50, 2))])
    >>> y = ["cat"] * 50 + ["dog"] * 50
    >>> model = OpenSetClassifier().fit(X, y)
    >>> model.predict([[0, 0], [8, 8], [-20, 30]]).tolist()
    ['cat', 'dog', 'unknown']

    For images, give a folder that has a subfolder for each class:

    >>> shop = OpenSetClassifier(false_alarm=0.01).fit("photos")  # doctest: +SKIP
    >>> labels = shop.predict(["new.jpg"])  # doctest: +SKIP
    """

    _kind = "classifier"

    def fit(self, X: Any, y: Any = None, groups: Any = None, *, unknown: Any = None) -> Self:
        """Learn the known classes, and set the threshold past which a sample is unknown.

        Parameters
        ----------
        X : path, sequence or table
            The training samples, in one of these forms:

            - a folder, whose subfolders are the classes;
            - a sequence of paths, Pillow images, arrays of pixels in RGB order, NetworkX graphs
              or adjacency matrices;
            - a table of shape (n_samples, n_features), as a file, a DataFrame, a list of
              dictionaries, a 2-D array or a sparse matrix.
        y : array-like of shape (n_samples,), default=None
            Each sample's class. Leave it out if ``X`` is the path of a folder or a file, if a
            column of the table holds the classes, or with ``clusters``.
        groups : array-like of shape (n_samples,), default=None
            A name for each sample's group, or None for a sample in no group. Samples that are not
            independent, such as the frames of one video, should share a name. A group is never
            split between training and calibration, which would cause too many false alarms.
        unknown : path, sequence or table, default=None
            Examples of what should be called unknown, in any form that ``X`` takes. They help
            to catch samples like them.

        Returns
        -------
        OpenSetClassifier
            This estimator, fitted.

        Raises
        ------
        OpensetError
            If labels are missing, there are too few readable samples, or a parameter is not
            valid for these samples.

        Warns
        -----
        OpensetWarning
            If samples or columns were left out, or there are too few samples for ``false_alarm``.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OpenSetClassifier
        >>> rng = np.random.default_rng(0)
        >>> X = np.vstack([rng.normal(0, 1, (50, 2)), rng.normal(8, 1, (50, 2))])
        >>> y = ["cat"] * 50 + ["dog"] * 50
        >>> model = OpenSetClassifier().fit(X, y)
        >>> model.classes_.tolist()
        ['cat', 'dog']
        """
        if (folder := path_in(X)) is not None:
            if y is not None:
                raise OpensetError(
                    "a folder's subfolders are its labels; leave y out, or give paths"
                )
            samples = find_classes(folder, self._new_selector(), pooled=self.clusters is not None)
        else:
            labels_are_a_column = y is None and self.clusters is None
            samples = self._in_memory(X, self._new_selector(), labelled=labels_are_a_column)
            if y is not None:
                samples = samples.with_labels(labels_in(y, len(samples)))
            elif self.clusters is not None:
                samples = samples.with_labels([_UNLABELLED] * len(samples))
            elif not samples.classes:
                raise OpensetError(
                    "OpenSetClassifier requires y to be passed, but the target y is None; "
                    "give labels or label_column, set clusters, or use OneClassDetector"
                )
        self._fit(samples, groups, unknown)
        return self

    def predict(
        self, X: Any, *, adapt: bool = False, false_discovery: float | None = None
    ) -> Array:
        """Name each sample's class, or say that it is unknown.

        Parameters
        ----------
        X : path, sequence or table
            The samples to judge: a file, a folder, or any other form that ``fit`` takes. A
            folder's files come in sorted order.
        adapt : bool, default=False
            Whether to learn from ``X`` itself what its unknown samples look like. That catches
            more where many are alike, and makes each answer depend on the rest of ``X``.
        false_discovery : float, default=None
            Set the threshold so that at most this share of the flagged samples is expected to be
            false alarms. It replaces ``false_alarm``, and each answer depends on the rest of ``X``.

        Returns
        -------
        ndarray of shape (n_samples,)
            One of ``classes_`` for each known sample. An unknown sample gets ``"unknown"`` if the
            classes are strings, and -1 if they are numbers.

        Raises
        ------
        OpensetError
            If a sample cannot be read, or is not of the kind that the model was fitted on.

        See Also
        --------
        inspect : Give the score and the closest class too, and go on past unreadable samples.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OpenSetClassifier
        >>> rng = np.random.default_rng(0)
        >>> X = np.vstack([rng.normal(0, 1, (50, 2)), rng.normal(8, 1, (50, 2))])
        >>> y = ["cat"] * 50 + ["dog"] * 50
        >>> model = OpenSetClassifier().fit(X, y)
        >>> model.predict([[8, 8], [-20, 30]]).tolist()
        ['dog', 'unknown']
        """
        labels = [verdict.label for verdict in self._verdicts(X, adapt, false_discovery)]
        # The type is that of all the possible answers, whichever of them this batch has.
        possible_labels = np.array([*self.classes_.tolist(), self._model.unknown_label])
        return np.array(labels, possible_labels.dtype)

    def predict_proba(self, X: Any) -> Floats:
        """Estimate the probability of each class, supposing that the sample is of a known class.

        The probabilities are not calibrated, and do not show whether a sample is unknown: an
        unknown sample may get a high one. Use ``predict`` or ``score_samples`` for that.

        Parameters
        ----------
        X : path, sequence or table
            The samples to judge: a file, a folder, or any other form that ``fit`` takes. A
            folder's files come in sorted order.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            A row for each sample that sums to 1, in the order of ``classes_``.

        Raises
        ------
        OpensetError
            If a sample cannot be read, or is not of the kind that the model was fitted on.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OpenSetClassifier
        >>> rng = np.random.default_rng(0)
        >>> X = np.vstack([rng.normal(0, 1, (50, 2)), rng.normal(8, 1, (50, 2))])
        >>> y = ["cat"] * 50 + ["dog"] * 50
        >>> model = OpenSetClassifier().fit(X, y)
        >>> probabilities = model.predict_proba([[0, 0], [8, 8]])
        >>> model.classes_[probabilities.argmax(axis=1)].tolist()
        ['cat', 'dog']
        """
        return np.array([prediction.probabilities for prediction in self._predictions(X)], float)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Measure the accuracy, where "unknown" is the right answer for a class never learned.

        Parameters
        ----------
        X : path, sequence or table
            The samples to judge: a file, a folder, or any other form that ``fit`` takes. A
            folder's files come in sorted order.
        y : array-like of shape (n_samples,)
            The true labels. Any label that is not in ``classes_`` stands for an unknown sample.
        sample_weight : array-like of shape (n_samples,), default=None
            How much each sample counts. With None, all count alike.

        Returns
        -------
        float
            The share of right answers, from 0 to 1.

        Raises
        ------
        OpensetError
            If a sample cannot be read, or ``y`` has not one label for each sample.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OpenSetClassifier
        >>> rng = np.random.default_rng(0)
        >>> X = np.vstack([rng.normal(0, 1, (50, 2)), rng.normal(8, 1, (50, 2))])
        >>> y = ["cat"] * 50 + ["dog"] * 50
        >>> model = OpenSetClassifier().fit(X, y)
        >>> model.score([[0, 0], [-20, 30]], ["cat", "fox"])
        1.0
        """
        answers = self.predict(X).tolist()
        # A label matches a class as it is, or as text, so that "1" matches the class 1.
        classes = {key: name for name in self._model.classes for key in (name, name_key(name))}
        labels = labels_in(y, len(answers))
        true_classes = (classes.get(label, classes.get(name_key(label))) for label in labels)
        truth = (self._model.unknown_label if name is None else name for name in true_classes)
        right = [answer == name for answer, name in zip(answers, truth, strict=True)]
        return float(np.average(right, weights=sample_weight))

    def _adopt(self, model: Model) -> None:
        super()._adopt(model)
        self.classes_ = np.array(model.classes)
