"""``openset.audit``."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from openset.base.errors import OpensetError
from openset.estimators.inputs import labels_in, path_in, sources_in
from openset.estimators.tables import column_names, frame_in
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.samples.folders import find_classes
from openset.samples.table import Samples
from openset.samples.tabular.rows import TableRequest, samples_in_memory
from openset.samples.tabular.schema import ColumnChoices
from openset.workflows.audit import audit as audit_samples


def audit(
    X: Any,
    y: Any = None,
    *,
    label_column: str | None = None,
    drop_columns: Sequence[str] | None = None,
    keep_columns: Sequence[str] | None = None,
    backbone: str | os.PathLike[str] | None = None,
    size: int | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    cache: bool = True,
) -> list[dict[str, Any]]:
    """Give the rows of ``openset audit``: outliers, wrong labels, duplicates and unreadable files.

    ``X`` is as for an estimator's ``fit``. A sample that is in memory is named ``#N``.
    """
    choices = ColumnChoices(label_column, column_names(drop_columns), column_names(keep_columns))
    if (folder := path_in(X)) is not None:
        if y is not None:
            raise OpensetError("a folder's subfolders are its labels; leave y out, or give paths")
        samples = find_classes(folder, FileSelector(choices=choices), pooled=True, keep_faulty=True)
    else:
        if (sources := sources_in(X)) is None:
            request = TableRequest(choices=choices, needs_labels=y is None)
            samples = samples_in_memory(frame_in(X), request)
        else:
            samples = Samples.of(sources)
        if y is not None:
            samples = samples.labelled(labels_in(y, len(samples)))
    config = Config(backbone=path_in(backbone), size=size, settings=settings or {})
    executor = LocalExecutor() if samples.outputs else LocalExecutor.on(device, cache=cache)
    return [vars(each) for each in audit_samples(samples, config, executor).findings]
