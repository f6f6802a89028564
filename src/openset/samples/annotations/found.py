"""The content of annotations, in one form for all their formats."""

from dataclasses import dataclass, field

BACKGROUND = "background"  # the class of an image that was looked at, and has nothing marked


@dataclass
class Annotations:
    """The classes that each image shows, and the files that say so.

    The images are first named as an annotation file names them. Once those names are matched with
    the samples, the keys are the samples' paths.

    Attributes
    ----------
    sources : list of str
        The annotation files, or a pattern such as 'labels/*.txt', for messages.
    classes_by_image : dict of str to set of str
        An image with nothing marked has an empty set, and one that nobody labelled has no entry.
    groups : dict of str to str
        The name of an image's group, where the annotations give one.
    parts : dict of str to str
        The part that an image is in, where they give one: "train", "val" or "test".
    """

    sources: list[str]
    classes_by_image: dict[str, set[str]] = field(default_factory=dict)
    groups: dict[str, str] = field(default_factory=dict)
    parts: dict[str, str] = field(default_factory=dict)

    def add(self, image: str, classes: set[str]) -> None:
        """Record that an image shows some classes, besides any that are already recorded.

        Parameters
        ----------
        image : str
            The image's name or path.
        classes : set of str
            The classes. An empty set records that the image was looked at.
        """
        self.classes_by_image.setdefault(image, set()).update(classes)


def class_name(value: object) -> str:
    """Turn a value in an annotation file into the name of a class.

    Parameters
    ----------
    value : object
        A text or a whole number.

    Returns
    -------
    str
        The value as text, without the spaces around it.

    Raises
    ------
    ValueError
        If the value is blank, or of another type.
    """
    name = str(value).strip() if isinstance(value, str | int) else ""
    if not name:
        raise ValueError("a class has no name")
    return name
