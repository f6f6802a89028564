"""The record of what was sorted into a folder: one line of JSON for each step."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from openset.base.atomic import replacing

# The name of the record, which lies in the sorted folder.
RECORD = ".openset-sorted.jsonl"


@dataclass(frozen=True, kw_only=True)
class Step:
    """One file that was sorted, or was about to be. An older record has only the first four fields.

    The size, the digest and the copy's inode serve to find the file again if the user refiles it.
    The next four fields serve to find its origin again if folders are renamed, moved or copied. An
    inode is the number by which a disk knows a file or a folder. It outlasts a new name, and a copy
    gets another.

    Attributes
    ----------
    source : str
        Where the file came from, as an absolute path or a remote address.
    folder : str
        The subfolder that it went to, from the folder that holds the record, with forward slashes.
    name : str
        The name that it got there.
    moved : bool
        Whether it was moved. Otherwise it was copied.
    size : int or None
        Its size in bytes.
    sha256 : str or None
        The digest of its content, in hexadecimal.
    copy_inode : int or None
        The inode of the copy that sorting made, or None if the file was moved.
    root : str or None
        The real path that the folder with the record had at the time.
    root_inode : int or None
        That folder's inode.
    route : str or None
        The relative path from that folder to the source, unless the source was remote or on another
        drive.
    source_folder_inode : int or None
        The inode of the folder that held the source.
    review : str or None
        A digest of the audit's reviewed findings that asked for this step, or None if a verdict
        did.
    """

    source: str
    folder: str
    name: str
    moved: bool
    size: int | None = None
    sha256: str | None = None
    copy_inode: int | None = None
    root: str | None = None
    root_inode: int | None = None
    route: str | None = None
    source_folder_inode: int | None = None
    review: str | None = None

    def target(self, root: Path) -> Path:
        """Give the path to which this step put its file.

        Parameters
        ----------
        root : Path
            The folder that holds the record, wherever it is today.

        Returns
        -------
        Path
            The recorded subfolder and name, below that folder.
        """
        # Only the last part of the name counts, so that an edited one cannot lead elsewhere.
        return root / self.folder / Path(self.name).name


def read_steps(root: Path) -> list[Step]:
    """Read all the steps in a folder's record.

    A line that cannot be parsed is passed over. It was cut short when the process was killed, and
    so stands for a step that was not taken.

    Parameters
    ----------
    root : Path
        The sorted folder.

    Returns
    -------
    list of Step
        The steps, the oldest first. There are none if the folder has no record.
    """
    if not (root / RECORD).exists():
        return []
    steps = []
    for line in (root / RECORD).read_bytes().splitlines():
        with suppress(ValueError, TypeError):
            steps.append(Step(**json.loads(line)))
    return steps


def steps_of(root: Path, review: str | None) -> list[Step]:
    """Read the steps of one audit review, or else those of sorting by verdicts.

    Parameters
    ----------
    root : Path
        The sorted folder.
    review : str or None
        The digest of the review, or None for the steps that verdicts asked for.

    Returns
    -------
    list of Step
        Those steps, the oldest first.
    """
    return [step for step in read_steps(root) if step.review == review]


def append_step(root: Path, step: Step) -> None:
    """Add a step to a folder's record, and wait until it is on disk.

    Parameters
    ----------
    root : Path
        The sorted folder.
    step : Step
        The step that is about to be taken.
    """
    with (root / RECORD).open("ab") as record:
        record.write(_line(step))
        record.flush()
        os.fsync(record.fileno())


def replace_steps(root: Path, steps: Iterable[Step]) -> None:
    """Write a folder's whole record again. The old one stays until the new one is complete.

    Parameters
    ----------
    root : Path
        The sorted folder.
    steps : iterable of Step
        All the steps that the record is to hold, the oldest first.
    """
    # ``cached`` marks the file as openset's own, which is replaced whatever it holds.
    with replacing(root / RECORD, cached=True) as record:
        record.writelines(map(_line, steps))


def _line(step: Step) -> bytes:
    # The line break comes first, to end a line that was cut short.
    fields = {name: value for name, value in vars(step).items() if value is not None}
    return b"\n" + json.dumps(fields).encode()
