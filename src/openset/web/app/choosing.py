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

# So many pictures are shown of each subfolder, and of the folder that is open.
_PREVIEWS_OF_SUBFOLDER = 3
_PREVIEWS_HERE = 12
# A subfolder's previews are looked for among only this many of its files.
_MOST_SEARCHED = 200


class Chooser:
    """Describes folders to the page, and remembers which pictures it has offered as previews.

    The page asks for a preview by an opaque address, so it can get only what it was offered.

    Parameters
    ----------
    index : Index
        The index of the root folder, which tells when a file has changed.
    """

    def __init__(self, index: Index) -> None:
        self._index = index
        self._root = index.root
        self._previews: dict[str, str] = {}  # the file behind each address

    def listing(self, name: str) -> dict[str, Any]:
        """List a folder's subfolders, and count the samples that lie directly in it.

        Parameters
        ----------
        name : str
            The folder's path from the root.

        Returns
        -------
        dict
            The ``Listing`` of page/types.js, with the addresses of some previews for each folder.

        Raises
        ------
        OpensetError
            If the folder does not exist, lies outside the root, or cannot be opened.
        """
        root = self._root
        folder = root.folder(name)
        try:
            entries = sorted(entry for entry in folder.iterdir() if not is_hidden(entry.name, ""))
        except OSError as error:
            raise OpensetError(f"cannot open {name}: {cause_of(error)}; choose another") from error
        files = [root.name_of(entry) for entry in entries if owner_of(entry.name)]
        others = (entry for entry in entries if not owner_of(entry.name))
        subfolders = [entry for entry in others if entry.is_dir() and root.holds(entry)]
        folders = [
            {
                "name": entry.name,
                "previews": self._offer_previews(
                    islice(root.files_in(entry), _MOST_SEARCHED), _PREVIEWS_OF_SUBFOLDER
                ),
            }
            for entry in sorted(subfolders, key=lambda entry: entry.name.casefold())
        ]
        previews = self._offer_previews(files, _PREVIEWS_HERE)
        return {"folders": folders, "files": len(files), "previews": previews}

    def survey(self, folder: str, state: State, selector: FileSelector) -> dict[str, Any]:
        """Describe the examples in a folder, so that the page can ask which are good or faulty.

        Parameters
        ----------
        folder : str
            The folder's path from the root.
        state : State
            The project that would take the examples. Its labels help to interpret folder names.
        selector : FileSelector
            Chooses the files that count as samples.

        Returns
        -------
        dict
            The ``Survey`` of page/types.js: whether the user must be asked, and each subfolder's
            name, size, suggested choice and previews.

        Raises
        ------
        OpensetError
            If there is no such folder, or it holds no examples that the app can use.
        """
        survey = intake.survey(self._root, folder, state, selector)
        groups = [
            {
                "name": name,
                "count": len(files),
                "suggested": survey.suggested[name],
                "previews": self._offer_previews(files, _PREVIEWS_OF_SUBFOLDER),
            }
            for name, files in survey.files.items()
        ]
        return {"mustAsk": survey.must_ask, "groups": groups}

    def path_of_preview(self, address: str) -> str | None:
        """Find the picture that was offered under an address.

        Parameters
        ----------
        address : str
            An address from a listing or a survey.

        Returns
        -------
        str or None
            The file's full path, or None if it was never offered or now leads outside the root.
        """
        if address not in self._previews:
            return None
        path = self._root.path_of(self._previews[address])
        return path if self._root.holds(path) else None

    def _offer_previews(self, files: Iterable[str], most: int) -> list[str]:
        """Give an address for each of the first ``most`` pictures. It changes if the file does."""
        addresses = []
        pictures = (file for file in files if owner_of(file) is Images)
        for file in islice(pictures, most):
            identity = ascii((file, self._index.stamp_of(file)))
            address = hashlib.sha256(identity.encode()).hexdigest()
            addresses.append(address)
            self._previews[address] = file
        return addresses
