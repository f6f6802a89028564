"""The folder that the app was opened on. Nothing outside it is listed, read or written."""

import os
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from openset.base.errors import OpensetError, cause_of, counted, warn
from openset.modalities.registry import owner_of
from openset.samples.scanning import is_hidden
from openset.samples.table import Samples
from openset.workflows.sorting import paths_after_sorting


class Root:
    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise OpensetError(f"{folder} is not a folder; give the one that holds your pictures")
        self.path = folder.resolve()

    def holds(self, path: str | Path) -> bool:
        return Path(os.path.realpath(path)).is_relative_to(self.path)

    def folder(self, name: str) -> Path:
        with suppress(OSError, ValueError):
            if self.holds(folder := self.path / name) and folder.is_dir():
                return folder.resolve()
        raise OpensetError(f"there is no folder {name} inside {self.path.name}; choose another")

    def listing(self, name: str) -> dict[str, Any]:
        """Give a folder's subfolders, and count the samples that lie directly in it."""
        folder = self.folder(name)
        try:
            entries = [e for e in folder.iterdir() if not is_hidden(e.name, "")]
        except OSError as error:
            raise OpensetError(f"cannot open {name}: {cause_of(error)}; choose another") from error
        files = [each for each in entries if owner_of(each.name)]
        folders = (e.name for e in {*entries} - {*files} if e.is_dir() and self.holds(e))
        return {"folders": sorted(folders, key=str.casefold), "files": len(files)}

    def files_of(self, samples: Samples) -> Samples:
        """Keep the rows that are files of their own, and lie inside."""
        kept = np.array([self.holds(path) and Path(path).is_file() for path in samples.ids])
        if not kept.any():
            raise OpensetError("this folder has no separate files of its own; choose another")
        if not kept.all():
            warn(f"left out {counted(int((~kept).sum()), 'link')} to outside {self.path.name}")
        return samples[kept]

    def name_of(self, path: str) -> str:
        return Path(path).relative_to(self.path).as_posix()

    def paths(self, names: Sequence[str], sorted_into: Sequence[str]) -> list[str]:
        """Find where the files lie now, after the moves into these folders."""
        paths = [os.path.normpath(os.path.join(self.path, name)) for name in names]  # noqa: PTH118
        for name in sorted_into:
            paths = paths_after_sorting(self.path / name, paths)
        return paths

    def new_folder(self, name: str) -> str:
        names = (name + f" {number}" * (number > 1) for number in count(1))
        return next(each for each in names if not os.path.lexists(self.path / each))
