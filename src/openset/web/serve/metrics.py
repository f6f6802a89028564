"""The figures that the server gives to Prometheus at ``/metrics``."""

from collections import deque
from collections.abc import Iterable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from openset.model.verdict import Verdict
from openset.web.serve.service import ModelFile

# The unknown rate is measured over this many of the latest readable samples.
_RECENT = 1000
# The label under which a verdict is counted, by its ``is_unknown``.
_KINDS = {False: "known", True: "unknown", None: "error"}


class Metrics:
    """The server's Prometheus metrics.

    Parameters
    ----------
    served : ModelFile
        The model's file. The expected false-alarm rate and drift are read from its current model.

    Attributes
    ----------
    registry : CollectorRegistry
        All the metrics, including those of the process.
    seconds : Histogram
        How long each POST request took.
    queue : Gauge
        The number of POST requests under way.
    refused : Counter
        The number of refused requests, by their HTTP status.
    """

    def __init__(self, served: ModelFile) -> None:
        registry = CollectorRegistry()
        self.registry = registry
        ProcessCollector(registry=registry)
        self.seconds = Histogram(
            "openset_request_seconds", "Time of a prediction.", registry=registry
        )
        self.queue = Gauge("openset_queue", "Requests under way.", registry=registry)
        self.refused = Counter(
            "openset_refused", "Requests turned away.", ["status"], registry=registry
        )
        self._inputs = Counter("openset_inputs", "Files judged.", ["verdict"], registry=registry)
        for kind in _KINDS.values():
            self._inputs.labels(kind)  # each count then shows as 0 before its first verdict
        self._recent: deque[bool] = deque(maxlen=_RECENT)
        description = f"The share called unknown among the last {_RECENT} readable files."
        recent = Gauge("openset_unknown_rate", description, registry=registry)
        recent.set_function(lambda: sum(self._recent) / max(1, len(self._recent)))
        description = "The unknown rate to expect while nothing has changed."
        expected = Gauge("openset_false_alarm_rate", description, registry=registry)
        expected.set_function(lambda: served.current.expected_rate)
        description = "1 while the latest files have drifted from the training files, and else 0."
        drifted = Gauge("openset_drifted", description, registry=registry)
        drifted.set_function(lambda: served.current.stream.latest.drifted)

    def count(self, verdicts: Iterable[Verdict]) -> None:
        """Count verdicts as known, unknown or errors, and update the recent unknown rate.

        Parameters
        ----------
        verdicts : iterable of Verdict
            The final verdicts of one request.
        """
        for verdict in verdicts:
            self._inputs.labels(_KINDS[verdict.is_unknown]).inc()
            if verdict.is_unknown is not None:
                self._recent.append(verdict.is_unknown)
