"""Turning the lists of what a user wants compared into one entry for each combination."""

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
    cross_with_settings,
    paper_entries,
)
from openset.workflows.benchmark.splits import Kind


@dataclass(frozen=True, kw_only=True)
class Grid:
    """The choices to compare. An empty list leaves its choice to the default.

    Attributes
    ----------
    methods : sequence of str
        The names of the methods, such as "frozen" or "doc".
    scorers : sequence of str
        The names of the scorers, each of which is tried with each method.
    presets : sequence of str
        The names of the presets. With "paper" and no methods or ablations, the papers' tables are
        run.
    backbones : sequence of str
        The names or the files of the pretrained networks.
    varied : mapping of str to sequence
        The values to try for each setting that is varied.
    tables : bool, default=False
        Whether to add the comparisons in the papers' tables.
    ablations : bool, default=False
        Whether to add DOC's ablations.
    own_scorers : mapping of str to object
        The caller's own detectors, under the names that stand for them in ``scorers``.
    own_backbones : mapping of str to callable
        Functions that make encoders of the caller's own networks, under the names that stand for
        them in ``backbones``.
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
        """List one entry for each combination of the choices.

        Parameters
        ----------
        kind : {"one-class", "open-set"}
            The kind of benchmark, which decides which paper's tables are meant.
        config : Config
            The choices that all the entries share.
        classes : int
            The number of known classes in a task.

        Returns
        -------
        list of Entry
            The entries, without repeats.

        Raises
        ------
        OpensetError
            If a name is not known, or no entry has one of the varied settings.
        """
        entries = []
        for backbone, preset in product(self.backbones or [""], self.presets or ["default"]):
            base = Entry(config).using(backbone=backbone or None, preset=preset)
            entries += self._entries_from(base, kind, classes)
        entries = [self._attach_own_objects(entry) for entry in entries]
        return cross_with_settings(entries, self.varied, classes)

    def _entries_from(self, base: Entry, kind: Kind, classes: int) -> list[Entry]:
        """List the entries for the one backbone and preset that ``base`` has."""
        entries = []
        methods = self.methods
        if not methods and self.varied.keys() & {"pretext", "loss"}:  # these settings imply FD
            methods = ["fd"]
        if self.tables or ("paper" in self.presets and not methods and not self.ablations):
            entries += paper_entries(kind, base, classes, self.scorers)
        elif not methods and not self.ablations:
            methods = ["auto"]
        for method, scorer in product(methods, self.scorers or [""]):
            entries.append(base.using(method=method, scorer=scorer or None))
        if self.ablations:
            entries += ablation_entries(base, classes)
        return entries

    def _attach_own_objects(self, entry: Entry) -> Entry:
        """Give an entry the caller's own detector or backbone, where its config names one."""
        scorer = entry.config.scorer or ""
        if scorer in self.own_scorers:
            entry = entry.using(scorer=OWN, own_scorer=self.own_scorers[scorer])
            entry = replace(entry, scorer_name=scorer)
        return replace(entry, make_encoder=self.own_backbones.get(entry.config.backbone or ""))


def kind_named(name: str) -> Kind:
    """Check the name of a kind of benchmark.

    Parameters
    ----------
    name : str
        The name that the user gave.

    Returns
    -------
    {"one-class", "open-set"}
        The same name.

    Raises
    ------
    OpensetError
        If it is neither of those.
    """
    if name not in get_args(Kind):
        raise OpensetError(f"no benchmark named {name!r}; choose one-class or open-set")
    return cast(Kind, name)
