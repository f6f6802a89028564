"""What Prometheus is told."""

from collections import deque
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from openset.model.verdict import Verdict
from openset.web.serve.service import ModelFile

_RECENT = 1000
_KINDS = {False: "known", True: "unknown", None: "error"}


class Metrics:
    def __init__(self, served: ModelFile) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        self.seconds = Histogram("openset_request_seconds", "Time of a prediction.", registry=own)
        self.queue = Gauge("openset_queue", "Requests under way.", registry=own)
        self.refused = Counter("openset_refused", "Requests turned away.", ["status"], registry=own)
        self._inputs = Counter("openset_inputs", "Files judged.", ["verdict"], registry=own)
        for kind in _KINDS.values():
            self._inputs.labels(kind)
        self._recent: deque[bool] = deque(maxlen=_RECENT)
        words = f"The share called unknown among the last {_RECENT} readable files."
        recent = Gauge("openset_unknown_rate", words, registry=own)
        recent.set_function(lambda: sum(self._recent) / max(1, len(self._recent)))
        words = "The unknown rate to expect while nothing has changed."
        expected = Gauge("openset_false_alarm_rate", words, registry=own)
        expected.set_function(lambda: served.current.expected_rate)
        words = "1 while the latest files have drifted from the training files, and else 0."
        drifted = Gauge("openset_drifted", words, registry=own)
        drifted.set_function(lambda: served.current.stream.latest.drifted)

    def count(self, verdicts: Iterable[Verdict]) -> None:
        for verdict in verdicts:
            self._inputs.labels(_KINDS[verdict.is_unknown]).inc()
            if verdict.is_unknown is not None:
                self._recent.append(verdict.is_unknown)
