"""Getting at a project's photos, wherever the user has put them since.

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
    def __init__(self, project: Project, index: Index) -> None:
        self.project = project
        self.index = index
        self.root = index.root
        self._folder = project.folder / "photos"
        self._copies = {path.stem: path for path in self._folder.glob("*")}
        self._given_up: set[str] = set()  # which the last search of the root did not find
        self._searching = threading.Lock()
        self._reading = threading.Lock()
        self._is_moving = False

    def register(self, name: str) -> str | None:
        """Enter a file's photo in the project, and give its id, if the file can be opened."""
        photo = self.index.photo_at(name)
        stamp = self.index.stamp_of(name)
        if photo and stamp:
            self.project.photos[photo] = Photo(name=name, size=stamp.size)
            return photo
        return None

    def name_of(self, photo: str) -> str:
        return self.project.photos[photo].name

    def path_of(self, photo: str) -> str | None:
        """Find a file that holds this photo now: the project's copy, or else the user's own."""
        if (copy := self._copies.get(photo)) and copy.is_file():
            return str(copy)
        names = self.files_of(photo)
        paths = (self.root.path_of(name) for name in names)
        return next(filter(self.root.holds, paths), None)

    def files_of(self, photo: str) -> list[str]:
        """Name the user's files that hold this photo now. The root is searched if none is known."""
        known = self.project.photos[photo]
        if not known.size:  # it is known only by its name, or it is empty
            return [known.name] if self.index.photo_at(known.name) == photo else []
        self.index.photo_at(known.name)
        if names := self.index.files_of(photo):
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
        """Read a photo. Whatever is given is surely that photo, even if files are being changed."""
        if self._is_moving or not (path := self.path_of(photo)):
            return None
        with self._reading, suppress(OSError):
            content = None if self._is_moving else Path(path).read_bytes()
            return content if content is not None and id_of(content) == photo else None
        return None

    def keep(self, photos: Collection[str]) -> list[str]:
        """Copy these photos into the project, and list those that could not be found."""
        missing = []
        for photo in progress.track(photos, "Keeping a copy of each example"):
            if (copy := self._copies.get(photo)) and copy.is_file():
                continue
            if (content := self.content_of(photo)) is None:
                missing.append(photo)
                continue
            make_folder(self._folder)
            copy = self._folder / f"{photo}{PurePosixPath(self.name_of(photo)).suffix}"
            with replacing(copy, cached=True) as file:
                file.write(content)
            self._copies[photo] = copy
        return missing

    def discard_copies_but(self, wanted: Iterable[str]) -> None:
        for photo in self._copies.keys() - set(wanted):
            with suppress(OSError):
                self._copies.pop(photo).unlink()

    @contextmanager
    def moving(self) -> Iterator[None]:
        """Open none of the photos meanwhile, since Windows moves no file that is open."""
        with self._reading:
            self._is_moving = True
        try:
            yield
        finally:
            self._is_moving = False
            self.search_again()

    def _search(self) -> None:
        """Read each file in the root that has the size of one of the project's photos."""
        photos = dict(self.project.photos)
        sizes = {each.size for each in photos.values()}
        found = set()
        for name in progress.track(self.root.files_in(self.root.path), "Looking for moved files"):
            if (stamp := self.index.stamp_of(name)) and stamp.size in sizes:
                found.add(self.index.photo_at(name))
        self._given_up = photos.keys() - found
