"""The estimator that tells normal samples from anomalies, after seeing only normal ones."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import OutlierMixin
from sklearn.utils.validation import check_is_fitted

from openset.base.arrays import Floats, Ints
from openset.base.errors import OpensetError
from openset.estimators.inputs import path_in
from openset.estimators.outputs import Reporting
from openset.model.verdict import UNKNOWN
from openset.samples.folders import find_classes
from openset.samples.table import Label

_NORMAL = "normal"


class OneClassDetector(OutlierMixin, Reporting):  # type: ignore[misc]
    """An anomaly detector that learns from normal samples alone, at a chosen false-alarm rate.

    Like scikit-learn's outlier detectors, it answers +1 for a sample like those that it was fitted
    on, and -1 for any other. The threshold is set on normal samples that the scorer was not fitted
    on, so that about the share ``false_alarm`` of new normal samples gets -1.

    The samples may be images, call graphs, or the rows of a table. Most parameters are the flags of
    ``openset fit`` with the same names, and the defaults suit most data. To find small defects in
    pictures of parts, use ``method="patch"``.

    Parameters
    ----------
    false_alarm : float, default=0.05
        The share of normal samples that may be flagged as anomalies. A higher rate catches more
        anomalies, and at 0 nothing is flagged. A rate of 5% takes at least 19 independent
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
        Divide the normal samples into this many clusters, and learn each as a class. ``"auto"``
        also chooses how many. With None, they are all one class.
    tune : bool, default=False
        Whether to train the backbone's last blocks on your samples. Nothing is trained unless a
        trial on the ``unknown`` examples of ``fit`` shows a gain, or ``settings`` has a ``mix``.
        It needs PyTorch and the method ``"auto"``.
    per_class : bool, default=False
        With ``clusters``: whether to give each cluster a threshold of its own, so that the
        false-alarm rate holds within each cluster and not only over all.
    keep_suspects : bool, default=False
        Whether to learn even the training samples that clearly do not belong with the others.
        By default they are set aside, and listed in ``suspects_``.
    ignore : str or path, default=None
        An image file that is white where the frame should be left out, such as over a clock.
    label_column : str, default=None
        The column of a table that holds labels, and so is not a feature. With None, a column
        with a name such as ``label`` is taken.
    drop_columns : sequence of str, default=None
        Columns of a table to leave out, besides the times, counters, identifiers and free
        text that are left out anyway.
    keep_columns : sequence of str, default=None
        Columns of a table to use, although they look like times, counters or identifiers.
    classifier : str, path or object, default=None
        A trained classifier whose answers are to be kept. That takes several classes, so it is
        for ``OpenSetClassifier``.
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
        For ``"fd"``: the loss that the network is fine-tuned with. A detector has no labels to
        fine-tune on, so this has no effect.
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
    offset_ : float
        The lowest value of ``score_samples`` that is still normal. It follows ``false_alarm``.
    n_features_in_ : int
        The number of columns seen in ``fit``. It exists only if ``X`` was a table.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The names of those columns. It exists only if the table's columns had names.
    suspects_ : list of dict
        The training samples to check, because they look out of place. Each has a
        ``path``, a ``label``, a ``reason``, and whether it was ``set_aside``.
    expected_catch_ : float or None
        Always None for a detector, since the estimate takes three labelled classes or more.
    model_id_ : str or None
        The id by which logs and exports name the model. None if the model cannot be saved.
    trade_off_ : list of dict
        The share of unknown samples that is missed at each of several false-alarm rates. It
        exists only after ``calibrate``, and is empty if that was given no unknown samples.

    See Also
    --------
    OpenSetClassifier : Name one of several known classes, or answer "unknown".
    load : Open a saved model.

    Examples
    --------
    >>> import numpy as np
    >>> from openset import OneClassDetector
    >>> X = np.random.default_rng(0).normal(size=(100, 2))
    >>> detector = OneClassDetector().fit(X)
    >>> detector.predict([[0, 0], [9, 9]]).tolist()
    [1, -1]

    For pictures of parts, give a folder of good ones:

    >>> parts = OneClassDetector(method="patch").fit("photos/good")  # doctest: +SKIP
    >>> defects = parts.regions(["new.jpg"])  # doctest: +SKIP
    """

    _kind = "detector"

    def fit(self, X: Any, y: Any = None, groups: Any = None, *, unknown: Any = None) -> Self:
        """Learn what is normal, and set the threshold past which a sample is an anomaly.

        Parameters
        ----------
        X : path, sequence or table
            The normal samples, in one of these forms:

            - a folder, with all its subfolders;
            - a sequence of paths, Pillow images, arrays of pixels in RGB order, NetworkX graphs
              or adjacency matrices;
            - a table of shape (n_samples, n_features), as a file, a DataFrame, a list of
              dictionaries, a 2-D array or a sparse matrix.
        y : ignored
            It is accepted because scikit-learn's pipelines pass it.
        groups : array-like of shape (n_samples,), default=None
            A name for each sample's group, or None for a sample in no group. Samples that are not
            independent, such as the frames of one video, should share a name. A group is never
            split between training and calibration, which would cause too many false alarms.
        unknown : path, sequence or table, default=None
            Examples of anomalies, in any form that ``X`` takes. They help to catch samples like
            them.

        Returns
        -------
        OneClassDetector
            This estimator, fitted.

        Raises
        ------
        OpensetError
            If there are too few readable samples, or a parameter is not valid for these samples.

        Warns
        -----
        OpensetWarning
            If samples or columns were left out, or there are too few samples for ``false_alarm``.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OneClassDetector
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> detector = OneClassDetector().fit(X)
        >>> detector.n_features_in_
        2
        """
        if (folder := path_in(X)) is not None:
            samples = find_classes(folder, self._new_selector(), pooled=True)
        else:
            samples = replace(self._in_memory(X, self._new_selector()), classes=[])
        # All the samples become one class, which keeps its name if they had only one.
        classes = samples.classes if len(samples.classes) == 1 else [_NORMAL]
        self._fit(replace(samples, classes=classes, labels=0 * samples.labels), groups, unknown)
        return self

    def predict(self, X: Any, *, adapt: bool = False, false_discovery: float | None = None) -> Ints:
        """Say whether each sample is normal or an anomaly.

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
            +1 for each normal sample, and -1 for each anomaly.

        Raises
        ------
        OpensetError
            If a sample cannot be read, or is not of the kind that the model was fitted on.

        See Also
        --------
        inspect : Give the score and the p-value too, and go on past unreadable samples.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OneClassDetector
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> detector = OneClassDetector().fit(X)
        >>> detector.predict([[0, 0], [9, 9]]).tolist()
        [1, -1]
        """
        verdicts = self._verdicts(X, adapt, false_discovery)
        return np.array([-1 if verdict.is_unknown else 1 for verdict in verdicts], int)

    def decision_function(self, X: Any) -> Floats:
        """Measure how far each sample is on the normal side of the threshold.

        This is ``score_samples(X) - offset_``. With ``clusters`` and ``per_class``, the threshold
        of each sample's closest cluster takes the place of ``offset_``.

        Parameters
        ----------
        X : path, sequence or table
            The samples to judge: a file, a folder, or any other form that ``fit`` takes. A
            folder's files come in sorted order.

        Returns
        -------
        ndarray of shape (n_samples,)
            The margins, which are negative where ``predict`` gives -1.

        Raises
        ------
        OpensetError
            If a sample cannot be read, or is not of the kind that the model was fitted on.

        Examples
        --------
        >>> import numpy as np
        >>> from openset import OneClassDetector
        >>> X = np.random.default_rng(0).normal(size=(100, 2))
        >>> detector = OneClassDetector().fit(X)
        >>> (detector.decision_function([[0, 0], [9, 9]]) < 0).tolist()
        [False, True]
        """
        verdicts = self._verdicts(X, adapt=False)
        closest = self._model.class_numbers(verdict.closest_class for verdict in verdicts)
        class_count = len(self._model.classes)
        thresholds = self._model.calibration.thresholds(self._false_alarm(), class_count)
        margins: Floats = thresholds[closest] - [verdict.novelty for verdict in verdicts]
        return margins

    @property
    def offset_(self) -> float:
        """The lowest value of ``score_samples`` that is normal at the present ``false_alarm``."""
        check_is_fitted(self)
        return -self._model.calibration.threshold(self._false_alarm())

    def _labels(self, y: Any, count: int) -> list[Label]:
        """Turn +1 into the model's class and -1 into "unknown". Strings stay as they are."""
        labels = super()._labels(y, count)
        if isinstance(labels[0], str):
            return labels
        if isinstance(labels[0], bool) or not set(labels) <= {1, -1}:
            raise OpensetError("a detector's labels are +1 for normal and -1 for any other")
        return [self._model.classes[0] if label == 1 else UNKNOWN for label in labels]
