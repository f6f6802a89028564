"""Finding where sorted files lie now. The user may have refiled, changed or deleted some."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from openset.base import progress
from openset.base.errors import UnreadableError
from openset.workflows.sorting.files import digest_of
from openset.workflows.sorting.origins import inode_of, origin_of
from openset.workflows.sorting.record import Step


@dataclass
class Whereabouts:
    """Where the file of one recorded step is now.

    Attributes
    ----------
    step : Step
        The step that sorted the file.
    origin : str or None
        Where the file belongs when it is not sorted, or None if it has no such place any more.
    path : Path or None
        Where it lies in the sorted folder, or None if it was not found there.
    is_back : bool
        Whether a file that was moved is missing there because it lies at its origin again.
    """

    step: Step
    origin: str | None
    path: Path | None = None
    is_back: bool = False


def find_whereabouts(root: Path, steps: Sequence[Step], *, trust_names: bool) -> list[Whereabouts]:
    """Find the file of each recorded step. No two steps get the same file.

    A file is looked for under its recorded name, then at its origin, and then by its content
    anywhere in the sorted folder. If all that fails, a changed file under the recorded name is
    taken for it.

    Parameters
    ----------
    root : Path
        The real path of the sorted folder, which holds the record.
    steps : sequence of Step
        Steps from the record, the oldest first.
    trust_names : bool
        Whether a file under a recorded name is accepted without being read.

    Returns
    -------
    list of Whereabouts
        One for the newest step of each file, the newest first.
    """
    files = _latest_steps(root, steps)
    claimed: set[Path] = set()

    def claim(file: Whereabouts, path: Path) -> None:
        file.path = path
        claimed.add(path)

    def is_free(path: Path) -> bool:
        return path not in claimed and path.is_file()

    for file in progress.track(files, "Finding the sorted files"):
        target = file.step.target(root)
        if is_free(target) and (trust_names or _has_content(target, file.step)):
            claim(file, target)
        elif file.step.moved and file.origin:
            file.is_back = _has_content(Path(file.origin), file.step)

    missing = [file for file in files if not file.path and not file.is_back]
    # After an audit, another file with the same content is the copy that was to be kept.
    if sought := [file for file in missing if not file.step.review]:
        others = _OtherFiles(_files_to_search(root, files, claimed))
        for file in sought:
            if refiled := others.take(file.step):
                claim(file, refiled)
    for file in missing:
        target = file.step.target(root)
        if not file.path and is_free(target):  # the user has edited it where it lies
            claim(file, target)
    return files


def _latest_steps(root: Path, steps: Sequence[Step]) -> list[Whereabouts]:
    """Keep the newest step for each file. A file that was copied and then moved has two steps."""
    latest = []
    seen: set[tuple[str, object]] = set()
    for step in reversed(steps):
        origin = origin_of(step, root)
        by_content = (origin or step.source, step.sha256)
        by_name = (origin or step.source, step.target(root))
        # An older record has no digests, so its files are told apart by their sorted names.
        if (by_content if step.sha256 else by_name) not in seen:
            latest.append(Whereabouts(step, origin))
        seen.update((by_content, by_name))
    return latest


def _has_content(path: Path, step: Step) -> bool:
    """Tell whether a file is the one that was sorted. For an older record, any content counts."""
    try:
        size = path.stat().st_size
        if step.sha256 is None:
            return size > 0
        return size == step.size and digest_of(path) == step.sha256
    except (OSError, UnreadableError):
        return False


def _files_to_search(
    root: Path, files: Sequence[Whereabouts], claimed: Collection[Path]
) -> Iterator[Path]:
    """List the files in the sorted folder that the user may have refiled.

    The sorted folder may also hold the folders that files were sorted from. What lies in those is
    not sorted yet, and is left out.
    """
    origins = {Path(file.origin) for file in files if file.origin}
    inboxes = {origin.parent for origin in origins} - {root / file.step.folder for file in files}
    for folder, subfolders, names in os.walk(root):
        subfolders[:] = [name for name in subfolders if not name.startswith(".")]
        if Path(folder) in inboxes:
            continue
        for name in sorted(names):
            path = Path(folder, name)
            if not (name.startswith(".") or path in claimed or path in origins):
                yield path


class _OtherFiles:
    """Finds files by their content, and reads only those that have the size that is asked for."""

    def __init__(self, paths: Iterator[Path]) -> None:
        self._unread: dict[int | None, list[Path]] = defaultdict(list)  # by size
        self._by_digest: dict[str | None, list[Path]] = defaultdict(list)
        for path in paths:
            if path.is_file() and not path.is_symlink():
                self._unread[path.stat().st_size].append(path)

    def take(self, step: Step) -> Path | None:
        """Hand out a file with the step's content only once, preferring the recorded name."""
        for path in self._unread.pop(step.size, ()):
            with suppress(OSError, UnreadableError):
                self._by_digest[digest_of(path)].append(path)
        same_content = self._by_digest[step.sha256]
        # A copy will be deleted, so it must be the very file that sorting made.
        candidates = [
            path for path in same_content if step.moved or inode_of(path) == step.copy_inode
        ]
        if not candidates:
            return None
        best = next((path for path in candidates if path.name == step.name), candidates[0])
        same_content.remove(best)
        return best
