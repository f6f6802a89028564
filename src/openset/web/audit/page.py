"""The page on which an audit's findings are reviewed, each beside a sample to compare it with."""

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
from openset.web.pages import embedded_json, render
from openset.web.pictures import LARGE_SIDE, SMALL_SIDE, as_base64, sample_jpeg
from openset.workflows.audit import COLUMNS, Audit, Finding

# The name under which the page saves the findings that the user has accepted.
REVIEWED = "REVIEWED.csv"

# The page lists at most this many findings of each issue.
_MOST_LISTED = 10_000
# All the pictures of the page together may take this many bytes.
_PICTURE_BYTES = 30_000_000
# A JPEG takes about this many bytes a pixel, which tells how large the pictures can be drawn.
_BYTES_A_PIXEL = 0.25


def write_audit(path: Path, places: Sequence[str], audit: Audit) -> None:
    """Write an audit's findings as one HTML file, on which each can be accepted or rejected.

    Parameters
    ----------
    path : Path
        The file to write. It is replaced if it exists.
    places : sequence of str
        The audited folders or other inputs, as the user gave them. They go into the page's title,
        and into the command that applies the accepted findings.
    audit : Audit
        The findings, and the samples from which the pictures are drawn.

    Raises
    ------
    OpensetError
        If the file cannot be written.
    """
    by_issue: dict[str, list[Finding]] = defaultdict(list)
    for finding in audit.findings:
        by_issue[finding.issue].append(finding)
    # The issues take turns, so that the surest findings of each get their pictures.
    turns = zip_longest(*(findings[:_MOST_LISTED] for findings in by_issue.values()))
    listed = [finding for turn in turns for finding in turn if finding]
    beside = _samples_beside(listed, audit)
    paths = [finding.path for finding in listed]
    pictures = _draw_pictures(list(zip(paths, beside, strict=True)), audit)
    data = {
        "findings": [
            {"row": vars(finding), "beside": other}
            for finding, other in zip(listed, beside, strict=True)
        ],
        "counts": {issue: len(findings) for issue, findings in by_issue.items()},
        "notChecked": audit.not_checked,
        "pictures": pictures,
        "columns": list(COLUMNS),
        "total": len(audit.samples) + len(audit.samples.left_out.unreadable),
        "noun": audit.modality.noun,
        "fileName": REVIEWED,
        "command": " ".join(map(quoted, ["openset", "audit", *places, "--apply", REVIEWED])),
        "canApply": all(Path(place).is_dir() for place in places),
    }
    page = render(__package__, title=f"Audit of {', '.join(places)}", data=embedded_json(data))
    with replacing(path) as file:
        file.write(page)


def _samples_beside(findings: Sequence[Finding], audit: Audit) -> list[str | None]:
    """Give the path of the sample to show beside each finding, or None where there is none.

    For a wrong label this is the nearest sample of the likelier class whose own label is not in
    doubt. For other findings it is the related sample.
    """
    samples = audit.samples
    rows = {path: row for row, path in enumerate(samples.ids)}
    class_numbers = {str(name): number for number, name in enumerate(samples.classes)}
    is_doubted = np.zeros(len(samples), bool)
    doubted_rows = [rows[finding.path] for finding in audit.findings if finding.issue == "label"]
    is_doubted[doubted_rows] = True

    @cache
    def members_of(name: str) -> tuple[Ints, Floats]:
        """Give the rows and the embeddings of a class's samples whose labels are not in doubt."""
        members = np.flatnonzero((samples.labels == class_numbers[name]) & ~is_doubted)
        return members, samples.embeddings[members]

    def beside(finding: Finding) -> str | None:
        if finding.issue != "label":
            return finding.related if finding.related in rows else None
        members, embeddings = members_of(finding.related)
        distances = np.linalg.norm(embeddings - samples.embeddings[rows[finding.path]], axis=1)
        return samples.ids[members[distances.argmin()]] if members.size else None

    return [beside(finding) for finding in findings]


def _draw_pictures(pairs: Sequence[tuple[str, str | None]], audit: Audit) -> dict[str, str | None]:
    """Draw the named samples as JPEGs in Base64, by their paths.

    A sample for which the page has no more room gets None. One that has no picture is left out.
    """
    sources = dict(zip(audit.samples.ids, audit.samples.sources, strict=False))
    wanted = (name for pair in pairs for name in pair if name and name in sources)
    names = list(dict.fromkeys(wanted))
    pixels_a_picture = _PICTURE_BYTES / _BYTES_A_PIXEL / max(1, len(names))
    side = int(np.clip(np.sqrt(pixels_a_picture), SMALL_SIDE, LARGE_SIDE))
    pictures: dict[str, str | None] = {}
    bytes_used = 0
    for name in progress.track(names, "Drawing the report"):
        if bytes_used >= _PICTURE_BYTES:
            pictures[name] = None
            continue
        picture = as_base64(sample_jpeg(audit.modality, sources[name], side))
        if picture:
            pictures[name] = picture
            bytes_used += len(picture)
    return pictures
