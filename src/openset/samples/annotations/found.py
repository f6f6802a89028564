"""What annotations say, whatever their format."""

from dataclasses import dataclass, field

BACKGROUND = "background"  # the class of an image that was looked at, and has nothing marked


@dataclass
class Annotations:
    """These are the classes that each image shows, and the files or the folder that say so.

    An image with nothing marked has an empty set, and one that nobody labelled has no entry. The
    keys are the names that a file gives its images, until those are matched with the samples.
    """

    sources: list[str]
    shown: dict[str, set[str]] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    parts: dict[str, str] = field(default_factory=dict)  # "train", "val" or "test"

    def add(self, image: str, classes: set[str]) -> None:
        self.shown.setdefault(image, set()).update(classes)


def class_name(value: object) -> str:
    if not isinstance(value, str | int) or not (name := str(value).strip()):
        raise ValueError("a class has no name")
    return name
