"""Keeping the uploads that were flagged, so that a person can label them."""

import re
import shutil
import threading
from pathlib import Path

from openset.base.atomic import replacing
from openset.base.errors import OpensetError, cause_of, warn
from openset.samples.files import NamedContent, file_digest, open_file, suffix_of

# At most this many files are kept, so that a server that flags everything does not fill its disk.
MOST_KEPT = 10_000

# An upload's suffix comes from the client, so it is kept only if it has this harmless form.
_PLAIN_SUFFIX = re.compile(r"\.[a-z0-9]{1,8}")


class UploadKeeper:
    """Saves flagged uploads in a folder.

    Each file is named by its SHA-256, as in the decision log, so a client cannot choose a path.

    Parameters
    ----------
    folder : Path
        Where the files are saved. It is made if it does not exist.

    Raises
    ------
    OpensetError
        If the folder cannot be made.
    """

    def __init__(self, folder: Path) -> None:
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise OpensetError(
                f"cannot keep files in {folder}: {cause_of(error)}; choose another folder"
            ) from error
        self._folder = folder
        self._lock = threading.Lock()

    def keep(self, upload: NamedContent) -> None:
        """Save an upload, unless the folder has it already.

        A full folder or a failed write gives only a warning, so that the client gets its verdict.

        Parameters
        ----------
        upload : NamedContent
            The uploaded file that was flagged, or the table that holds a flagged row.
        """
        suffix = suffix_of(upload)
        name = file_digest(upload).hex() + (suffix if _PLAIN_SUFFIX.fullmatch(suffix) else "")
        target = self._folder / name
        try:
            with self._lock:
                if target.exists():
                    return
                self._check_has_room()
                with open_file(upload) as content, replacing(target) as file:
                    shutil.copyfileobj(content, file)
        except (OpensetError, OSError) as error:
            warn(f"a flagged file was not kept: {cause_of(error)}")

    def _check_has_room(self) -> None:
        if sum(1 for _ in self._folder.iterdir()) >= MOST_KEPT:
            raise OpensetError(f"{self._folder} holds {MOST_KEPT:,} files; move some away")
