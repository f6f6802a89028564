"""Copying or moving files into a folder for each verdict, and undoing that.

Each step is recorded before it is taken. A file's new name is claimed while it is still empty, and
the content arrives there at once, so a kill leaves every file whole in one place or in both.
"""

import errno
import filecmp
import json
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from openset.base.atomic import beside, locked, make_folder
from openset.base.errors import OpensetError, UnreadableError, cause_of, warn
from openset.model.verdict import UNKNOWN, Verdict
from openset.samples.files import is_remote, open_file
from openset.samples.packed import Packed
from openset.samples.table import Label, Sources, name_key

RECORD = ".openset-sorted.jsonl"

# What some file system forbids in a name, and the leading dot that would hide a folder.
_FORBIDDEN = re.compile(r'[\x00-\x1f<>:"/\\|?*]|^[. ]|[. ]$')
# The names that Windows keeps for devices.
_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MOST_BYTES = 230  # of a name, which leaves room for a number


class _Step(NamedTuple):
    source: str
    folder: str
    name: str
    moved: bool


class Sorter:
    """It puts files into ``folder``/LABEL, under their own names unless those are taken."""

    def __init__(self, folder: Path, classes: Sequence[Label], *, move: bool) -> None:
        self.folder = folder
        self._move = move
        self._folders = folder_names(classes)
        make_folder(folder)
        self._steps = {(step.source, step.folder): step for step in _steps(folder)}
        self._targets = {_absolute(folder / s.folder / s.name) for s in self._steps.values()}
        for name in self._folders.values():
            _inside(folder, name)

    def unsorted(self, sources: Sources) -> list[str]:
        """Leave out what was sorted here, and refuse what cannot be."""
        for source in sources:
            if not isinstance(source, str) or isinstance(source, Packed):
                raise OpensetError("only files can be sorted, and these samples are not files")
            if self._move and (is_remote(source) or _in_archive(source)):
                raise OpensetError(f"{source} cannot be moved from where it is; leave --move out")
        return [source for source in sources if _absolute(source) not in self._targets]

    def place(self, verdict: Verdict) -> Path | None:
        """Sort one file. One that could not be judged stays where it is."""
        if verdict.path is None or verdict.label is None:
            return None
        source = verdict.path if is_remote(verdict.path) else _absolute(verdict.path)
        folder = self._folders[UNKNOWN if verdict.is_unknown else verdict.label]
        try:
            with locked(self.folder / RECORD):
                return self._place(source, _inside(self.folder, folder))
        except (OSError, UnreadableError) as error:
            raise OpensetError(
                f"cannot sort {verdict.path}: {cause_of(error)}; nothing is lost, so run this "
                "again once that is mended"
            ) from error

    def _place(self, source: str, folder: Path) -> Path:
        if _absolute(folder) == str(Path(source).parent):
            return Path(source)
        folder.mkdir(exist_ok=True)
        earlier = self._steps.get((source, folder.name))
        if earlier and (target := folder / earlier.name).is_file():
            if not target.stat().st_size:  # a kill came after its name was claimed
                target.unlink()
            elif not self._move and _same(source, target):
                return target
        target = _claimed(folder, Path(source).name)
        step = _Step(source=source, folder=folder.name, name=target.name, moved=self._move)
        with _given_back(target):
            with (self.folder / RECORD).open("ab") as record:
                record.write(b"\n" + json.dumps(step._asdict()).encode())
                record.flush()
                os.fsync(record.fileno())
            _transfer(source, target, move=self._move)
        self._steps[source, folder.name] = step
        self._targets.add(_absolute(target))
        return target


def sorter_for(
    folder: str | os.PathLike[str] | None, classes: Sequence[Label], move: bool
) -> Sorter | None:
    if move and folder is None:
        raise OpensetError("--move needs a folder to move the files into; add --sort-into DIR")
    return None if folder is None else Sorter(Path(folder), classes, move=move)


def unsort(folder: Path) -> int:
    """Move the files back, delete the copies whose originals remain, and count both."""
    if not (folder / RECORD).is_file():
        raise OpensetError(f"nothing was sorted into {folder}; give the folder of --sort-into")
    with locked(folder / RECORD):
        steps = _steps(folder)
        done = 0
        some_left = False
        for step in reversed(steps):
            target = _inside(folder, step.folder) / Path(step.name).name
            try:
                if target.is_file() and _undone(step, target):
                    done += 1
            except (OSError, UnreadableError) as error:
                warn(f"left {target} where it is: {cause_of(error)}")
                some_left = True
        for name in {step.folder for step in steps}:
            with suppress(OSError):
                (folder / name).rmdir()
        if not some_left:
            (folder / RECORD).unlink()
    return done


