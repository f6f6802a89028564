"""Naming a model's examples to other people, who should not learn where the files are kept."""

import os
import re

from openset.samples.remote import without_secrets
from openset.samples.table import Samples, name_key

_SEPARATOR = re.compile(r"[/\\]")  # a model may have been fitted on another system


def short_names(examples: Samples) -> list[str]:
    """Give the part of each example's path that lies below its training folder.

    A model does not keep those folders, and there may be several. So a name starts at the folder
    that is named as its class. Without such a folder, it is only the file's own name.
    """
    paths = [_SEPARATOR.split(without_secrets(path)) for path in examples.ids]
    # The folders that all examples share are never shown, even if one is named as a class.
    shared = len(os.path.commonprefix([steps[:-1] for steps in paths]))  # noqa: RUF071 - by steps
    names = []
    for steps, label in zip(paths, examples.label_names, strict=True):
        folders = [name_key(step) for step in steps[:-1]]
        own = [at for at in range(shared, len(folders)) if folders[at] == name_key(label)]
        names.append("/".join(steps[own[-1] if own else -1 :]))
    return names
