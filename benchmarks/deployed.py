"""The other ways to use a model, each against plain predict in the same run.

deployed.py serve|one|export|ray MODEL FOLDER
"""

import json
import re
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np
import onnxruntime
from PIL import Image
from processes import OPENSET, measure

CLIENTS, ROUNDS, COPIES = 16, 3, 10


def predicted(inputs, *flags):
    seconds = measure(*OPENSET, "predict", model, inputs, "-o", scratch / "out.jsonl", *flags)[0]
    return seconds, [*map(json.loads, (scratch / "out.jsonl").read_text().splitlines())]


@contextmanager
def served():
    command = [*OPENSET, "serve", model, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as server:
        try:
            url = re.search(r"http://\S+", server.stderr.readline().decode())[0]
            with httpx.Client(base_url=url, timeout=60) as client:
                yield client
        finally:
            server.terminate()


def one():
    with served() as client:
        answers = [
            client.post("/predict", files={"files": path.read_bytes()}).raise_for_status()
            for path in sorted(Path(folder).rglob("*.*"))
        ]
    times = np.quantile([1000 * each.elapsed.total_seconds() for each in answers], [0.5, 0.95])
    print("{:.0f} ms an image, and {:.0f} for one in 20".format(*times))


def serve():
    seconds, rows = predicted(folder)

    def is_right(row):
        files = {"files": (row["path"], Path(row["path"]).read_bytes())}
        (answer,) = client.post("/predict", files=files).json()
        same = all(answer[name] == row[name] for name in ("path", "label", "closest_example"))
        return same and np.isclose(answer["novelty"], row["novelty"])

    with served() as client, ThreadPoolExecutor(CLIENTS) as pool:
        for _ in range(ROUNDS):
            start, right = time.perf_counter(), sum(pool.map(is_right, rows))
            share = seconds / (time.perf_counter() - start)
            memory = re.search(r"^process_resident\S+ (.*)", client.get("/metrics").text, re.M)[1]
            megabytes = float(memory) / 1e6
            print(f"{share:.0%} of predict's rate, {right}/{len(rows)} right, {megabytes:.0f} MB")


def export():
    rows = predicted(folder)[1]
    measure(*OPENSET, "export", model, "-o", scratch / "m.onnx")
    session = onnxruntime.InferenceSession(scratch / "m.onnx")
    names = [*json.loads(session.get_modelmeta().custom_metadata_map["classes"]), "unknown"]
    images = (np.asarray(Image.open(row["path"]).convert("RGB")) for row in rows)
    start = time.perf_counter()
    answers = np.array([session.run(None, {"image": image[None]}) for image in images])[..., 0]
    same = sum(names[int(a[0])] == row["label"] for a, row in zip(answers, rows, strict=True))
    gap = np.abs(answers[:, 1] - [row["novelty"] for row in rows]).max()
    print(f"{same}/{len(rows)} verdicts agree; novelty differs by at most {gap:.2g}")
    print(f"{len(rows) / (time.perf_counter() - start):.1f} images a second, one at a time")


def ray():
    (long := scratch / "long").mkdir()
    for number in range(COPIES):
        (long / str(number)).symlink_to(Path(folder).absolute())
    (alone, rows), (spread, others) = predicted(long), predicted(long, "--ray", "local")
    same = sum(
        a["path"] == b["path"] and np.isclose(a["novelty"], b["novelty"], 1e-9)
        for a, b in zip(rows, others, strict=True)
    )
    print(f"{alone:.0f} s alone, {spread:.0f} s on Ray: {spread / alone - 1:+.1%}")
    print(f"{same}/{len(rows)} rows equal")


if len(sys.argv) != 4:
    sys.exit(__doc__)
_, job, model, folder = sys.argv
with TemporaryDirectory() as name:
    scratch = Path(name)
    {"serve": serve, "one": one, "export": export, "ray": ray}[job]()
