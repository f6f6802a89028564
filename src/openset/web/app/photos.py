"""Finding and reading a project's photos, wherever the user has put them since.

Each taught photo is copied into the project, so what was taught outlives the user's own files. Any
other photo is looked for by its content.
"""

import threading
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath

from openset.base import progress
from openset.base.atomic import make_folder, replacing
from openset.web.app.contents import Index, id_of
from openset.web.app.project import Photo, Project


class Photos:
    """Finds, reads and copies the photos of one project.

    Parameters
    ----------
    project : Project
        The project that lists the photos, and whose folder holds the copies.
    index : Index
        Knows which photo each of the user's files holds.

    Attributes
    ----------
    root : Root
        The app's root folder, in which photos are looked for.
    """

    def __init__(self, project: Project, index: Index) -> None:
        self.project = project
        self.index = index
        self.root = index.root
        self._folder = project.folder / "photos"
        self._copies = {path.stem: path for path in self._folder.glob("*")}
        self._given_up: set[str] = set()  # the photos that the last search of the root did not find
        self._searching = threading.Lock()  # only one thread at a time searches the root
        self._reading = threading.Lock()  # is held while a file is open, so ``moving`` waits
        self._is_moving = False

    def register(self, name: str) -> str | None:
        """Enter the photo in a file into the project's list of photos.

        Parameters
        ----------
        name : str
            The file's path from the root.

        Returns
        -------
        str or None
            The photo's id, or None if the file cannot be opened or leads outside the root.
        """
        photo = self.index.photo_at(name)
        stamp = self.index.stamp_of(name)
        if photo and stamp:
            self.project.photos[photo] = Photo(name=name, size=stamp.size)
            return photo
        return None

    def name_of(self, photo: str) -> str:
        """Give the name under which a photo was registered. The file may have moved since.

        Parameters
        ----------
        photo : str
            The id of one of the project's photos.

        Returns
        -------
        str
            The path from the root, or for a sample of a saved model the path that the model keeps.
        """
        return self.project.photos[photo].name

    def path_of(self, photo: str) -> str | None:
        """Find a file that holds a photo now: the project's copy, or else one of the user's files.

        Parameters
        ----------
        photo : str
            The id of one of the project's photos.

        Returns
        -------
        str or None
            The file's full path, or None if there is no such file.
        """
        copy = self._copies.get(photo)
        if copy and copy.is_file():
            return str(copy)
        names = self.files_of(photo)
        paths = (self.root.path_of(name) for name in names)
        return next(filter(self.root.holds, paths), None)

    def files_of(self, photo: str) -> list[str]:
        """List the user's files that hold a photo now.

        If no such file is known, the whole root is searched, unless the last search failed to find
        this photo.

        Parameters
        ----------
        photo : str
            The id of one of the project's photos.

        Returns
        -------
        list of str
            The files' paths from the root. The project's own copy is not among them.
        """
        known = self.project.photos[photo]
        if not known.size:  # it is known only by its name, or it is empty
            return [known.name] if self.index.photo_at(known.name) == photo else []
        self.index.photo_at(known.name)  # this enters the photo's last known file in the index
        names = self.index.files_of(photo)
        if names:
            self._given_up.discard(photo)
            return names
        with self._searching:
            if photo not in self._given_up and not self.index.files_of(photo):
                self._search()
        return self.index.files_of(photo)

    def search_again(self) -> None:
        """Forget which photos were not found, since the user may have brought them back."""
        self._given_up = set()

    def content_of(self, photo: str) -> bytes | None:
        """Read a photo, and check that the bytes are that photo's, since files may be changing.

        Parameters
        ----------
        photo : str
            The id of one of the project's photos.

        Returns
        -------
        bytes or None
            The file's content. None if it cannot be found or read, or while files are being moved.
        """
        if self._is_moving:
            return None
        path = self.path_of(photo)
        if not path:
            return None
        with self._reading, suppress(OSError):
            content = None if self._is_moving else Path(path).read_bytes()
            return content if content is not None and id_of(content) == photo else None
        return None

    def keep_copies(self, photos: Collection[str]) -> list[str]:
        """Copy photos into the project's folder, unless they are there already.

        Parameters
        ----------
        photos : collection of str
            The ids of the photos that are to become examples.

        Returns
        -------
        list of str
            The ids of the photos that could not be found.

        Raises
        ------
        OpensetError
            If a copy cannot be written.
        """
        missing = []
        for photo in progress.track(photos, "Keeping a copy of each example"):
            copy = self._copies.get(photo)
            if copy and copy.is_file():
                continue
            content = self.content_of(photo)
            if content is None:
                missing.append(photo)
                continue
            make_folder(self._folder)
            copy = self._folder / f"{photo}{PurePosixPath(self.name_of(photo)).suffix}"
            with replacing(copy, cached=True) as file:
                file.write(content)
            self._copies[photo] = copy
        return missing

    def discard_copies_except(self, wanted: Iterable[str]) -> None:
        """Delete the project's copies of the photos that it no longer needs.

        Parameters
        ----------
        wanted : iterable of str
            The ids of the photos whose copies stay.
        """
        for photo in self._copies.keys() - set(wanted):
            with suppress(OSError):
                self._copies.pop(photo).unlink()

    @contextmanager
    def moving(self) -> Iterator[None]:
        """Stop ``content_of`` from opening files during a ``with`` block that moves them.

        Windows cannot move a file that is open.
        """
        with self._reading:
            self._is_moving = True
        try:
            yield
        finally:
            self._is_moving = False
            self.search_again()

    def _search(self) -> None:
        """Look for moved photos, by indexing each file in the root that has the size of one."""
        photos = dict(self.project.photos)
        sizes = {photo.size for photo in photos.values()}
        found = set()
        for name in progress.track(self.root.files_in(self.root.path), "Looking for moved files"):
            stamp = self.index.stamp_of(name)
            if stamp and stamp.size in sizes:
                found.add(self.index.photo_at(name))
        self._given_up = photos.keys() - found
