"""FiftyOne's labels.json, for image classification and for detection."""

from typing import Any

from openset.samples.annotations.found import Annotations, class_name

NAME = "FiftyOne's labels"


def recognises(document: Any) -> bool:
    if not isinstance(document, dict):
        return False
    return "classes" in document and isinstance(document.get("labels"), dict)


def read(document: Any, found: Annotations) -> None:
    """Each image has null, one target, or a list of them."""
    classes = dict(enumerate(document["classes"] or ()))
    for image, targets in document["labels"].items():
        if targets is not None:
            several = targets if isinstance(targets, list) else [targets]
            found.add(image, {_class_of(target, classes) for target in several})


def _class_of(target: Any, classes: dict[int, Any]) -> str:
    """A target is a class's name or its number, alone or as the 'label' of an object."""
    label = target["label"] if isinstance(target, dict) else target
    if not (classes and isinstance(label, int)):
        return class_name(label)
    if label not in classes:
        raise ValueError(f"it names no class {label}")
    return class_name(classes[label])
