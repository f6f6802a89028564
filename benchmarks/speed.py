"""Fit and predict as whole processes, beside a peer's, on the CPU with no cached features."""

import argparse
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory


def measure(*command):
    """Seconds, and peak memory in megabytes."""
    start = time.perf_counter()
    process = subprocess.Popen(
        command, stdout=subprocess.DEVNULL, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {shlex.join(map(str, command))}")
    return time.perf_counter() - start, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/ and test/")
    parser.add_argument("--peer", required=True, help="such as 'python benchmarks/peer_pyod.py'")
    parser.add_argument("--method", default="auto")
    arguments = parser.parse_args()
    train, test = arguments.data / "train", arguments.data / "test"
    peer, ours = shlex.split(arguments.peer), [sys.executable, "-m", "openset"]
    flags = ["--no-cache", "--device", "cpu"]
    with TemporaryDirectory() as scratch:
        model, out = Path(scratch, "model"), Path(scratch, "out.csv")
        jobs = {
            "openset": [
                measure(*ours, "fit", train, "-o", model, "--method", arguments.method, *flags),
                measure(*ours, "predict", model, test, "-o", out, *flags),
            ],
            "peer": [
                measure(*peer, "fit", train, model),
                measure(*peer, "predict", model, test, out),
            ],
        }
    for name, steps in jobs.items():
        for step, (seconds, megabytes) in zip(["fit", "predict"], steps, strict=True):
            print(f"{name:8} {step:8} {seconds:6.1f} s {megabytes:6.0f} MB")
    totals = {name: sum(seconds for seconds, _ in steps) for name, steps in jobs.items()}
    print(f"openset is {totals['peer'] / totals['openset']:.2f} times as fast")


if __name__ == "__main__":
    main()
