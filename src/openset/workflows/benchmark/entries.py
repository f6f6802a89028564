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

# The scorers in the DOC paper's table, and the pretext tasks in the FD paper's tables.
_DOC_SCORERS = ("templates", "ocsvm", "svdd", "iforest", "gmm", "ocnn", "knfst", "mahalanobis")
_PRETEXTS = ("rotnet", "barlow", "dtae", "fd")


@dataclass(frozen=True)
class Entry:
    """One config that a benchmark runs on every task, and that becomes a row of its results.

    Attributes
    ----------
    config : Config
        The choices for the fit. Each task sets the seed.
    varied : mapping of str to object
        The settings that set this entry apart from the others, which its row shows.
    scorer_name : str, optional
        The name to show for the scorer, if that is the caller's own detector.
    make_encoder : callable, optional
        Makes the encoder from a task's training samples and the config, if the backbone is the
        caller's own.
    """

    config: Config
    varied: Mapping[str, object] = field(default_factory=dict)
    scorer_name: str | None = None
    make_encoder: MakeEncoder | None = None

    @property
    def runs_own_code(self) -> bool:
        """Whether its results rest on a caller's object, and so cannot be taken from a cache."""
        return bool(self.scorer_name or self.make_encoder)

    def varying(self, **varied: object) -> "Entry":
        """Make a copy with other settings, which its row of the results also shows.

        Parameters
        ----------
        **varied
            Values by the name of their setting, as ``--set`` takes them.

        Returns
        -------
        Entry
            The copy, with these values both in its config's ``settings`` and in ``varied``.
        """
        config = replace(self.config, settings={**self.config.settings, **varied})
        return replace(self, config=config, varied={**self.varied, **varied})

    def using(self, **choices: object) -> "Entry":
        """Make a copy with other fields in its config.

        Parameters
        ----------
        **choices
            Values by the name of their field in ``Config``, such as ``method`` or ``scorer``.

        Returns
        -------
        Entry
            The copy. Its ``varied`` stays as it is.
        """
        return replace(self, config=replace(self.config, **choices))  # type: ignore[arg-type]


def paper_entries(kind: Kind, base: Entry, classes: int, scorers: Sequence[str]) -> list[Entry]:
    """List the entries of the papers' tables.

    Parameters
    ----------
    kind : {"one-class", "open-set"}
        With "one-class", the DOC paper's table of methods by scorers. With "open-set", the FD
        paper's three tables.
    base : Entry
        The entry that each of them starts from.
    classes : int
        The number of known classes in a task, which is also the number of clusters by default.
    scorers : sequence of str
        Scorers to use instead of the papers' own. It may be empty.

    Returns
    -------
    list of Entry
        One for each cell of the tables.
    """
    if kind == "one-class":
        grid = product(("frozen", "binary", "doc"), scorers or _DOC_SCORERS)
        autoencoder = base.using(method="autoencoder", backbone=None, size=None)
        return [*(base.using(method=method, scorer=scorer) for method, scorer in grid), autoencoder]

    fd_entries = [
        base.using(method="fd", clusters=None, scorer=scorer or None) for scorer in scorers or [""]
    ]
    # OpenMax works on the network's own classification head, which takes unnormalised features.
    head_settings = {**base.config.settings, "layer": "content", "normalize": False}
    openmax = fd_entries[0].using(scorer="openmax", settings=head_settings)
    entries = [openmax.varying(pretext="none", loss="ce")]
    for loss, pretext, entry in product(("ce", "triplet"), ("none", *_PRETEXTS), fd_entries):
        entries.append(entry.varying(pretext=pretext, loss=loss))
    clusters = base.config.clusters or classes
    for pretext, entry in product(_PRETEXTS, fd_entries):
        entries.append(entry.using(clusters=clusters).varying(pretext=pretext))
    return entries


def ablation_entries(base: Entry, classes: int) -> list[Entry]:
    """List the entries of DOC's ablations, each of which changes one setting.

    Parameters
    ----------
    base : Entry
        The entry that each of them starts from.
    classes : int
        The number of known classes in a task, on which the defaults may depend.

    Returns
    -------
    list of Entry
        One for each value of the settings ``templates``, ``layer``, ``reference`` and ``lambda``.
    """
    doc = base.using(method="doc", scorer="templates")
    config = doc.config
    resolved = resolve(_drop_foreign_settings(doc, classes).config, classes)
    # The layer fc6 is the third from the end, so at least three layers must be trained.
    can_use_fc6 = resolved.resolved["depth"] > 2 and has_fc6(METHODS["doc"].backbone(resolved).spec)
    changes: dict[str, Iterable[object]] = {
        "templates": (1, 5, 10, 20, 30, 40),
        "layer": ["fc6", "fc7", "fc8"] if can_use_fc6 else ["fc7", "fc8"],
        "reference": dict.fromkeys([config.settings.get("reference", NO_REFERENCE), NO_REFERENCE]),
        "lambda": (0.1, 1, 10),
    }
    return [doc.varying(**{key: value}) for key, values in changes.items() for value in values]


def cross_with_settings(
    entries: Sequence[Entry], varied: Mapping[str, Sequence[object]], classes: int
) -> list[Entry]:
    """Combine each entry with every combination of the varied settings' values.

    An entry gets only the settings that its method and scorer have, and keeps any value that it
    varies already.

    Parameters
    ----------
    entries : sequence of Entry
        The entries to combine.
    varied : mapping of str to sequence
        The values to try, by the name of their setting.
    classes : int
        The number of known classes in a task, on which the defaults may depend.

    Returns
    -------
    list of Entry
        The combinations, without repeats.

    Raises
    ------
    OpensetError
        If no entry has one of the settings.
    """
    combinations = [dict(zip(varied, values, strict=True)) for values in product(*varied.values())]
    wanted = [
        entry.varying(**(combination | dict(entry.varied)))
        for entry in entries
        for combination in combinations
    ]
    kept = [_drop_foreign_settings(entry, classes) for entry in wanted]
    used = {name for entry in kept for name in entry.config.settings}
    for entry in wanted:
        unused = {name: value for name, value in entry.config.settings.items() if name not in used}
        if unused:
            resolve(replace(entry.config, settings=unused), classes)  # refuses it, and says why
    distinct = {repr(entry): entry for entry in kept}
    return list(distinct.values())


def _drop_foreign_settings(entry: Entry, classes: int) -> Entry:
    """Drop the settings that the entry's method and scorer do not have."""
    names = setting_names(entry.config, classes)
    settings = {name: value for name, value in entry.config.settings.items() if name in names}
    varied = {name: value for name, value in entry.varied.items() if name in names}
    return replace(entry, config=replace(entry.config, settings=settings), varied=varied)
