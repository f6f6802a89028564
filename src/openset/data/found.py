"""What was found under ``DATA`` or ``INPUT``."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass
class Found:
    """Inputs in sorted order, with the class of each where there are classes."""

    paths: list[str] = field(default_factory=list)
    labels: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)
    groups: list[str | None] | None = None  # where a list or a video gives them

    def only(self, rows: Iterable[int]) -> "Found":
        rows = list(rows)
        groups = self.groups and [self.groups[row] for row in rows]
        paths, labels = ([each[row] for row in rows] for each in (self.paths, self.labels))
        return Found(paths, labels, self.skipped, groups)


def name_key(name: object) -> str:
    """Equal for names that differ only in how a file system spells accents."""
    return unicodedata.normalize("NFC", str(name))
