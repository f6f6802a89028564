"""Starting or reaching a Ray cluster."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from openset.base import progress
from openset.base.errors import OpensetError, cause_of, lacking
from openset.base.streams import usable_cores
from openset.executors.executor import LocalExecutor
from openset.executors.home_folder import asking_no_cloud

if TYPE_CHECKING:
    from openset.executors.ray_executor import RayExecutor

_PATIENCE = 8  # seconds; Ray itself would try for many minutes


@contextmanager
def connected(address: str, device: str, local: LocalExecutor) -> Iterator["RayExecutor"]:
    if not (find_spec("ray") and find_spec("pyarrow") and find_spec("pandas")):
        raise lacking("--ray", "ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # its notes are not for our users
    if address == "local":
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # so, on loopback
    else:
        _check_reachable(address)
    import ray

    from openset.executors.ray_executor import RayExecutor

    with ExitStack() as stack:
        own = {}
        with progress.task("Connecting to Ray"), ExitStack() as starting:
            if address == "local":
                own = {"num_cpus": usable_cores(), "include_dashboard": False}
                home = stack.enter_context(TemporaryDirectory())
                starting.enter_context(asking_no_cloud(Path(home)))
            try:
                ray.init(address, logging_level="ERROR", log_to_driver=False, **own)  # type: ignore[arg-type]
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise OpensetError(
                    f"cannot join Ray at {address}: {cause_of(error)}; run this on one of the "
                    "cluster's machines, with the same versions of Ray and Python"
                ) from error
            stack.callback(ray.shutdown)
        yield RayExecutor(local, device, str(Path.home()) if own else None)


def _check_reachable(address: str) -> None:
    if "://" in address:
        raise OpensetError(
            f"Ray Data cannot run through {address}; on one of the cluster's machines, "
            "give the head's HOST:PORT, or auto"
        )
    command = [sys.executable, "-m", "ray.scripts.scripts", "health-check", "--skip-version-check"]
    command += [] if address == "auto" else [f"--address={address}"]
    try:
        subprocess.run(command, capture_output=True, timeout=_PATIENCE, check=True)
    except subprocess.SubprocessError as error:
        raise OpensetError(
            f"no Ray cluster answers at {address}; give the head's HOST:PORT, or use --ray local"
        ) from error
