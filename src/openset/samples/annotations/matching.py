"""Finding the images by the names that an annotation file gives them."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from urllib.parse import unquote

from openset.samples.annotations.surroundings import IMAGE_FOLDERS, Surroundings, folded
from openset.samples.table import name_key

_LOCAL_FILE = "?d="  # Label Studio serves a local file as /data/local-files/?d=PATH
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # which it puts before the name of an upload


def match_names(names: Collection[str], file: str, around: Surroundings) -> dict[str, str]:
    """Give the sample for each name that has one. It may lie in another part of the set.

    Where no name leads to a sample, the paths are those of another machine, and only their ends
    count.
    """
    return _by_path(names, file, around) or _by_ending(names, around)


def spellings(name: str) -> Iterator[list[str]]:
    """Give the steps of a path or a web address, as it stands and as its file may be called."""
    address = name.partition(_LOCAL_FILE)[2] or name.partition("?")[0]
    for path in dict.fromkeys([name, unquote(address)]):
        *folders, last = folded(path).replace("\\", "/").split("/")
        for each in dict.fromkeys([last, _UPLOAD_PREFIX.sub("", last)]):
            yield [*folders, each]


def _by_path(names: Collection[str], file: str, around: Surroundings) -> dict[str, str]:
    places = {around.place_of(image): image for image in around.images}
    known = {posixpath.splitext(place)[0]: image for place, image in places.items()} | places
    inner = [each for each in around.trail[-1].folders.values() if each.named(*IMAGE_FOLDERS)]
    starts = [posixpath.dirname(around.place_of(file))]
    starts += [around.place_of(tree.path) for tree in (*reversed(around.trail), *inner)]
    found = {}
    for name in names:
        path = name_key(name).replace("\\", "/")
        tries = (posixpath.normpath(posixpath.join(start, path)) for start in starts)
        if image := next(filter(None, map(known.get, tries)), None):
            found[name] = image
    return found


def _by_ending(names: Collection[str], around: Surroundings) -> dict[str, str]:
    """Match each name with the sample whose path ends most like it, unless two do equally."""
    endings: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for image in around.trail[0].paths():
        *folders, last = folded(around.place_of(image)).split("/")
        for start in range(len(folders) + 1):
            for each in {last, posixpath.splitext(last)[0]}:
                endings[(*folders[start:], each)].append(image)
    own = set(around.images)
    claims: dict[str, tuple[str, int]] = {}  # the image, and how many steps agree
    for name in names:
        tails = ((*steps[start:],) for steps in spellings(name) for start in range(len(steps)))
        tail = next((each for each in tails if each in endings), None)
        if not tail or len(endings[tail]) > 1:
            continue
        image = endings[tail][0]
        if image not in own or not around.is_of_other_part(name):
            claims[name] = image, len(tail)
    rivals = Counter(claims.values())
    longest = dict(sorted(rivals))
    return {
        name: image
        for name, (image, length) in claims.items()
        if length == longest[image] and rivals[image, length] == 1
    }
