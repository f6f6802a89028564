"""Reading Label Studio's own JSON export, which is a list of tasks."""

from typing import Any

from openset.samples.annotations.found import Annotations, class_name

NAME = "Label Studio's tasks"


def recognises(document: Any) -> bool:
    """Tell whether a JSON file is an export of Label Studio.

    Parameters
    ----------
    document : object
        The parsed file, of any shape.

    Returns
    -------
    bool
        True if it is a list whose first task has 'data' and 'annotations'.
    """
    if not (isinstance(document, list) and document and isinstance(document[0], dict)):
        return False
    return isinstance(document[0].get("data"), dict) and "annotations" in document[0]


def read(document: Any, found: Annotations) -> None:
    """Collect the labels that people submitted. Skipped tasks and a model's predictions give none.

    Parameters
    ----------
    document : list
        A parsed file that ``recognises`` accepts.
    found : Annotations
        Receives the classes. A task that was submitted with nothing marked gets an empty set.
    """
    for task in document:
        submitted = [
            annotation for annotation in task["annotations"] if not annotation.get("was_cancelled")
        ]
        results = [result for annotation in submitted for result in annotation["result"]]
        classes = _classes_in(results)
        if classes or (submitted and not results):
            # The project chooses which field holds the image. The others will match no file.
            for value in task["data"].values():
                if isinstance(value, str) and "." in value:
                    found.add(value, classes)


def _classes_in(results: list[Any]) -> set[str]:
    """Prefer a choice about the whole image to the labels of its regions."""
    chosen: set[str] = set()
    marked: set[str] = set()
    for result in results:
        kind = result["type"]
        value = result.get("value", {})
        if kind.endswith("labels"):  # such as rectanglelabels and brushlabels
            marked |= set(map(class_name, value[kind]))
        elif value.keys() == {"choices"}:  # a choice about one region has coordinates too
            chosen |= set(map(class_name, value["choices"]))
        elif value.keys() == {"taxonomy"}:
            chosen |= {class_name(branch[-1]) for branch in value["taxonomy"]}
    return chosen or marked
