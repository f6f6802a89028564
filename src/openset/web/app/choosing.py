"""What the page is told of the folders, so that the user can choose one by its pictures."""

import hashlib
from collections.abc import Iterable
from itertools import islice
from typing import Any

from openset.base.errors import OpensetError, cause_of
from openset.modalities.image.modality import Images
from openset.modalities.registry import FileSelector, owner_of
from openset.samples.scanning import is_hidden
from openset.web.app import intake
from openset.web.app.contents import Index
from openset.web.app.state import State

_PREVIEWS_OF_SUBFOLDER = 3
_PREVIEWS_HERE = 12
_MOST_SEARCHED = 200  # files of a subfolder, among which its previews are looked for


class Chooser:
    def __init__(self, index: Index) -> None:
        self._index = index
        self._root = index.root
        self._previews: dict[str, str] = {}  # the file behind each address

    def listing(self, name: str) -> dict[str, Any]:
        """Give a folder's subfolders and the samples that lie directly in it, with previews."""
        root = self._root
        folder = root.folder(name)
        try:
            entries = sorted(each for each in folder.iterdir() if not is_hidden(each.name, ""))
        except OSError as error:
            raise OpensetError(f"cannot open {name}: {cause_of(error)}; choose another") from error
        files = [root.name_of(each) for each in entries if owner_of(each.name)]
        others = (each for each in entries if not owner_of(each.name))
        subfolders = [each for each in others if each.is_dir() and root.holds(each)]
        folders = [
            {
                "name": each.name,
                "previews": self._addresses(
                    islice(root.files_in(each), _MOST_SEARCHED), _PREVIEWS_OF_SUBFOLDER
                ),
            }
            for each in sorted(subfolders, key=lambda each: each.name.casefold())
        ]
        previews = self._addresses(files, _PREVIEWS_HERE)
        return {"folders": folders, "files": len(files), "previews": previews}

    def survey(self, folder: str, state: State, selector: FileSelector) -> dict[str, Any]:
        """Say which examples a folder holds, and whether to ask if they are good or faulty."""
        found = intake.survey(self._root, folder, state, selector)
        groups = [
            {
                "name": name,
                "count": len(files),
                "suggested": found.suggested[name],
                "previews": self._addresses(files, _PREVIEWS_OF_SUBFOLDER),
            }
            for name, files in found.files.items()
        ]
        return {"mustAsk": found.must_ask, "groups": groups}

    def previewed(self, address: str) -> str | None:
        """Give the path of the picture that was offered under this address."""
        if address not in self._previews:
            return None
        path = self._root.path_of(self._previews[address])
        return path if self._root.holds(path) else None

    def _addresses(self, files: Iterable[str], most: int) -> list[str]:
        """Give an address for each of the first pictures. It changes if the file does."""
        addresses = []
        for file in islice((each for each in files if owner_of(each) is Images), most):
            identity = ascii((file, self._index.stamp_of(file)))
            addresses.append(hashlib.sha256(identity.encode()).hexdigest())
            self._previews[addresses[-1]] = file
        return addresses
