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
_NOTES = ("readme", "license", "splits", "metadata")


def readable() -> list[type[Modality]]:
    return [each for each in MODALITIES.values() if not each.ready]


def modality_named(name: object) -> type[Modality] | None:
    """Look up the value of the setting ``inputs``, of which ``auto`` names no modality."""
    choices = {"auto": None, **{each.name: each for each in readable()}}
    if not isinstance(name, str) or name not in choices:
        raise OpensetError(f"bad setting inputs: choose among {', '.join(choices)}")
    return choices[name]


def owner_of(source: Source) -> type[Modality] | None:
    """Find the modality that a sample surely belongs to. An upload's name counts for nothing."""
    suffix = suffix_of(source) if type(source) is str else None
    for each in MODALITIES.values():
        if each.owns(source) if suffix is None else suffix in each.suffixes:
            return each
    return None


def modality_of(sources: Sequence[Source], wanted: type[Modality] | None = None) -> type[Modality]:
    """Refuse a mixture, and another modality than the one that is wanted."""
    firsts: dict[type[Modality], str] = {}
    for row, source in enumerate(sources):
        if (owner := owner_of(source)) and owner not in firsts:
            firsts[owner] = source if isinstance(source, str) else f"sample #{row}"
    if len(firsts) > 1:
        kinds = (f"{each.name} ({firsts[each]})" for each in readable() if each in firsts)
        raise OpensetError(f"{' and '.join(kinds)} are mixed; give one kind at a time")
    for other, first in firsts.items():
        if wanted and other is not wanted:
            raise OpensetError(
                f"this model is for {wanted.name}, not {other.name} such as {first}; "
                f"give it {wanted.name}, or fit a model on {other.name}"
            )
        return other
    return wanted or next((each for each in readable() if each.suits(sources)), Images)


@dataclass(frozen=True)
class FileSelector:
    """It picks the samples among a folder's files: those of one modality, or else of any."""

    modality: type[Modality] | None = None
    schema: Schema | None = None
    choices: ColumnChoices = NO_CHOICES
    files_only: bool = False  # of any kind, but not the rows of a table

    def like(self, samples: Samples) -> "FileSelector":
        """Give the selector of more such samples, with the same columns if they have any."""
        if samples.schema:
            return replace(self, modality=Table, schema=samples.schema)
        return replace(self, files_only=True)

    @property
    def takes_tables(self) -> bool:
        return self.modality in (None, Table) and not self.files_only

    @property
    def wanted(self) -> str:
        return " or ".join(each.name for each in self._candidates)

    def takes(self, suffix: str) -> bool:
        return bool(self.modality and suffix in self.modality.shared_suffixes)

    def owns(self, path: str) -> bool:
        return owner_of(path) is not None

    def select(self, paths: list[str]) -> tuple[list[str], list[str]]:
        """Take text files and tables for samples only where they describe nothing else."""
        taken: list[str] = []
        others: list[str] = []
        for path in paths:
            own = owner_of(path) or any(each.recognises(Path(path)) for each in readable())
            (taken if own else others).append(path)
        videos = {_bare(path) for path in others if is_video(path)}
        for each in self._candidates:
            shared = {
                path
                for path in others
                if suffix_of(path) in each.shared_suffixes
                and PurePath(path).stem.lower() not in _NOTES
                and _bare(path) not in videos
            }
            enough = len(taken) + len(shared) > 1 + len(videos)
            if shared and (self.modality or (enough and all(owner_of(p) is each for p in taken))):
                return [*taken, *shared], [path for path in others if path not in shared]
        return taken, others

    def noun(self, paths: Sequence[str]) -> str:
        return modality_of(paths, self.modality).noun

    @property
    def _candidates(self) -> list[type[Modality]]:
        return [self.modality] if self.modality else readable()


def _bare(path: str) -> PurePath:
    """Drop every suffix, so that clip.mp4, clip.json and clip.info.json are alike."""
    return PurePath(path).with_name(PurePath(path).name.partition(".")[0])
