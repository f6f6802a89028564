"""Short names for a model's examples, which do not tell other people where the files are kept."""

import os
import re

from openset.samples.remote import without_secrets
from openset.samples.table import Samples, name_key

_SEPARATOR = re.compile(r"[/\\]")  # a model may have been fitted on another system


def short_names(examples: Samples) -> list[str]:
    """Shorten each example's path to the part below its training folder.

    A model does not record its training folders, and there may be several. So a name starts at
    the last folder that is named like the example's class. Without such a folder, only the file's
    own name is left.

    Parameters
    ----------
    examples : Samples
        A model's examples, whose ids are their paths.

    Returns
    -------
    list of str
        A name such as "cats/tom.jpg" for each example, in order, always with forward slashes.
    """
    paths = [_SEPARATOR.split(without_secrets(path)) for path in examples.ids]
    # The folders that all examples share are never shown, even if one is named as a class.
    shared = len(os.path.commonprefix([steps[:-1] for steps in paths]))  # noqa: RUF071 - of lists
    names = []
    for steps, label in zip(paths, examples.label_names, strict=True):
        folders = [name_key(step) for step in steps[:-1]]
        class_folders = [at for at in range(shared, len(folders)) if folders[at] == name_key(label)]
        start = class_folders[-1] if class_folders else -1
        names.append("/".join(steps[start:]))
    return names
