"""The page on which an audit's findings are reviewed. Each stands beside what it is related to."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import zip_longest
from pathlib import Path

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats, Ints
from openset.base.atomic import replacing
from openset.base.shell import quoted
from openset.web.pages import embedded, render
from openset.web.pictures import LARGE, SMALL, as_text, sample_jpeg
from openset.workflows.audit import COLUMNS, Audit, Finding

REVIEWED = "REVIEWED.csv"

_MOST_LISTED = 10_000  # findings of each issue
_PICTURE_BYTES = 30_000_000  # for the whole page
# Many pictures are drawn smaller, so that they all fit. A JPEG takes about so much a pixel.
_BYTES_A_PIXEL = 0.25


def write_audit(path: Path, places: Sequence[str], found: Audit) -> None:
    by_issue: dict[str, list[Finding]] = defaultdict(list)
    for each in found.findings:
        by_issue[each.issue].append(each)
    # The issues take turns, so that the surest findings of each get their pictures.
    turns = zip_longest(*(some[:_MOST_LISTED] for some in by_issue.values()))
    listed = [each for turn in turns for each in turn if each]
    beside = _pictures_beside(listed, found)
    pictures = _pictures([*zip((each.path for each in listed), beside, strict=True)], found)
    data = {
        "findings": [
            {"row": vars(each), "beside": other} for each, other in zip(listed, beside, strict=True)
        ],
        "counts": {issue: len(some) for issue, some in by_issue.items()},
        "notChecked": found.not_checked,
        "pictures": pictures,
        "columns": list(COLUMNS),
        "total": len(found.samples) + len(found.samples.left_out.unreadable),
        "noun": found.modality.noun,
        "fileName": REVIEWED,
        "command": " ".join(map(quoted, ["openset", "audit", *places, "--apply", REVIEWED])),
        "canApply": all(Path(place).is_dir() for place in places),
    }
    page = render(__package__, title=f"Audit of {', '.join(places)}", data=embedded(data))
    with replacing(path) as file:
        file.write(page)


def _pictures_beside(findings: Sequence[Finding], found: Audit) -> list[str | None]:
    """Name the sample to show beside each. For a wrong label it is one of the likelier class."""
    samples = found.samples
    rows = {path: row for row, path in enumerate(samples.ids)}
    numbers = {str(name): number for number, name in enumerate(samples.classes)}
    is_doubted = np.zeros(len(samples), bool)
    is_doubted[[rows[each.path] for each in found.findings if each.issue == "label"]] = True

    @cache
    def members_of(name: str) -> tuple[Ints, Floats]:
        members = np.flatnonzero((samples.labels == numbers[name]) & ~is_doubted)
        return members, samples.embeddings[members]

    def beside(finding: Finding) -> str | None:
        if finding.issue != "label":
            return finding.related if finding.related in rows else None
        members, embeddings = members_of(finding.related)
        distances = np.linalg.norm(embeddings - samples.embeddings[rows[finding.path]], axis=1)
        return samples.ids[members[distances.argmin()]] if members.size else None

    return [beside(each) for each in findings]


def _pictures(pairs: Sequence[tuple[str, str | None]], found: Audit) -> dict[str, str | None]:
    """Draw the samples that have a picture. Those for which there is no more room get None."""
    sources = dict(zip(found.samples.ids, found.samples.sources, strict=False))
    names = [*dict.fromkeys(name for pair in pairs for name in pair if name and name in sources)]
    pixels_each = _PICTURE_BYTES / _BYTES_A_PIXEL / max(1, len(names))
    side = int(np.clip(np.sqrt(pixels_each), SMALL, LARGE))
    pictures: dict[str, str | None] = {}
    spent = 0
    for name in progress.track(names, "Drawing the report"):
        if spent >= _PICTURE_BYTES:
            pictures[name] = None
        elif text := as_text(sample_jpeg(found.modality, sources[name], side)):
            pictures[name] = text
            spent += len(text)
    return pictures
