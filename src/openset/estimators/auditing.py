"""``openset.audit``."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_array

from openset.base.errors import OpensetError
from openset.estimators.inputs import labels_in, path_in, sources_in
from openset.executors.executor import LocalExecutor
from openset.modalities.registry import FileSelector
from openset.model.config import Config
from openset.samples.folders import find_classes
from openset.samples.table import Samples
from openset.workflows.audit import audit as audit_samples


def audit(
    X: Any,
    y: Any = None,
    *,
    backbone: str | os.PathLike[str] | None = None,
    size: int | None = None,
    settings: Mapping[str, object] | None = None,
    device: str = "auto",
    cache: bool = True,
) -> list[dict[str, Any]]:
    """Give the rows of ``openset audit``: outliers, wrong labels, duplicates and unreadable files.

    ``X`` is as for an estimator's ``fit``. A sample that is in memory is named ``#N``.
    """
    if (folder := path_in(X)) is not None:
        if y is not None:
            raise OpensetError("a folder's subfolders are its labels; leave y out, or give paths")
        samples = find_classes(folder, FileSelector(), pooled=True, keep_faulty=True)
    else:
        found = sources_in(X)
        sources = check_array(X, dtype=[np.float64, np.float32]) if found is None else found
        samples = Samples.of(sources, None if y is None else labels_in(y, len(sources)))
    config = Config(backbone=path_in(backbone), size=size, settings=settings or {})
    executor = LocalExecutor() if samples.outputs else LocalExecutor.on(device, cache=cache)
    return [vars(each) for each in audit_samples(samples, config, executor).findings]
