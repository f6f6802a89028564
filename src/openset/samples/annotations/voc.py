"""Pascal VOC: an XML file for each image, beside it or in ``Annotations``."""

from openset.base.errors import OpensetError
from openset.samples.annotations.found import Annotations, class_name
from openset.samples.annotations.reading import parse_xml, reading
from openset.samples.annotations.surroundings import Surroundings, folded, stem_of
from openset.samples.paths import parent_of

# The lists in ImageSets/Main, and the part that each stands for. A later one overrules an earlier.
_LISTS = {"trainval": "train", "train": "train", "val": "val", "test": "test"}


def read_voc(around: Surroundings) -> Annotations | None:
    files = around.paired(".xml") or around.paired_by_name(".xml")
    shown = {image: _classes_in(file) for image, file in files.items()}
    labelled = {image: classes for image, classes in shown.items() if classes is not None}
    if not labelled:
        return None
    source = f"{parent_of(files[next(iter(labelled))])}*.xml"
    return Annotations([source], labelled, parts=_parts(around))


def _classes_in(file: str) -> set[str] | None:
    """Give the classes of the objects, or None for another kind of XML, such as a camera's."""
    content = b""
    try:
        with reading(file, "Pascal VOC annotations") as content:
            root = parse_xml(content)
            if root.tag != "annotation":
                return None
            # Only an object's own name counts. Its parts, such as a hand, have names too.
            return {class_name(each.findtext("name")) for each in root.findall("object")}
    except OpensetError:
        if content and b"<annotation" not in content:
            return None
        raise


def _parts(around: Surroundings) -> dict[str, str]:
    if around.part:
        return {}
    lists = {
        stem_of(file): file
        for file in around.everything()
        if around.place_of(file).lower().endswith(f"imagesets/main/{stem_of(file)}.txt")
    }
    parts = {}
    for name, part in _LISTS.items():
        if name in lists:
            with reading(lists[name], "a list of Pascal VOC's images") as content:
                for line in content.decode("utf-8-sig").splitlines():
                    parts[folded(line.strip())] = part
    return {image: parts[stem_of(image)] for image in around.images if stem_of(image) in parts}