def moves_into(folder: Path) -> dict[str, str]:
    """Give the present path of each file that was moved there."""
    steps = (step for step in _steps(folder) if step.moved and not os.path.lexists(step.source))
    return {step.source: _absolute(folder / step.folder / step.name) for step in steps}


def folder_names(classes: Sequence[Label]) -> dict[Label, str]:
    """Name a folder for each label: one step down, visible, and apart on any file system."""
    names: dict[Label, str] = {}
    taken: set[str] = set()
    for label in (UNKNOWN, *classes):
        safe = _FORBIDDEN.sub("_", _shortened(str(label))) or "_"
        if _DEVICE.fullmatch(safe):
            safe = f"_{safe}"
        options = _numbered(safe, "")
        names[label] = next(each for each in options if name_key(each).casefold() not in taken)
        taken.add(name_key(names[label]).casefold())
    return names


def _undone(step: _Step, target: Path) -> bool:
    source = Path(step.source)
    if step.moved and not os.path.lexists(source):
        source.parent.mkdir(parents=True, exist_ok=True)
        source.touch(exist_ok=False)
        with _given_back(source):
            _transfer(str(target), source, move=True)
        return True
    if (whole := target.stat().st_size > 0) and not _same(step.source, target):
        raise UnreadableError(f"another file now lies at {source}")
    target.unlink()
    return whole


def _transfer(source: str, target: Path, *, move: bool) -> None:
    """Fill a name that has been claimed."""
    if move and not Path(source).is_symlink():  # a relative link would break
        try:
            Path(source).replace(target)
            return
        except OSError as error:
            if error.errno != errno.EXDEV:
                raise
    partial = beside(target, "partial")
    try:
        with open_file(source) as original, partial.open("wb") as copy:
            shutil.copyfileobj(original, copy)
            copy.flush()
            os.fsync(copy.fileno())
        with suppress(OSError):  # an archive's member has no dates of its own
            shutil.copystat(source, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
    if move:
        Path(source).unlink()


def _claimed(folder: Path, name: str) -> Path:
    names = _numbered(_shortened(Path(name).stem), Path(name).suffix)
    while True:
        with suppress(FileExistsError):
            (target := folder / next(names)).touch(exist_ok=False)
            return target


@contextmanager
def _given_back(claimed: Path) -> Iterator[None]:
    try:
        yield
    finally:
        if not claimed.stat().st_size:
            claimed.unlink()


def _steps(folder: Path) -> list[_Step]:
    """Read the record. A line that a kill cut short stands for a step that was not taken."""
    steps = []
    for line in (folder / RECORD).read_bytes().splitlines() if (folder / RECORD).exists() else ():
        with suppress(ValueError, TypeError):
            steps.append(_Step(**json.loads(line)))
    return steps


def _inside(folder: Path, name: str) -> Path:
    if (folder / name).resolve().parent != folder.resolve():
        raise OpensetError(f"{folder / name} leads outside {folder}; move that link away")
    return folder / name


def _same(source: str, target: Path) -> bool:
    if Path(source).is_file():
        filecmp.clear_cache()
        return not target.samefile(source) and filecmp.cmp(source, target, shallow=False)
    with open_file(source) as original:
        return original.read() == target.read_bytes()


def _in_archive(source: str) -> bool:
    return not Path(source).parent.is_dir() and any(map(Path.is_file, Path(source).parents))


def _numbered(stem: str, suffix: str) -> Iterator[str]:
    """Give the names to try in turn, such as ``a.png``, ``a (2).png`` and ``a (3).png``."""
    yield f"{stem}{suffix}"
    for number in count(2):
        yield f"{stem} ({number}){suffix}"


def _shortened(name: str) -> str:
    while len(name.encode(errors="replace")) > _MOST_BYTES:
        name = name[:-1]
    return name


def _absolute(path: str | Path) -> str:
    return os.path.abspath(path)  # noqa: PTH100 - it resolves no link
