"""The Python interface: two scikit-learn estimators, and ``load``, ``audit`` and ``benchmark``.

The estimators inherit most of their methods from a chain of three classes. ``base.Estimator``
fits, judges and saves. ``correcting.Correctable`` adds the methods that measure and change a
model, and ``outputs.Reporting`` those that give embeddings, reports and exports.
"""

from openset.estimators.auditing import audit
from openset.estimators.benchmarking import benchmark
from openset.estimators.classifier import OpenSetClassifier
from openset.estimators.detector import OneClassDetector
from openset.estimators.loading import load

__all__ = ["OneClassDetector", "OpenSetClassifier", "audit", "benchmark", "load"]
