"""The temporary home folder that a local Ray cluster is started with."""

import os
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The environment variables that say which folder "~" stands for.
HOME_VARIABLES = ("HOME", "USERPROFILE") if sys.platform == "win32" else ("HOME",)


@contextmanager
def without_cloud_lookups(home: Path) -> Iterator[None]:
    """Keep a Ray cluster that starts within a ``with`` block from calling cloud metadata services.

    Ray's head node makes no such calls if it finds a cluster configuration in the home folder. So
    an empty one is written to another folder, which serves as the home folder until the block ends.

    Parameters
    ----------
    home : Path
        An existing temporary folder, which must last as long as the cluster does.
    """
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    before = {name: os.environ.get(name) or str(Path.home()) for name in HOME_VARIABLES}
    # Ray's processes must still find the packages that are installed in the real home folder.
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    os.environ.update(dict.fromkeys(HOME_VARIABLES, str(home)))
    try:
        yield
    finally:
        os.environ.update(before)
