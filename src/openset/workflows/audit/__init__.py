"""Finding the faults of a data set with no model, and moving the files that a person agrees about.

``parts`` finds the samples, ``survey`` learns what several finders need, ``finders`` has one finder
for each kind of issue, and ``applying`` carries out the reviewed findings.
"""

from openset.workflows.audit.applying import ASIDE_FOLDER, Outcome, apply_review
from openset.workflows.audit.finders import Audit, audit
from openset.workflows.audit.findings import COLUMNS, Finding, Issue
from openset.workflows.audit.parts import Part, find_parts

__all__ = [
    "ASIDE_FOLDER",
    "COLUMNS",
    "Audit",
    "Finding",
    "Issue",
    "Outcome",
    "Part",
    "apply_review",
    "audit",
    "find_parts",
]
