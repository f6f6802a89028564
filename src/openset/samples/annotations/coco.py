"""COCO's JSON, which Roboflow, CVAT, FiftyOne and Label Studio also export."""

from typing import Any

from openset.samples.annotations.found import Annotations, class_name

NAME = "COCO annotations"
# COCO itself comes with these files, which lie beside the one that lists the objects.
OTHER_TASKS = ("captions", "person_keypoints", "panoptic", "stuff_", "image_info")


def recognises(document: Any) -> bool:
    keys = {"images", "annotations", "categories"}
    return isinstance(document, dict) and keys <= document.keys() and bool(document["annotations"])


def read(document: Any, found: Annotations) -> None:
    classes = {each["id"]: class_name(each["name"]) for each in document["categories"]}
    images = {str(each["id"]): str(each["file_name"]) for each in document["images"]}
    for image in images.values():
        found.add(image, set())
    for each in document["annotations"]:
        if name := images.get(str(each["image_id"])):
            found.add(name, {classes[each["category_id"]]})
    if not any(found.shown.values()):
        raise ValueError("no annotation has the id of one of its images")
