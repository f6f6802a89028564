"""``openset.audit``."""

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
from openset.samples.files import is_folder
from openset.samples.table import Samples
from openset.samples.tabular.rows import TableRequest, samples_in_memory
from openset.samples.tabular.schema import ColumnChoices
from openset.workflows.audit import Part, apply_review, find_parts
from openset.workflows.audit import audit as audit_samples
from openset.workflows.audit.reviews import accepted_in, read_review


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
    """Give the rows of ``openset audit``, or carry out those that were accepted.

    ``X`` is as for an estimator's ``fit``, or a list of folders such as ``["train", "test"]``.
    A sample that is in memory is named ``#N``.

    With ``method="patch"`` pictures of parts are ranked by their defects, and those that are no
    outliers follow with the issue ``"none"``.

    ``apply`` is a reviewed table's path, or the rows to carry out. The result then has one row for
    each file, with its ``path``, ``issue``, ``action``, ``folder``, ``new_path`` and ``reason``.
    """
    places = _places_in(X)
    if places and y is not None:
        raise OpensetError("a folder's subfolders are its labels; leave y out, or give paths")
    if apply is not None:
        return _applied(places, apply)
    choices = ColumnChoices(label_column, column_names(drop_columns), column_names(keep_columns))
    if places:
        parts = find_parts(places, FileSelector(choices=choices))
    else:
        parts = [Part("X", _in_memory(X, y, choices))]
    config = Config(method=method, backbone=path_in(backbone), size=size, settings=settings or {})
    is_table = bool(parts[0].samples.outputs)
    executor = LocalExecutor() if is_table else LocalExecutor.on(device, cache=cache)
    return [vars(each) for each in audit_samples(parts, config, executor).rows]


def _places_in(X: Any) -> list[str]:
    """Give the one folder or table that ``X`` is, or its several folders, or else nothing."""
    if (place := path_in(X)) is not None:
        return [place]
    if not isinstance(X, list | tuple):
        return []
    places = [place for place in map(path_in, X) if place is not None]
    return places if places and len(places) == len(X) and is_folder(places[0]) else []


def _in_memory(X: Any, y: Any, choices: ColumnChoices) -> Samples:
    if (sources := sources_in(X)) is None:
        request = TableRequest(choices=choices, needs_labels=y is None)
        samples = samples_in_memory(frame_in(X), request)
    else:
        samples = Samples.of(sources)
    return samples if y is None else samples.labelled(labels_in(y, len(samples)))


def _applied(folders: list[str], review: Any) -> list[dict[str, Any]]:
    if not folders:
        raise OpensetError("apply moves files within folders; give X as the folders of the audit")
    if (table := path_in(review)) is None:
        outcomes = apply_review(folders, accepted_in(review, "apply"))
    else:
        outcomes = apply_review(folders, read_review(table), str(Path(table).parent))
    if skipped := [each for each in outcomes if each.reason]:
        first = skipped[0]
        warn(f"skipped {counted(len(skipped), 'file')}, such as {first.path}: {first.reason}")
    return [vars(each) for each in outcomes]
