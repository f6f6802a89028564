"""The function ``openset.audit``, which finds the faults in a data set and cleans its folders."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from openset.base.errors import OpensetError, counted, warn
from openset.estimators.inputs import labels_in, path_in, sources_in
from openset.estimators.tables import column_names, frame_in
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.samples.features.rows import TableRequest, samples_in_memory
from openset.samples.files import is_folder
from openset.samples.table import Samples
from openset.samples.tabular.schema import ColumnChoices
from openset.workflows.audit import Part, apply_review, find_parts
from openset.workflows.audit import audit as audit_samples
from openset.workflows.audit.reviews import parse_accepted_rows, read_review


def audit(
    X: Any,
    y: Any = None,
    *,
    apply: str | os.PathLike[str] | Iterable[Mapping[str, Any]] | None = None,
    method: str = "auto",
    label_column: str | None = None,
    drop_columns: Sequence[str] | None = None,
    keep_columns: Sequence[str] | None = None,
    backbone: str | os.PathLike[str] | None = None,
    size: int | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    cache: bool = True,
) -> list[dict[str, Any]]:
    """Find a data set's outliers, wrong labels, copies, leaks, and poor or unreadable files.

    No model is needed, and no file is changed unless ``apply`` is given. The findings are the rows
    of ``openset audit``.

    Parameters
    ----------
    X : path, sequence or table
        The samples, in any form that an estimator's ``fit`` takes. It may also be a list of
        folders, such as ``["train", "test"]``. A copy in a later one is then a leak.
    y : array-like of shape (n_samples,), default=None
        Each sample's class. Leave it out if ``X`` is the path of a folder or a file, if a column
        of the table holds the classes, or if there are no labels.
    apply : str, path or iterable of dict, default=None
        Act on an earlier audit of these folders, instead of auditing: give the findings that you
        accept, or the path of a reviewed table. A mislabelled file goes to the folder of its new
        class, and any other to a hidden folder. ``openset unsort`` undoes it.
    method : {"auto", "patch"}, default="auto"
        ``"patch"`` ranks pictures of parts by their small defects. The parts that are not
        outliers then follow the findings, with the issue ``"none"``.
    label_column : str, default=None
        The column of a table that holds the classes. With None, a column with a name such as
        ``label`` is taken.
    drop_columns : sequence of str, default=None
        Columns of a table to leave out, besides the times, counters, identifiers and free text
        that are left out anyway.
    keep_columns : sequence of str, default=None
        Columns of a table to use, although they look like times, counters or identifiers.
    backbone : str or path, default=None
        The pretrained network for images, as a name or a ``.safetensors`` file. None means
        ``"dinov2-small"``.
    size : int, default=None
        The side, in pixels, of the square that images are resized to. None leaves it to the method
        and the backbone.
    settings : dict, default=None
        Further settings, as ``--set`` takes them on the command line.
    device : {"auto", "cpu", "cuda", "mps"}, default="auto"
        Where the network runs. ``"auto"`` takes a GPU where that is faster.
    cache : bool, default=True
        Whether to keep embeddings on disk, so that no file is encoded twice.

    Returns
    -------
    list of dict
        The findings, by issue and with the surest first. The main keys are:

        - ``path`` and ``label``: the sample and its class. Sample N in memory is named ``"#N"``;
        - ``issue``: ``"outlier"``, ``"label"``, ``"duplicate"``, ``"leak"``, ``"quality"`` or
          ``"unreadable"``;
        - ``score``: from 0.5 for a doubtful finding to 1 for a sure one;
        - ``related``: the nearest sample, the likelier class, the copy to keep, or the cause.

        With ``apply``, there is a row for each file instead. It has the ``path``, ``issue``,
        ``action``, ``folder`` and ``new_path``, and the ``reason`` if the file was skipped.

    Raises
    ------
    OpensetError
        If no samples can be read, ``y`` is given with a folder, or ``apply`` without one.

    Examples
    --------
    >>> import numpy as np
    >>> from openset import audit
    >>> rng = np.random.default_rng(0)
    >>> X = np.vstack([rng.normal(0, 1, (50, 2)), rng.normal(8, 1, (50, 2))])
    >>> y = ["cat"] * 50 + ["dog"] * 50
    >>> y[3] = "dog"
    >>> [(row["path"], row["related"]) for row in audit(X, y) if row["issue"] == "label"]
    [('#3', 'cat')]
    """
    places = _folders_or_table_in(X)
    if places and y is not None:
        raise OpensetError("a folder's subfolders are its labels; leave y out, or give paths")
    if apply is not None:
        return _apply_review(places, apply)
    choices = ColumnChoices(label_column, column_names(drop_columns), column_names(keep_columns))
    if places:
        parts = find_parts(places, FileSelector(choices=choices))
    else:
        parts = [Part("X", _in_memory(X, y, choices))]
    config = Config(method=method, backbone=path_in(backbone), size=size, settings=settings or {})
    is_table = bool(parts[0].samples.outputs)  # only a table's rows come with their embeddings
    executor = LocalExecutor() if is_table else LocalExecutor.on(device, cache=cache)
    return [vars(finding) for finding in audit_samples(parts, config, executor).rows]


def _folders_or_table_in(X: Any) -> list[str]:
    """List the path that ``X`` is, or its several folders. Other samples give an empty list."""
    if (place := path_in(X)) is not None:
        return [place]
    if not isinstance(X, list | tuple):
        return []
    places = [place for place in map(path_in, X) if place is not None]
    return places if places and len(places) == len(X) and is_folder(places[0]) else []


def _in_memory(X: Any, y: Any, choices: ColumnChoices) -> Samples:
    """Make a sample of each item or row of ``X``, labelled by ``y`` or else by a column."""
    if (sources := sources_in(X)) is None:
        samples = samples_in_memory(frame_in(X), TableRequest(choices=choices), labelled=y is None)
    else:
        samples = Samples.of(sources)
    return samples if y is None else samples.with_labels(labels_in(y, len(samples)))


def _apply_review(folders: list[str], review: Any) -> list[dict[str, Any]]:
    """Move the files of a review, which is a table's path or the accepted findings themselves."""
    if not folders:
        raise OpensetError("apply moves files within folders; give X as the folders of the audit")
    if (table := path_in(review)) is None:
        outcomes = apply_review(folders, parse_accepted_rows(review, "apply"))
    else:
        outcomes = apply_review(folders, read_review(table), str(Path(table).parent))
    if skipped := [outcome for outcome in outcomes if outcome.reason]:
        first = skipped[0]
        warn(f"skipped {counted(len(skipped), 'file')}, such as {first.path}: {first.reason}")
    return [vars(outcome) for outcome in outcomes]
