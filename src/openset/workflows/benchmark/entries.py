"""The configs that a benchmark compares: the user's own, or those in the papers' tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from openset.methods.doc.method import has_fc6
from openset.methods.doc.settings import NO_REFERENCE
from openset.methods.registry import METHODS, resolve, setting_names
from openset.model.config import Config
from openset.workflows.benchmark.splits import Kind

_DOC_SCORERS = ("templates", "ocsvm", "svdd", "iforest", "gmm", "ocnn", "knfst", "mahalanobis")
_PRETEXTS = ("rotnet", "barlow", "dtae", "fd")


@dataclass(frozen=True)
class Entry:
    config: Config
    varied: Mapping[str, object] = field(default_factory=dict)  # what sets it apart in a table

    def where(self, **varied: object) -> "Entry":
        config = replace(self.config, settings={**self.config.settings, **varied})
        return Entry(config, {**self.varied, **varied})

    def using(self, **choices: object) -> "Entry":
        return replace(self, config=replace(self.config, **choices))  # type: ignore[arg-type]


def paper_entries(kind: Kind, base: Entry, classes: int, scorers: Sequence[str]) -> list[Entry]:
    """List DOC's method-by-scorer table, or FD's three. ``scorers`` replace the usual ones."""
    if kind == "one-class":
        methods = ("frozen", "binary", "doc")
        grid = product(methods, scorers or _DOC_SCORERS)
        plain = base.using(method="autoencoder", backbone=None, size=None)
        return [*(base.using(method=method, scorer=scorer) for method, scorer in grid), plain]
    fds = [base.using(method="fd", clusters=None, scorer=each or None) for each in scorers or [""]]
    tuned = product(("ce", "triplet"), ("none", *_PRETEXTS), fds)
    clusters = base.config.clusters or classes
    own_head = {**base.config.settings, "layer": "content", "normalize": False}
    return [
        fds[0].using(scorer="openmax", settings=own_head).where(pretext="none", loss="ce"),
        *(fd.where(pretext=pretext, loss=loss) for loss, pretext, fd in tuned),
        *(fd.using(clusters=clusters).where(pretext=p) for p, fd in product(_PRETEXTS, fds)),
    ]


def ablation_entries(base: Entry, classes: int) -> list[Entry]:
    """List DOC with one thing changed at a time."""
    doc = base.using(method="doc", scorer="templates")
    config = doc.config
    resolved = resolve(_applicable(doc, classes).config, classes)
    fc6 = resolved.resolved["depth"] > 2 and has_fc6(METHODS["doc"].backbone(resolved).spec)
    changes: dict[str, Iterable[object]] = {
        "templates": (1, 5, 10, 20, 30, 40),
        "layer": ["fc6"] * fc6 + ["fc7", "fc8"],
        "reference": dict.fromkeys([config.settings.get("reference", NO_REFERENCE), NO_REFERENCE]),
        "lambda": (0.1, 1, 10),
    }
    return [doc.where(**{key: value}) for key, values in changes.items() for value in values]


def crossed(
    entries: Sequence[Entry], varied: Mapping[str, Sequence[str]], classes: int
) -> list[Entry]:
    """Cross each entry with every mix of the varied values. A setting goes only where it is had."""
    mixes = [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    wanted = [entry.where(**(mix | dict(entry.varied))) for entry in entries for mix in mixes]
    kept = [_applicable(entry, classes) for entry in wanted]
    used = {name for entry in kept for name in entry.config.settings}
    for entry in wanted:
        if unused := {k: v for k, v in entry.config.settings.items() if k not in used}:
            resolve(replace(entry.config, settings=unused), classes)  # refuses it, and says why
    return list({repr(entry): entry for entry in kept}.values())


def _applicable(entry: Entry, classes: int) -> Entry:
    names = setting_names(entry.config, classes)
    settings, varied = (
        {name: value for name, value in each.items() if name in names}
        for each in (entry.config.settings, entry.varied)
    )
    return Entry(replace(entry.config, settings=settings), varied)
