"""What a fitted estimator gives beside verdicts: embeddings, a report, and an export."""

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
from openset.workflows.evaluate import at_any_threshold, evaluate, truth_of
from openset.workflows.gathering import Gathered, Gatherer
from openset.workflows.inspection import Inspection, Outputs


@dataclass(frozen=True)
class Report:
    """A notebook shows this as the page."""

    html: str = field(repr=False)

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" style="width: 100%; height: 820px; border: 0"'
        return f'<iframe {frame} srcdoc="{html.escape(self.html)}"></iframe>'


class Reporting(TransformerMixin, Correctable, auto_wrap_output_keys=None):  # type: ignore[misc, call-arg]
    def transform(self, X: Any) -> Floats:
        """Give each sample's embedding, as the scorer sees it."""
        embeddings = np.array([each.embedding for each in self._readable(X)])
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
        """Make the page of ``predict --report``, or with labels ``y`` that of ``evaluate``.

        It is written to ``path`` if one is given, and a notebook shows what is returned. With
        ``force`` it may replace a file that is not an earlier report.
        """
        check_is_fitted(self)
        sources = self._sources(X)
        target = None if path is None else Path(path)
        judging = Judging(self._model, self._false_alarm(), adapt)
        executor = self._executor(sources, bool(self.cache))
        argument = path_in(X)  # it may be a list of the samples
        inputs = [] if argument is None else [argument]
        with forced(force):
            if y is None:
                inspection = Inspection(judging, Outputs(report=target), draw_report=_draw_report)
                page = inspection.run(sources, nullcontext(executor), inputs).page
            else:
                samples = self._labelled(X, y, "test")
                check_outputs({Kind.REPORT: target}, inputs)
                page = _evaluation_report(judging, samples, sources, executor, target)
        return Report(page.decode())

    def export(
        self, path: str | os.PathLike[str], *, maps: bool = False, force: bool = False
    ) -> None:
        """Write the ONNX file of ``openset export``, with the present rate.

        With ``force`` it may replace a file that is not an earlier export.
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
    check_outputs({Kind.REPORT: target}, (each for each in sources if isinstance(each, str)))
    gatherer = Gatherer(judging.model, sources, judging.false_alarm)
    result, model = evaluate(judging, samples, executor, gatherer.watching)
    gathered = gatherer.finish(executor, truth_of(model, samples))
    page = report_of(model, None, gathered, judging.false_alarm, at_any_threshold(result))
    if target:
        with replacing(target) as file:
            file.write(page)
    return page
