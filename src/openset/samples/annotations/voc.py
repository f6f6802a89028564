"""Reading Pascal VOC's labels: an XML file for each image, beside it or in ``Annotations``."""

from openset.base.errors import OpensetError
from openset.samples.annotations.found import Annotations, class_name
from openset.samples.annotations.reading import parse_xml, reading
from openset.samples.annotations.surroundings import Surroundings, folded, stem_of
from openset.samples.paths import parent_of

# The lists in ImageSets/Main, and the part that each stands for. A later one overrules an earlier.
_LISTS = {"trainval": "train", "train": "train", "val": "val", "test": "test"}


def read_voc(surroundings: Surroundings) -> Annotations | None:
    """Read the classes of the objects in each image from Pascal VOC's XML files.

    Parameters
    ----------
    surroundings : Surroundings
        The images that need labels.

    Returns
    -------
    Annotations or None
        The classes by the images' paths, with the parts that ``ImageSets/Main`` lists. None means
        that no image has such a file.

    Raises
    ------
    OpensetError
        If one of the files cannot be read.
    """
    files = surroundings.files_by_image(".xml") or surroundings.files_by_image_name(".xml")
    classes_by_image = {image: _classes_in(file) for image, file in files.items()}
    labelled = {
        image: classes for image, classes in classes_by_image.items() if classes is not None
    }
    if not labelled:
        return None
    source = f"{parent_of(files[next(iter(labelled))])}*.xml"
    return Annotations([source], labelled, parts=_parts(surroundings))


def _classes_in(file: str) -> set[str] | None:
    """Read the classes of the objects, or return None for other XML, such as a camera's."""
    content = b""
    try:
        with reading(file, "Pascal VOC annotations") as content:
            root = parse_xml(content)
            if root.tag != "annotation":
                return None
            # Only an object's own name counts. Its parts, such as a hand, have names too.
            return {class_name(element.findtext("name")) for element in root.findall("object")}
    except OpensetError:
        if content and b"<annotation" not in content:
            return None
        raise


def _parts(surroundings: Surroundings) -> dict[str, str]:
    """Read each image's part from the lists, unless the folders already show the part."""
    if surroundings.part:
        return {}
    lists = {
        stem_of(file): file
        for file in surroundings.related_files()
        if surroundings.relative_path(file).lower().endswith(f"imagesets/main/{stem_of(file)}.txt")
    }
    parts = {}
    for name, part in _LISTS.items():
        if name in lists:
            with reading(lists[name], "a list of Pascal VOC's images") as content:
                for line in content.decode("utf-8-sig").splitlines():
                    parts[folded(line.strip())] = part
    return {
        image: parts[stem_of(image)] for image in surroundings.images if stem_of(image) in parts
    }
