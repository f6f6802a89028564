"""Show it what you know; for each new sample it answers a known class or ``unknown``.

The names in ``__all__`` are the whole public Python interface. They load on first use, so that
the command line starts without scikit-learn.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from openset.base.errors import OpensetError, OpensetWarning
    from openset.estimators import OneClassDetector, OpenSetClassifier, audit, benchmark, load
    from openset.methods.doc.losses import compactness_loss, descriptiveness_loss
    from openset.model.verdict import Verdict

# ONNX Runtime reads this when it is imported, and would otherwise record and send usage events.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.3.0"
__all__ = [
    "OneClassDetector",
    "OpenSetClassifier",
    "OpensetError",
    "OpensetWarning",
    "Verdict",
    "audit",
    "benchmark",
    "compactness_loss",
    "descriptiveness_loss",
    "load",
]

_HOMES = {
    "OneClassDetector": "estimators",
    "OpenSetClassifier": "estimators",
    "OpensetError": "base.errors",
    "OpensetWarning": "base.errors",
    "Verdict": "model.verdict",
    "audit": "estimators",
    "benchmark": "estimators",
    "compactness_loss": "methods.doc.losses",
    "descriptiveness_loss": "methods.doc.losses",
    "load": "estimators",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'openset' has no attribute {name!r}")
    if name.endswith("_loss"):
        import_module("openset.base.errors").check_full_install(name)
    return getattr(import_module(f"openset.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
