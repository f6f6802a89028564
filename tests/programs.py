"""Running openset, and the servers that it talks to, as processes of their own."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

OPENSET = [sys.executable, "-m", "openset"]
KILL = 9  # the number of SIGKILL, which Windows has no name for
KILLED_STATUS = KILL if sys.platform == "win32" else -KILL
# Of a program that ends well on SIGTERM. On Windows, to terminate a process is to kill it.
TERMINATED_STATUS = 1 if sys.platform == "win32" else 0


def needed(program, name):
    """A developer may lack it, but .ci/run may not."""
    if not program:
        (pytest.fail if os.environ.get("OPENSET_TEST_ALL") else pytest.skip)(f"needs {name}")
    return program


@contextmanager
def running(*command, **options):
    """It and its children are killed afterwards."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [*map(str, command)], start_new_session=True, **pipes | options
    ) as process:
        try:
            yield process
        finally:
            _kill_with_children(process)


def _kill_with_children(process):
    if sys.platform == "win32":
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(process.pid).children(recursive=True):
                child.kill()
        process.kill()
    else:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return result


def free_ports(count):
    with ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]
