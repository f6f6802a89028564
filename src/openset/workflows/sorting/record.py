"""The record of what was sorted into a folder: one line of JSON for each step."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from openset.base.atomic import replacing

RECORD = ".openset-sorted.jsonl"


@dataclass(frozen=True, kw_only=True)
class Step:
    """One file that was sorted, or was about to be. An older record has only the first four fields.

    An inode is the number by which a disk knows a file or a folder. It outlasts a new name, and a
    copy gets another.
    """

    source: str  # an absolute path, or an address
    folder: str  # from the folder that holds the record, with slashes
    name: str
    moved: bool
    # By these the file is found again if the user refiles it.
    size: int | None = None
    sha256: str | None = None
    copy_inode: int | None = None
    # By these its place is found again if folders are renamed, moved or copied.
    root: str | None = None  # the folder that holds the record, as it was then named
    root_inode: int | None = None
    route: str | None = None  # from there to the source, unless that was on another drive
    source_folder_inode: int | None = None
    # A digest of the audit's reviewed findings, if they asked for this step and no verdict did.
    review: str | None = None

    def target(self, root: Path) -> Path:
        return root / self.folder / Path(self.name).name


def read_steps(root: Path) -> list[Step]:
    """Read the record. A line that a kill cut short stands for a step that was not taken."""
    if not (root / RECORD).exists():
        return []
    steps = []
    for line in (root / RECORD).read_bytes().splitlines():
        with suppress(ValueError, TypeError):
            steps.append(Step(**json.loads(line)))
    return steps


def steps_of(root: Path, review: str | None) -> list[Step]:
    """Read the steps of one review, or else those of sorting by verdicts."""
    return [step for step in read_steps(root) if step.review == review]


def append_step(root: Path, step: Step) -> None:
    with (root / RECORD).open("ab") as record:
        record.write(_line(step))
        record.flush()
        os.fsync(record.fileno())


def replace_steps(root: Path, steps: Iterable[Step]) -> None:
    with replacing(root / RECORD, cached=True) as record:
        record.writelines(map(_line, steps))


def _line(step: Step) -> bytes:
    # The line break comes first, to end a line that was cut short.
    fields = {name: value for name, value in vars(step).items() if value is not None}
    return b"\n" + json.dumps(fields).encode()
