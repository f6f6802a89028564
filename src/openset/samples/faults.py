"""Class names that say "these are faulty". A model that learned them would never flag a fault."""

import re
from collections.abc import Iterable

from openset.samples.tree import NORMAL

_ENDING = r"(parts?|images?|pictures?|photos?|samples?)?"
_SOUND = re.compile(
    rf"({'|'.join(NORMAL)}|okay|pass(ed)?|no[nt]?defect(s|ive)?|defectfree|flawless){_ENDING}"
)
_FAULTY = re.compile(
    r"(anomal(y|ies|ous)|abnormal|bad|defect(s|ive)?|fault[sy]?|fail(ed)?|reject(s|ed)?"
    rf"|ng|nok|ko|not?(ok|good)){_ENDING}"
)


def faulty_among(names: Iterable[str]) -> set[str]:
    """Pick names such as 'bad' and 'NG', but only beside one such as 'good' or 'OK'."""
    letters = {name: re.sub(r"[\W\d_]", "", name.lower()) for name in set(names)}
    if not any(map(_SOUND.fullmatch, letters.values())):
        return set()
    return {name for name, word in letters.items() if _FAULTY.fullmatch(word)}
