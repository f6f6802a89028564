"""The modalities by name, and telling which one some samples belong to before any is read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath

from openset.base.errors import OpensetError
from openset.modalities.graph.modality import Graphs
from openset.modalities.image.modality import Images
from openset.modalities.modality import Modality
from openset.modalities.table.modality import Table
from openset.samples.files import suffix_of
from openset.samples.table import Samples, Source
from openset.samples.tabular.schema import NO_CHOICES, ColumnChoices, Schema
from openset.samples.video import is_video

MODALITIES: dict[str, type[Modality]] = {
    Images.name: Images,
    Graphs.name: Graphs,
    Table.name: Table,
}
# A file with one of these names describes a data set, and is not a sample in it.
_NAMES_OF_NOTES = ("readme", "license", "splits", "metadata")


def readable_modalities() -> list[type[Modality]]:
    """List the modalities whose samples are read one by one, which is all but tables.

    Returns
    -------
    list of type
        Subclasses of ``Modality``, in the order of ``MODALITIES``.
    """
    return [modality for modality in MODALITIES.values() if not modality.ready]


def modality_named(name: object) -> type[Modality] | None:
    """Look up the modality that the setting ``inputs`` names.

    Parameters
    ----------
    name : object
        The setting's value, such as "images", "graphs" or "auto".

    Returns
    -------
    type or None
        The modality's class, or None for "auto", which leaves the choice to the samples.

    Raises
    ------
    OpensetError
        If the value is none of these names.
    """
    choices = {"auto": None, **{modality.name: modality for modality in readable_modalities()}}
    if not isinstance(name, str) or name not in choices:
        raise OpensetError(f"bad setting inputs: choose among {', '.join(choices)}")
    return choices[name]


def owner_of(source: Source) -> type[Modality] | None:
    """Find the modality that a sample surely belongs to, without reading it.

    Parameters
    ----------
    source : str or object
        A plain string is a path, and goes by its suffix. Anything else goes by
        ``Modality.owns``. That includes an upload, whose name counts for nothing.

    Returns
    -------
    type or None
        The modality's class, or None if the sample could be of several kinds, or of none.
    """
    suffix = suffix_of(source) if type(source) is str else None
    for modality in MODALITIES.values():
        is_owner = modality.owns(source) if suffix is None else suffix in modality.suffixes
        if is_owner:
            return modality
    return None


def modality_of(sources: Sequence[Source], wanted: type[Modality] | None = None) -> type[Modality]:
    """Decide which one modality some samples belong to.

    Parameters
    ----------
    sources : sequence
        Paths, or samples in memory.
    wanted : type, optional
        The modality that the samples must be of, such as a model's.

    Returns
    -------
    type
        The modality that owns some of the samples. If none does, it is ``wanted``, or else the
        first that suits them, or else ``Images``.

    Raises
    ------
    OpensetError
        If the samples are of several kinds, of another kind than is wanted, or are arrays that
        could be either images or graphs.

    Examples
    --------
    >>> modality_of(["a.png", "b.jpg"]).name, modality_of(["a.gml", "b.csv"]).name
    ('images', 'graphs')
    """
    firsts: dict[type[Modality], str] = {}  # the name of the first sample of each modality found
    for row, source in enumerate(sources):
        owner = owner_of(source)
        if owner and owner not in firsts:
            firsts[owner] = source if isinstance(source, str) else f"sample #{row}"
    if len(firsts) > 1:
        kinds = (
            f"{modality.name} ({firsts[modality]})"
            for modality in readable_modalities()
            if modality in firsts
        )
        raise OpensetError(f"{' and '.join(kinds)} are mixed; give one kind at a time")
    for found, first in firsts.items():
        if wanted and found is not wanted:
            raise OpensetError(
                f"this model is for {wanted.in_words()}, not {found.in_words()} such as {first}; "
                f"give it {wanted.in_words()}, or fit a model on {found.in_words()}"
            )
        return found
    return wanted or next(
        (modality for modality in readable_modalities() if modality.suits(sources)), Images
    )


@dataclass(frozen=True)
class FileSelector:
    """The rule that picks the samples among a folder's files.

    It implements ``samples.scanning.Selector``, so that the code that walks folders need not know
    the modalities.

    Attributes
    ----------
    modality : type or None
        The one kind of sample that is wanted. None takes any kind.
    schema : Schema or None
        The columns that a table must have, if the rows are for a model fitted on a table.
    choices : ColumnChoices
        What the user said about the columns of a table or a list.
    files_only : bool, default=False
        Whether to refuse the rows of a table, while taking files of any kind.
    """

    modality: type[Modality] | None = None
    schema: Schema | None = None
    choices: ColumnChoices = NO_CHOICES
    files_only: bool = False

    def like(self, samples: Samples) -> "FileSelector":
        """Narrow the selector to samples of the same sort as some that have been found.

        Parameters
        ----------
        samples : Samples
            The samples that the next ones are to join.

        Returns
        -------
        FileSelector
            If they are rows of a table, a selector of rows with the same columns. Otherwise, a
            selector that takes no tables.
        """
        if samples.schema:
            return replace(self, modality=Table, schema=samples.schema)
        return replace(self, files_only=True)

    @property
    def takes_tables(self) -> bool:
        """Whether the rows of a table will do as samples."""
        return self.modality in (None, Table) and not self.files_only

    @property
    def wanted(self) -> str:
        """The words for what is looked for, such as "images or graphs"."""
        return " or ".join(modality.name for modality in self._candidates)

    def shares_suffix(self, suffix: str) -> bool:
        """Tell whether wanted samples may have a general suffix, such as ".txt" or ".csv".

        A suffix that only samples have, such as ".jpg", gives False. ``owns`` tells those.

        Parameters
        ----------
        suffix : str
            A suffix in lower case with its dot, such as ".csv".

        Returns
        -------
        bool
            Whether one modality is wanted, and has the suffix among its ``shared_suffixes``.
        """
        return bool(self.modality and suffix in self.modality.shared_suffixes)

    def owns(self, path: str) -> bool:
        """Tell by its name whether a file is surely a sample.

        Parameters
        ----------
        path : str
            The file's path. The file is not opened.

        Returns
        -------
        bool
            Whether any modality owns the suffix, whether it is the wanted one or not.
        """
        return owner_of(path) is not None

    def select(self, paths: list[str]) -> tuple[list[str], list[str]]:
        """Split a folder's files into samples and others.

        Text files and tables may be graphs, but may also be labels or notes. They count as samples
        only if their modality is the wanted one, or if the folder holds several samples and none
        of another kind. A README, or a file that is named like a video beside it, never counts.

        Parameters
        ----------
        paths : list of str
            The files in the folder.

        Returns
        -------
        samples : list of str
            The paths of the samples, which may still be of several kinds.
        others : list of str
            The remaining paths.
        """
        taken: list[str] = []
        others: list[str] = []
        for path in paths:
            if owner_of(path) or any(
                modality.recognises(Path(path)) for modality in readable_modalities()
            ):
                taken.append(path)
            else:
                others.append(path)
        videos = {_without_suffixes(path) for path in others if is_video(path)}
        for modality in self._candidates:
            shared = {
                path
                for path in others
                if suffix_of(path) in modality.shared_suffixes
                and PurePath(path).stem.lower() not in _NAMES_OF_NOTES
                and _without_suffixes(path) not in videos
            }
            if not shared:
                continue
            # A lone file is more likely a list or a table, and a video may bring a file along.
            enough = len(taken) + len(shared) > 1 + len(videos)
            if self.modality or (enough and all(owner_of(path) is modality for path in taken)):
                return [*taken, *shared], [path for path in others if path not in shared]
        return taken, others

    def noun(self, paths: Sequence[str]) -> str:
        """Find the word for one of these samples, such as "image".

        Parameters
        ----------
        paths : sequence of str
            The paths that were selected.

        Returns
        -------
        str
            The ``noun`` of their modality.

        Raises
        ------
        OpensetError
            If the samples are of several kinds, or of another kind than is wanted.
        """
        return modality_of(paths, self.modality).noun

    @property
    def _candidates(self) -> list[type[Modality]]:
        """The modalities whose files are looked for: the wanted one, or else all but tables."""
        return [self.modality] if self.modality else readable_modalities()


def _without_suffixes(path: str) -> PurePath:
    """Drop every suffix, so that clip.mp4, clip.json and clip.info.json are alike."""
    return PurePath(path).with_name(PurePath(path).name.partition(".")[0])
