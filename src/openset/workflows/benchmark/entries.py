"""The configs that a benchmark compares: the user's own, or those in the papers' tables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

from openset.encoders.encoder import Encoder
from openset.methods.doc.method import has_fc6
from openset.methods.doc.settings import NO_REFERENCE
from openset.methods.registry import METHODS, resolve, setting_names
from openset.model.config import Config
from openset.samples.table import Samples
from openset.workflows.benchmark.splits import Kind

MakeEncoder = Callable[[Samples, Config], Encoder]

_DOC_SCORERS = ("templates", "ocsvm", "svdd", "iforest", "gmm", "ocnn", "knfst", "mahalanobis")
_PRETEXTS = ("rotnet", "barlow", "dtae", "fd")


@dataclass(frozen=True)
class Entry:
    config: Config
    varied: Mapping[str, object] = field(default_factory=dict)  # what sets it apart in a table
    scorer_name: str | None = None  # of the caller's own detector
    make_encoder: MakeEncoder | None = None  # for the caller's own backbone

    @property
    def runs_own_code(self) -> bool:
        """Whether its results rest on a caller's object, and so cannot be taken from a cache."""
        return bool(self.scorer_name or self.make_encoder)

    def where(self, **varied: object) -> "Entry":
        config = replace(self.config, settings={**self.config.settings, **varied})
        return replace(self, config=config, varied={**self.varied, **varied})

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
    entries: Sequence[Entry], varied: Mapping[str, Sequence[object]], classes: int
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
    return replace(entry, config=replace(entry.config, settings=settings), varied=varied)
