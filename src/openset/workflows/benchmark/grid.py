"""From the lists of what a user wants compared to one entry for each combination."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any, cast, get_args

from openset.base.errors import OpensetError
from openset.model.config import Config
from openset.scorers.own import OWN
from openset.workflows.benchmark.entries import (
    Entry,
    MakeEncoder,
    ablation_entries,
    crossed,
    paper_entries,
)
from openset.workflows.benchmark.splits import Kind


@dataclass(frozen=True, kw_only=True)
class Grid:
    """The choices to compare. An empty list leaves its choice to the default.

    Attributes
    ----------
    varied
        The values of each setting that is varied.
    tables, ablations
        Whether to add the comparisons of the papers' tables, and DOC's ablations.
    own_scorers, own_backbones
        The caller's objects, under the names that stand for them in ``scorers`` and ``backbones``.
    """

    methods: Sequence[str] = ()
    scorers: Sequence[str] = ()
    presets: Sequence[str] = ()
    backbones: Sequence[str] = ()
    varied: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    tables: bool = False
    ablations: bool = False
    own_scorers: Mapping[str, Any] = field(default_factory=dict)
    own_backbones: Mapping[str, MakeEncoder] = field(default_factory=dict)

    def entries(self, kind: Kind, config: Config, classes: int) -> list[Entry]:
        """List the entries for tasks of so many known ``classes``, starting from one config."""
        entries = []
        for backbone, preset in product(self.backbones or [""], self.presets or ["default"]):
            base = Entry(config).using(backbone=backbone or None, preset=preset)
            entries += self._from(base, kind, classes)
        return crossed([*map(self._with_own, entries)], self.varied, classes)

    def _from(self, base: Entry, kind: Kind, classes: int) -> list[Entry]:
        entries = []
        methods = self.methods or (["fd"] if self.varied.keys() & {"pretext", "loss"} else [])
        if self.tables or ("paper" in self.presets and not methods and not self.ablations):
            entries += paper_entries(kind, base, classes, self.scorers)
        elif not methods and not self.ablations:
            methods = ["auto"]
        for method, scorer in product(methods, self.scorers or [""]):
            entries.append(base.using(method=method, scorer=scorer or None))
        return entries + (ablation_entries(base, classes) if self.ablations else [])

    def _with_own(self, entry: Entry) -> Entry:
        scorer = entry.config.scorer or ""
        if scorer in self.own_scorers:
            entry = entry.using(scorer=OWN, own_scorer=self.own_scorers[scorer])
            entry = replace(entry, scorer_name=scorer)
        return replace(entry, make_encoder=self.own_backbones.get(entry.config.backbone or ""))


def kind_named(name: str) -> Kind:
    if name not in get_args(Kind):
        raise OpensetError(f"no benchmark named {name!r}; choose one-class or open-set")
    return cast(Kind, name)
