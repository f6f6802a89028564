"""The time and the peak memory of a whole process, on Linux or macOS."""

import json
import shlex
import subprocess
import sys
from typing import NamedTuple

# The openset command of the Python that is running.
OPENSET = [sys.executable, "-m", "openset"]

# A child's peak memory starts from its parent's, so this small program is the one that starts it.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print([status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss])
"""
# macOS reports the peak in bytes, and Linux in kilobytes.
_UNITS_A_MEGABYTE = 1e6 if sys.platform == "darwin" else 1e3


class Cost(NamedTuple):
    """A process's time from start to end, and its memory at the peak."""

    seconds: float
    megabytes: float


def run_measured(*command):
    """Run a command, discard what it prints, and return its Cost. If it fails, end the program."""
    words = [str(word) for word in command]
    report = subprocess.check_output([sys.executable, "-c", _LAUNCHER, *words])
    status, seconds, peak = json.loads(report)
    if status:
        sys.exit(f"failed: {shlex.join(words)}")
    return Cost(seconds, peak / _UNITS_A_MEGABYTE)
