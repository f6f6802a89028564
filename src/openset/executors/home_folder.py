"""The home folder that a local Ray cluster is started with."""

import os
import site
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# The environment variables that say which folder "~" stands for.
HOME_VARIABLES = ("HOME", "USERPROFILE") if sys.platform == "win32" else ("HOME",)


@contextmanager
def asking_no_cloud(home: Path) -> Iterator[None]:
    """Give Ray a home folder that keeps its head from calling the clouds' metadata services."""
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    before = {name: os.environ.get(name) or str(Path.home()) for name in HOME_VARIABLES}
    os.environ.setdefault("PYTHONUSERBASE", site.getuserbase())
    os.environ.update(dict.fromkeys(HOME_VARIABLES, str(home)))
    try:
        yield
    finally:
        os.environ.update(before)
