"""The report of an audit. Each fault stands beside what it is related to."""

from pathlib import Path

from openset.base import progress
from openset.base.atomic import replacing
from openset.web.pages import embedded, render
from openset.web.pictures import LARGE, as_text, sample_jpeg
from openset.workflows.audit import Audit

_MOST_SHOWN, _PICTURE_BYTES = 500, 3_000_000  # for each issue


def write_audit(path: Path, name: str, found: Audit) -> None:
    sources = dict(zip(found.samples.ids, found.samples.sources, strict=False))
    pictures, shown, counts, spent = {}, [], dict[str, int](), dict[str, int]()
    for each in progress.track(found.findings, "Drawing the report"):
        counts[each.issue] = counts.get(each.issue, 0) + 1
        if counts[each.issue] > _MOST_SHOWN:
            continue
        shown.append(vars(each))
        for key in {each.path, each.related} & sources.keys():
            if key not in pictures and spent.get(each.issue, 0) < _PICTURE_BYTES:
                pictures[key] = as_text(sample_jpeg(found.modality, sources[key], LARGE // 2))
                spent[each.issue] = spent.get(each.issue, 0) + len(pictures[key])
    data = {
        "findings": shown,
        "counts": counts,
        "pictures": pictures,
        "total": len(found.samples) + counts.get("unreadable", 0),
        "noun": found.modality.noun,
    }
    page = render(__package__, title=f"Audit of {name}", data=embedded(data))
    with replacing(path) as file:
        file.write(page)
