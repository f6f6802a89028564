"""Starting a Ray cluster on this machine, or joining one that is running."""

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
from openset.base.errors import OpensetError, cause_of, missing_extra_error
from openset.base.streams import usable_cores
from openset.executors.executor import LocalExecutor
from openset.executors.home_folder import without_cloud_lookups

if TYPE_CHECKING:
    from openset.executors.ray_executor import RayExecutor

# A cluster must answer within this time. Ray itself would keep trying for many minutes.
_HEALTH_CHECK_SECONDS = 8


@contextmanager
def connect_to_ray(address: str, device: str, local: LocalExecutor) -> Iterator["RayExecutor"]:
    """Connect to a Ray cluster for the length of a ``with`` block.

    Parameters
    ----------
    address : str
        "local" starts a cluster on this machine, and stops it afterwards. "auto" joins the cluster
        that this machine belongs to. Otherwise it is the head node's ``HOST:PORT``.
    device : str
        The device that the user asked the workers to use, which is one of ``DEVICES``.
    local : LocalExecutor
        The settings for the work that stays on this machine, such as training.

    Yields
    ------
    RayExecutor
        The executor that sends jobs to the cluster.

    Raises
    ------
    OpensetError
        If Ray is not installed, or if the cluster cannot be joined or has no suitable node.
    """
    if not (find_spec("ray") and find_spec("pyarrow") and find_spec("pandas")):
        raise missing_extra_error("--ray", "ray")
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # its logs would confuse users
    if address == "local":
        # This makes Ray listen on the loopback address alone.
        os.environ.setdefault("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    else:
        _check_reachable(address)
    import ray

    from openset.executors.ray_executor import RayExecutor

    # ``stack`` lasts as long as the cluster is used, and ``starting`` only until it has started.
    with ExitStack() as stack:
        local_options = {}
        with progress.task("Connecting to Ray"), ExitStack() as starting:
            if address == "local":
                local_options = {"num_cpus": usable_cores(), "include_dashboard": False}
                home = stack.enter_context(TemporaryDirectory())
                starting.enter_context(without_cloud_lookups(Path(home)))
            try:
                ray.init(address, logging_level="ERROR", log_to_driver=False, **local_options)  # type: ignore[arg-type]
            except (ConnectionError, RuntimeError, ValueError) as error:
                raise OpensetError(
                    f"cannot join Ray at {address}: {cause_of(error)}; run this on one of the "
                    "cluster's machines, with the same versions of Ray and Python"
                ) from error
            stack.callback(ray.shutdown)
        real_home = str(Path.home()) if address == "local" else None
        yield RayExecutor(local, device, real_home)


def _check_reachable(address: str) -> None:
    """Refuse an address at which no cluster answers soon, or that Ray Data cannot work through."""
    if "://" in address:
        raise OpensetError(
            f"cannot use Ray through an address like {address}; run this on one of the cluster's "
            "machines, with --ray auto or with the head node's HOST:PORT"
        )
    command = [sys.executable, "-m", "ray.scripts.scripts", "health-check", "--skip-version-check"]
    if address != "auto":
        command.append(f"--address={address}")
    try:
        subprocess.run(command, capture_output=True, timeout=_HEALTH_CHECK_SECONDS, check=True)
    except subprocess.SubprocessError as error:
        raise OpensetError(
            f"no Ray cluster answers at {address}; give the head node's HOST:PORT, "
            "or use --ray local"
        ) from error
