"""The scikit-learn faces of a model."""

from openset.estimators.auditing import audit
from openset.estimators.benchmarking import benchmark
from openset.estimators.classifier import OpenSetClassifier
from openset.estimators.detector import OneClassDetector
from openset.estimators.loading import load

__all__ = ["OneClassDetector", "OpenSetClassifier", "audit", "benchmark", "load"]
