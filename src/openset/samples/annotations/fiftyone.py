"""Reading FiftyOne's labels.json, for image classification and for detection."""

from typing import Any

from openset.samples.annotations.found import Annotations, class_name

NAME = "FiftyOne's labels"


def recognises(document: Any) -> bool:
    """Tell whether a JSON file is in FiftyOne's format.

    Parameters
    ----------
    document : object
        The parsed file, of any shape.

    Returns
    -------
    bool
        True if it has the key 'classes', and a dictionary under 'labels'.
    """
    if not isinstance(document, dict):
        return False
    return "classes" in document and isinstance(document.get("labels"), dict)


def read(document: Any, found: Annotations) -> None:
    """Collect the classes of each image, which has one target, a list of them, or null for none.

    Parameters
    ----------
    document : dict
        A parsed file that ``recognises`` accepts.
    found : Annotations
        Receives the classes. An image with null is unlabelled, and gets no entry.

    Raises
    ------
    ValueError
        If a target's class has no name, or its number is not in the list of classes.
    """
    classes = dict(enumerate(document["classes"] or ()))
    for image, targets in document["labels"].items():
        if targets is not None:
            target_list = targets if isinstance(targets, list) else [targets]
            found.add(image, {_class_of(target, classes) for target in target_list})


def _class_of(target: Any, classes: dict[int, Any]) -> str:
    """Name the class of a target: a name or a number, alone or as the 'label' of an object."""
    label = target["label"] if isinstance(target, dict) else target
    if not (classes and isinstance(label, int)):
        return class_name(label)
    if label not in classes:
        raise ValueError(f"it names no class {label}")
    return class_name(classes[label])
