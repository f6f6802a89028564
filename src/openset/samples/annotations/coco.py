"""Reading COCO's JSON, which Roboflow, CVAT, FiftyOne and Label Studio also export."""

from typing import Any

from openset.samples.annotations.found import Annotations, class_name

NAME = "COCO annotations"
# COCO itself comes with these files, which lie beside the one that lists the objects.
OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff_", "image_info")


def recognises(document: Any) -> bool:
    """Tell whether a JSON file is in COCO's format.

    Parameters
    ----------
    document : object
        The parsed file, of any shape.

    Returns
    -------
    bool
        True if it lists images, categories and at least one annotation.
    """
    keys = {"images", "annotations", "categories"}
    return isinstance(document, dict) and keys <= document.keys() and bool(document["annotations"])


def read(document: Any, found: Annotations) -> None:
    """Collect the categories of the objects in each image.

    Parameters
    ----------
    document : dict
        A parsed file that ``recognises`` accepts.
    found : Annotations
        Receives the classes. An image with no object gets an empty set.

    Raises
    ------
    ValueError
        If a category has no name, or no annotation belongs to any listed image.
    """
    classes = {category["id"]: class_name(category["name"]) for category in document["categories"]}
    images = {str(image["id"]): str(image["file_name"]) for image in document["images"]}
    for image in images.values():
        found.add(image, set())
    for annotation in document["annotations"]:
        if name := images.get(str(annotation["image_id"])):
            found.add(name, {classes[annotation["category_id"]]})
    if not any(found.classes_by_image.values()):
        raise ValueError("no annotation has the id of one of its images")
