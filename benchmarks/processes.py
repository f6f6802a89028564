"""Timing a whole process."""

import json
import shlex
import subprocess
import sys
from typing import NamedTuple

OPENSET = [sys.executable, "-m", "openset"]

# A child's peak memory starts from its parent's, so a small process stands between.
_BETWEEN = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print([status, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss])
"""


class Cost(NamedTuple):
    seconds: float
    megabytes: float  # at the peak


def measure(*command):
    words = [*map(str, command)]
    status, seconds, peak = json.loads(
        subprocess.check_output([sys.executable, "-c", _BETWEEN, *words])
    )
    if status:
        sys.exit(f"failed: {shlex.join(words)}")
    return Cost(seconds, peak / (1e6 if sys.platform == "darwin" else 1e3))
