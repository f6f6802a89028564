"""The recipes that a benchmark compares: the user's own, or those in the papers' tables."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from openset.benchmark.splits import Kind
from openset.methods.doc import NO_REFERENCE
from openset.methods.plan import plan_of, setting_names
from openset.methods.recipe import Recipe

_DOC_SCORERS = ("templates", "ocsvm", "svdd", "iforest", "gmm", "ocnn", "knfst", "mahalanobis")
_PRETEXTS = ("rotnet", "barlow", "dtae", "fd")


@dataclass(frozen=True)
class Entry:
    recipe: Recipe
    varied: Mapping[str, object] = field(default_factory=dict)  # what sets it apart in a table

    def where(self, **varied: object) -> "Entry":
        recipe = replace(self.recipe, settings={**self.recipe.settings, **varied})
        return Entry(recipe, {**self.varied, **varied})

    def using(self, **choices: object) -> "Entry":
        return replace(self, recipe=replace(self.recipe, **choices))  # type: ignore[arg-type]


def paper_entries(kind: Kind, base: Entry, classes: int, scorers: Sequence[str]) -> list[Entry]:
    """DOC's method-by-scorer table, or FD's three. ``scorers`` replace the usual ones."""
    if kind == "one-class":
        methods = ("frozen", "binary", "doc")
        grid = product(methods, scorers or _DOC_SCORERS)
        plain = base.using(method="autoencoder", backbone=None, size=None)
        return [*(base.using(method=method, scorer=scorer) for method, scorer in grid), plain]
    fds = [base.using(method="fd", clusters=None, scorer=each or None) for each in scorers or [""]]
    tuned = product(("ce", "triplet"), ("none", *_PRETEXTS), fds)
    clusters = base.recipe.clusters or classes
    own_head = {**base.recipe.settings, "layer": "content", "normalize": False}
    return [
        fds[0].using(scorer="openmax", settings=own_head).where(pretext="none", loss="ce"),
        *(fd.where(pretext=pretext, loss=loss) for loss, pretext, fd in tuned),
        *(fd.using(clusters=clusters).where(pretext=p) for p, fd in product(_PRETEXTS, fds)),
    ]


def ablation_entries(base: Entry, classes: int) -> list[Entry]:
    """DOC with one thing changed at a time."""
    doc = base.using(method="doc", scorer="templates")
    recipe = doc.recipe
    has_fc6 = any(name in (recipe.backbone or "").lower() for name in ("vgg", "alexnet"))
    deep = plan_of(_applicable(doc, classes).recipe, classes).settings.model_dump()["depth"] > 2
    changes: dict[str, Iterable[object]] = {
        "templates": (1, 5, 10, 20, 30, 40),
        "layer": ["fc6"] * (has_fc6 and deep) + ["fc7", "fc8"],
        "reference": dict.fromkeys([recipe.settings.get("reference", NO_REFERENCE), NO_REFERENCE]),
        "lambda": (0.1, 1, 10),
    }
    return [doc.where(**{key: value}) for key, values in changes.items() for value in values]


def crossed(
    entries: Sequence[Entry], varied: Mapping[str, Sequence[str]], classes: int
) -> list[Entry]:
    """Each entry with every mix of the varied values. A setting goes only where it is had."""
    mixes = [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    wanted = [entry.where(**(mix | dict(entry.varied))) for entry in entries for mix in mixes]
    kept = [_applicable(entry, classes) for entry in wanted]
    used = {name for entry in kept for name in entry.recipe.settings}
    for entry in wanted:
        if unused := {k: v for k, v in entry.recipe.settings.items() if k not in used}:
            plan_of(replace(entry.recipe, settings=unused), classes)  # refuses it, and says why
    return list({repr(entry): entry for entry in kept}.values())


def _applicable(entry: Entry, classes: int) -> Entry:
    names = setting_names(entry.recipe, classes)
    settings, varied = (
        {name: value for name, value in each.items() if name in names}
        for each in (entry.recipe.settings, entry.varied)
    )
    return Entry(replace(entry.recipe, settings=settings), varied)
