"""Keeping the uploads that were flagged, so that a person can label them."""

import re
import shutil
import threading
from pathlib import Path

from openset.base.atomic import replacing
from openset.base.errors import OpensetError, cause_of, warn
from openset.samples.files import Held, file_digest, open_file, suffix_of

MOST_KEPT = 10_000  # files, so that a server that flags everything does not fill its disk

_PLAIN_SUFFIX = re.compile(r"\.[a-z0-9]{1,8}")


class Keeper:
    """It names each file by its SHA-256, as the log does, so a client chooses no path."""

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OpensetError(
                f"cannot keep files in {folder}: {cause_of(error)}; choose another folder"
            ) from error
        self._folder = folder
        self._turn = threading.Lock()

    def keep(self, upload: Held) -> None:
        """Save an upload, unless it is there already. A failure costs no verdict."""
        suffix = suffix_of(upload)
        name = file_digest(upload).hex() + (suffix if _PLAIN_SUFFIX.fullmatch(suffix) else "")
        target = self._folder / name
        try:
            with self._turn:
                if target.exists():
                    return
                if sum(1 for _ in self._folder.iterdir()) >= MOST_KEPT:
                    raise OpensetError(f"{self._folder} holds {MOST_KEPT:,}; move some away")
                with open_file(upload) as content, replacing(target) as file:
                    shutil.copyfileobj(content, file)
        except (OpensetError, OSError) as error:
            warn(f"a flagged file was not kept: {cause_of(error)}")
