"""What a fitted estimator gives beside verdicts: embeddings, a report, and an export."""

import html
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from openset.base.arrays import Floats
from openset.base.atomic import check_outputs, replacing
from openset.base.file_kinds import Kind
from openset.estimators.correcting import Correctable
from openset.samples.table import Samples
from openset.web.report.page import report_of
from openset.workflows.batch import Judging
from openset.workflows.evaluate import at_any_threshold, evaluate, truth_of
from openset.workflows.gathering import Gatherer
from openset.workflows.predict import predict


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
    ) -> Report:
        """Make the page of ``predict --report``, or with labels ``y`` that of ``evaluate``.

        It is written to ``path`` if one is given, and a notebook shows what is returned.
        """
        check_is_fitted(self)
        sources, target = self._sources(X, reset=False), None if path is None else Path(path)
        check_outputs({Kind.REPORT: target}, [each for each in sources if isinstance(each, str)])
        judging = Judging(self._model, self._false_alarm(), adapt)
        executor = self._executor(sources, bool(self.cache))
        gatherer, truth, figures = Gatherer(self._model, sources, judging.false_alarm), None, None
        if y is None:
            judged = judging.of(predict(self._model, sources, executor, judging.false_alarm))
            model = judged.model
            for _ in gatherer.watching(judged.predictions):
                pass
        else:
            samples = Samples.of(sources, self._labels(y, len(sources)))
            result, model = evaluate(judging, samples, executor, gatherer.watching)
            truth, figures = truth_of(model, samples), at_any_threshold(result)
        run = gatherer.finish(executor, truth)
        page = report_of(model, None, run, judging.false_alarm, figures)
        if target:
            with replacing(target) as file:
                file.write(page)
        return Report(page.decode())

    def export(self, path: str | os.PathLike[str], *, maps: bool = False) -> None:
        """Write the ONNX file of ``openset export``, with the present rate."""
        from openset.workflows.export.whole import export

        check_is_fitted(self)
        check_outputs({Kind.EXPORT: Path(path)}, [])
        export(self._model, Path(path), self._false_alarm(), maps=maps)
