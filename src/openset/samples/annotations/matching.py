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


def match_names(names: Collection[str], file: str, surroundings: Surroundings) -> dict[str, str]:
    """Match the names in an annotation file with the samples that they mean.

    The names are first tried as relative paths. If none of them then leads to a sample, they are
    taken for the paths on another machine, and only their ends are compared.

    Parameters
    ----------
    names : collection of str
        The images' paths or web addresses, as the file gives them.
    file : str
        The annotation file's path.
    surroundings : Surroundings
        The images that need labels.

    Returns
    -------
    dict of str to str
        The sample's path for each name that has a clear match. That sample may lie in another part
        of the data set.
    """
    return _by_path(names, file, surroundings) or _by_ending(names, surroundings)


def spellings(name: str) -> Iterator[list[str]]:
    """List the paths that a name in an annotation file may stand for.

    Parameters
    ----------
    name : str
        A path or a web address.

    Yields
    ------
    list of str
        The steps of one path, in lower case. The name comes first as it stands, and then without
        the escapes, the query and the prefix that a labelling tool may have added.
    """
    address = name.partition(_LOCAL_FILE)[2] or name.partition("?")[0]
    for path in dict.fromkeys([name, unquote(address)]):
        *folders, last = folded(path).replace("\\", "/").split("/")
        for variant in dict.fromkeys([last, _UPLOAD_PREFIX.sub("", last)]):
            yield [*folders, variant]


def _by_path(names: Collection[str], file: str, surroundings: Surroundings) -> dict[str, str]:
    """Match names as paths from the annotation file's folder, or from a folder near it."""
    places = {surroundings.relative_path(image): image for image in surroundings.images}
    # A name may lack the image's suffix.
    by_place = {posixpath.splitext(place)[0]: image for place, image in places.items()} | places
    inner = [
        folder for folder in surroundings.trail[-1].folders.values() if folder.named(*IMAGE_FOLDERS)
    ]
    starts = [posixpath.dirname(surroundings.relative_path(file))]
    starts += [
        surroundings.relative_path(tree.path) for tree in (*reversed(surroundings.trail), *inner)
    ]
    found = {}
    for name in names:
        path = name_key(name).replace("\\", "/")
        candidates = (posixpath.normpath(posixpath.join(start, path)) for start in starts)
        if image := next(filter(None, map(by_place.get, candidates)), None):
            found[name] = image
    return found


def _by_ending(names: Collection[str], surroundings: Surroundings) -> dict[str, str]:
    """Match each name with the sample whose path ends most like it, unless two do equally."""
    # The samples by each ending of their paths: the name, the folder and the name, and so on.
    endings: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for image in surroundings.trail[0].paths():
        *folders, last = folded(surroundings.relative_path(image)).split("/")
        for start in range(len(folders) + 1):
            for variant in {last, posixpath.splitext(last)[0]}:
                endings[(*folders[start:], variant)].append(image)
    wanted_images = set(surroundings.images)
    claims: dict[str, tuple[str, int]] = {}  # the image, and how many steps agree
    for name in names:
        tails = (tuple(steps[start:]) for steps in spellings(name) for start in range(len(steps)))
        tail = next((ending for ending in tails if ending in endings), None)
        if not tail or len(endings[tail]) > 1:
            continue
        image = endings[tail][0]
        if image not in wanted_images or not surroundings.is_of_other_part(name):
            claims[name] = image, len(tail)
    claim_counts = Counter(claims.values())
    longest = dict(sorted(claim_counts))  # each image's longest match, since that sorts last
    # Where several names claim one image, the longest match wins, and a tie leaves it unmatched.
    return {
        name: image
        for name, (image, length) in claims.items()
        if length == longest[image] and claim_counts[image, length] == 1
    }
