"""The speed and the answers of a model that is served, exported or run on Ray.

Each job but "one" also runs 'openset predict' on the same photos, and compares with that. The serve
and one jobs need openset's serve extra and httpx, and the ray job needs its ray extra. All need
Linux or macOS.
"""

import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
import onnxruntime
from PIL import Image

from benchmarks.helpers.command_line import ModelFile, Photos, command_with_jobs, require
from benchmarks.helpers.processes import OPENSET, run_measured

CLIENTS = 16
ROUNDS = 3
REPEATS_FOR_RAY = 10  # of the folder, so that starting Ray is a small part of the job

main = command_with_jobs(__doc__)


class Predicted(NamedTuple):
    """The time that 'openset predict' took, and the rows that it wrote."""

    seconds: float
    rows: list[dict]


def run_predict(model, folder, *flags):
    with TemporaryDirectory() as scratch:
        out = Path(scratch, "out.jsonl")
        cost = run_measured(*OPENSET, "predict", model, folder, "-o", out, *flags)
        return Predicted(cost.seconds, [json.loads(line) for line in out.read_text().splitlines()])


@contextmanager
def start_server(model):
    """Serve a model on a free port, and yield a client of that server."""
    import httpx

    words = [*OPENSET, "serve", model, "--port", "0"]
    with subprocess.Popen(words, stderr=subprocess.PIPE) as server:
        try:
            first_line = server.stderr.readline().decode()
            address = re.search(r"http://\S+", first_line)
            if address is None:
                sys.exit(f"the server did not start: {first_line}")
            with httpx.Client(base_url=address[0], timeout=60) as client:
                yield client
        finally:
            server.terminate()


def server_agrees(client, row):
    """Upload the file of one of predict's rows, and tell whether the answer is the same."""
    upload = {"files": (row["path"], Path(row["path"]).read_bytes())}
    (answer,) = client.post("/predict", files=upload).json()
    return (
        answer["path"] == row["path"]
        and answer["label"] == row["label"]
        # The server names an example from its class folder on, and predict by its whole path.
        and row["closest_example"].endswith(answer["closest_example"])
        and np.isclose(answer["novelty"], row["novelty"])
    )


def megabytes_of_server(client):
    metrics = client.get("/metrics").text
    return float(re.findall(r"^process_resident\S+ (.*)", metrics, re.MULTILINE)[0]) / 1e6


@main.command()
def one(model: ModelFile, folder: Photos) -> None:
    """Time a running server's answers, for one photo at a time."""
    require("httpx")
    with start_server(model) as client:
        answers = [
            client.post("/predict", files={"files": path.read_bytes()}).raise_for_status()
            for path in sorted(folder.rglob("*.*"))
        ]
    milliseconds = [1000 * answer.elapsed.total_seconds() for answer in answers]
    median, slow = np.quantile(milliseconds, [0.5, 0.95])
    print(f"{median:.0f} ms an image, and {slow:.0f} for one in 20")


@main.command()
def serve(model: ModelFile, folder: Photos) -> None:
    """Compare a server's rate and answers, with 16 clients at once."""
    require("httpx")
    seconds, rows = run_predict(model, folder)
    with start_server(model) as client, ThreadPoolExecutor(CLIENTS) as pool:
        for _ in range(ROUNDS):
            start = time.perf_counter()
            right = sum(pool.map(partial(server_agrees, client), rows))
            share = seconds / (time.perf_counter() - start)
            megabytes = megabytes_of_server(client)
            print(f"{share:.0%} of predict's rate, {right}/{len(rows)} right, {megabytes:.0f} MB")


@main.command()
def export(model: ModelFile, folder: Photos) -> None:
    """Compare the answers of the exported ONNX file, and time them."""
    rows = run_predict(model, folder).rows
    with TemporaryDirectory() as scratch:
        exported = Path(scratch, "model.onnx")
        run_measured(*OPENSET, "export", model, "-o", exported)
        session = onnxruntime.InferenceSession(exported)
    # The label -1 means unknown, and so picks the last of these names.
    names = [*json.loads(session.get_modelmeta().custom_metadata_map["classes"]), "unknown"]
    start = time.perf_counter()
    agreeing = 0
    largest_gap = 0.0
    for row in rows:
        image = np.asarray(Image.open(row["path"]).convert("RGB"))
        labels, novelties, *_ = session.run(None, {"image": image[None]})
        agreeing += names[int(labels[0])] == row["label"]
        largest_gap = max(largest_gap, abs(float(novelties[0]) - row["novelty"]))
    print(f"{agreeing}/{len(rows)} verdicts agree; novelty differs by at most {largest_gap:.2g}")
    print(f"{len(rows) / (time.perf_counter() - start):.1f} images a second, one at a time")


@main.command()
def ray(model: ModelFile, folder: Photos) -> None:
    """Compare 'predict --ray local', on ten times the folder."""
    require("ray")
    with TemporaryDirectory() as scratch:
        for number in range(REPEATS_FOR_RAY):
            Path(scratch, str(number)).symlink_to(folder.absolute())
        alone = run_predict(model, scratch)
        on_ray = run_predict(model, scratch, "--ray", "local")
    equal = sum(
        row["path"] == other["path"] and np.isclose(row["novelty"], other["novelty"], rtol=1e-9)
        for row, other in zip(alone.rows, on_ray.rows, strict=True)
    )
    overhead = on_ray.seconds / alone.seconds - 1
    print(f"{alone.seconds:.0f} s alone, {on_ray.seconds:.0f} s on Ray: {overhead:+.1%}")
    print(f"{equal}/{len(alone.rows)} rows equal")
