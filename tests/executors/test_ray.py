"""--ray, on a real cluster of two nodes on loopback."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from programs import OPENSET, running, until

from openset.encoders.encoder import Encoded
from openset.executors.cells import from_cell, to_cell

TWO_NODES = """
from ray.cluster_utils import Cluster
cluster, each = Cluster(), {"num_cpus": 1, "object_store_memory": 2**27, "include_dashboard": False}
nodes = [cluster.add_node(**each) for _ in range(2)]
print(cluster.address, nodes[1].all_processes["raylet"][0].process.pid, flush=True)
input()
cluster.shutdown()
"""


@pytest.fixture(scope="module")
def offline(tmp_path_factory):
    """An environment in which Ray keeps to loopback, and asks no cloud where it is."""
    home = tmp_path_factory.mktemp("home")
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    flags = dict.fromkeys(["RAY_USAGE_STATS_ENABLED", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"], "0")
    flags |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    with tempfile.TemporaryDirectory() as short:  # for the paths of Ray's sockets
        yield os.environ | flags | {"HOME": str(home), "RAY_TMPDIR": short}


@pytest.fixture(scope="module")
def cluster(offline):
    """The head's address, and the process of the second node."""
    with running(sys.executable, "-c", TWO_NODES, env=offline, stdin=subprocess.PIPE) as process:
        line = process.stdout.readline()
        assert line, process.stderr.read()
        yield line.split()
        process.communicate("\n", timeout=60)


def workers_under(node):
    found = []
    for process in psutil.Process(int(node)).children(recursive=True):
        with suppress(psutil.Error):
            if "Worker)" in (title := " ".join(process.cmdline())) and "submit" in title:
                found.append(process.pid)
    return found


def test_rows_equal_one_process_though_a_worker_is_killed(
    cluster, offline, openset, model_file, photos, tmp_path
):
    (tmp_path / "in").mkdir()
    for number, file in enumerate(sorted(photos.glob("test/*/*")) * 50):
        (tmp_path / f"in/{number}.png").symlink_to(file)
    Path(tmp_path, os.fsdecode(b"in/\xff.png")).touch()
    address, node = cluster
    command = [*OPENSET, "predict", model_file, "in", "-o", "far.csv", "--ray", address]
    with running(*command, env=offline, cwd=tmp_path) as process:
        os.kill(until(lambda: workers_under(node))[0], signal.SIGKILL)
        assert not (tmp_path / "far.csv").exists()
        assert "2,001 images" in process.stderr.read()
        assert process.wait() == 1
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path)
        openset("predict", model_file, "in", "-o", "near.csv")
        pd.testing.assert_frame_equal(pd.read_csv("far.csv"), pd.read_csv("near.csv"), rtol=1e-9)


def test_a_fit_on_a_local_cluster_gives_the_same_file(offline, model_file, photos, tiny, tmp_path):
    flags = [*map(str, tiny), "--no-cache", "--ray", "local"]
    command = [*OPENSET, "fit", photos / "train", "-o", tmp_path / "m", *flags]
    result = subprocess.run(command, env=offline, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert (tmp_path / "m").read_bytes() == model_file.read_bytes()


def test_an_unreachable_cluster_is_refused(openset, model_file, photos):
    arguments = ["predict", model_file, photos / "test", "--ray"]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{unused.getsockname()[1]}"
        openset(*arguments, address).refused("no Ray cluster answers", address)
        openset(*arguments, f"ray://{address}").refused("HOST:PORT")


def test_a_cell_holds_what_it_was_given():
    record = Encoded({"grid": np.eye(3, 2).T}, "\udcff\n", b"\n\0")
    np.testing.assert_equal(vars(from_cell(to_cell(record), [Encoded])), vars(record))
