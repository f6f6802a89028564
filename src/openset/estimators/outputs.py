"""What a fitted estimator gives besides verdicts: embeddings, a report, and an ONNX export."""

import html
import os
from contextlib import nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from openset.base.arrays import Floats
from openset.base.atomic import check_outputs, replacing
from openset.base.file_kinds import Kind
from openset.base.forcing import forced
from openset.estimators.correcting import Correctable
from openset.estimators.inputs import path_in
from openset.executors.executor import Executor
from openset.model.model import Model
from openset.samples.table import Samples, Sources
from openset.web.report.page import report_of
from openset.workflows.batch import Judging
from openset.workflows.evaluate import evaluate, threshold_free_figures
from openset.workflows.gathering import Gathered, Gatherer
from openset.workflows.inspection import Inspection, Outputs
from openset.workflows.known_folders import true_folder_numbers


@dataclass(frozen=True)
class Report:
    """A report as one web page, which a notebook shows when it is the result of a cell.

    Attributes
    ----------
    html : str
        The page's whole source.
    """

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 820px; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


# ``auto_wrap_output_keys=None`` keeps scikit-learn from wrapping ``transform`` for ``set_output``.
class Reporting(TransformerMixin, Correctable, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    """An estimator that can also give embeddings, make a report, and export itself."""

    def transform(self, X: Any) -> Floats:
        """Turn each sample into its embedding, the row of numbers that the scorer sees.

        Parameters
        ----------
        X : path, sequence or table
            The samples, in any form that ``fit`` takes. A folder's files come in sorted order.

        Returns
        -------
        ndarray of shape (n_samples, n_embedding_features)
            The embeddings, in which similar samples lie close together.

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
        >>> detector.transform(X[:3]).shape
        (3, 2)
        """
        embeddings = np.array([prediction.embedding for prediction in self._predictions(X)])
        return self._model.scorer.features(embeddings)

    def report(
        self,
        X: Any,
        path: str | os.PathLike[str] | None = None,
        *,
        y: Any = None,
        adapt: bool = False,
        force: bool = False,
    ) -> Report:
        """Make a web page that shows the verdicts on some samples.

        It is the page of ``openset predict --report``, or with ``y`` that of ``openset evaluate``.

        Parameters
        ----------
        X : path, sequence or table
            The samples to judge: a file, a folder, or any other form that ``fit`` takes. A
            folder's files come in sorted order.
        path : str or path, default=None
            The HTML file to write. With None, the page is only returned.
        y : array-like of shape (n_samples,), default=None
            The true labels, as for ``evaluate``. With them, the page also shows the mistakes.
        adapt : bool, default=False
            Whether to learn from ``X`` itself what its unknown samples look like. That catches
            more where many are alike, and makes each answer depend on the rest of ``X``.
        force : bool, default=False
            Whether to replace a file that is not an earlier report.

        Returns
        -------
        Report
            An object that a notebook shows as the page. Its ``html`` is the page's source.

        Raises
        ------
        OpensetError
            If the file cannot be written or may not be replaced, or the samples are not of the
            kind that the model was fitted on.
        """
        check_is_fitted(self)
        sources = self._sources(X)
        target = None if path is None else Path(path)
        judging = Judging(self._model, self._false_alarm(), adapt)
        executor = self._executor(sources, bool(self.cache))
        # If ``X`` is a file that lists the samples, the report must not replace that file either.
        argument = path_in(X)
        inputs = [] if argument is None else [argument]
        with forced(force):
            if y is None:
                inspection = Inspection(judging, Outputs(report=target), draw_report=_draw_report)
                page = inspection.run(sources, nullcontext(executor), inputs).page
            else:
                samples = self._labelled_samples(X, y, "test")
                check_outputs({Kind.REPORT: target}, inputs)
                page = _evaluation_report(judging, samples, sources, executor, target)
        return Report(page.decode())

    def export(
        self, path: str | os.PathLike[str], *, maps: bool = False, force: bool = False
    ) -> None:
        """Write the whole model as one ONNX file, which runs without openset or Python.

        The file goes from pixels, or from a table's rows, to a verdict at the present
        ``false_alarm``. It is the file that ``openset export`` writes.

        Parameters
        ----------
        path : str or path
            The ``.onnx`` file to write.
        maps : bool, default=False
            For the method ``"patch"``: whether the file also gives each image's anomaly map.
        force : bool, default=False
            Whether to replace a file that is not an earlier export.

        Raises
        ------
        OpensetError
            If the file cannot be written or may not be replaced, or the model cannot be exported,
            as when it is for call graphs or holds code of your own.
        """
        from openset.workflows.export.whole import export

        check_is_fitted(self)
        with forced(force):
            check_outputs({Kind.EXPORT: Path(path)}, [])
            export(self._model, Path(path), self._false_alarm(), maps=maps)


def _draw_report(model: Model, gathered: Gathered, false_alarm: float) -> bytes:
    return report_of(model, None, gathered, false_alarm, None)


def _evaluation_report(
    judging: Judging, samples: Samples, sources: Sources, executor: Executor, target: Path | None
) -> bytes:
    """Make the page of ``evaluate --report``, and write it to ``target`` if there is one."""
    check_outputs({Kind.REPORT: target}, (path for path in sources if isinstance(path, str)))
    gatherer = Gatherer(judging.model, sources, judging.false_alarm)
    result, model = evaluate(judging, samples, executor, gatherer.watching)
    gathered = gatherer.finish(executor, true_folder_numbers(model, samples))
    page = report_of(model, None, gathered, judging.false_alarm, threshold_free_figures(result))
    if target:
        with replacing(target) as file:
            file.write(page)
    return page
