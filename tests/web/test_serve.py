"""The server, as a process on loopback."""

import asyncio
import io
import json
import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from made_up import picture
from PIL import Image
from programs import OPENSET, running, until

from openset import load
from openset.executors.executor import LocalExecutor
from openset.model.model import Prediction
from openset.model.verdict import Verdict
from openset.samples.files import Held
from openset.web.serve.batching import Batcher

KEY = {"X-API-Key": "sesame"}


@contextmanager
def serving(model, *flags):
    with running(*OPENSET, "serve", model, "--port", 0, *flags) as process:
        url = re.search(r"http://127\.0\.0\.1:\d+", process.stderr.readline())[0]
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            client.process = process
            yield client


@pytest.fixture(scope="module")
def plain(model_file):
    with serving(model_file) as client:
        yield client


@pytest.fixture(scope="module")
def strict(model_file):
    limits = ["--max-megabytes", 1, "--max-files", 2, "--max-queue", 2]
    with serving(model_file, "--api-key", "sesame", *limits) as client:
        yield client


def uploads(*paths):
    return [("files", (str(path), path.read_bytes())) for path in paths]


def metric(client, name, **options):
    return float(re.search(rf"^{name} (.*)$", client.get("/metrics", **options).text, re.M)[1])


@contextmanager
def begun(client, path):
    """A request whose last bytes are held back: a function that sends them and gives the answer."""
    request = client.build_request("POST", "/predict", files=uploads(path), headers=KEY)
    head = "".join(f"{name}: {value}\r\n" for name, value in request.headers.items())
    whole = f"POST /predict HTTP/1.1\r\n{head}\r\n".encode() + request.read()
    with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
        connection.sendall(whole[:-9])
        yield lambda: connection.sendall(whole[-9:]) or connection.makefile("rb").readline()


def test_many_clients_each_get_their_own_rows(plain, model_file, photos):
    paths = sorted(photos.glob("test/*/*"))
    expected = [vars(verdict) for verdict in load(model_file).inspect(paths)]
    spans = [slice(start % 38, start % 38 + 1 + start % 3) for start in range(96)]
    before = metric(plain, 'openset_inputs_total{verdict="unknown"}')
    with ThreadPoolExecutor(16) as pool:
        answers = pool.map(lambda s: plain.post("/predict", files=uploads(*paths[s])).json(), spans)
    for span, rows in zip(spans, answers, strict=True):
        assert rows == [pytest.approx(row) for row in expected[span]]
    flags = [row["is_unknown"] for span in spans for row in expected[span]]
    assert metric(plain, 'openset_inputs_total{verdict="unknown"}') - before == sum(flags)
    assert metric(plain, "openset_unknown_rate") == pytest.approx(sum(flags) / len(flags), abs=0.02)


def test_a_bad_file_spoils_only_its_row_and_no_name_is_opened(plain, photos):
    good = photos / "test/red/00.png"
    bad = {str(good): b"", "calls.gml": b"graph []", "memory://x.png": good.read_bytes()[:99]}
    rows = plain.post(
        "/predict", files=[*(("files", each) for each in bad.items()), *uploads(good)]
    )
    assert [bool(row["error"]) for row in rows.json()] == [True, True, True, False]
    assert "empty file" in rows.json()[0]["error"]


def test_a_malformed_request_is_the_clients_fault(plain):
    form = {"content-type": "multipart/form-data; boundary=x"}
    for options in (
        {},
        {"json": {"files": []}},
        {"data": {"files": "text"}},
        {"files": {"other": b"x"}},
        {"content": b"\xff nonsense", "headers": form},
        {"content": b"--x\r\nno header\r\n\r\n", "headers": form},
        {"content": b"", "headers": {"content-type": "multipart/form-data"}},
    ):
        assert plain.post("/predict", **options).status_code in (400, 422), options
    assert plain.get("/healthz").json() == {"status": "ok"}
    assert "files" in json.dumps(plain.get("/openapi.json").json()["paths"]["/predict"])


def test_the_key_and_the_limits(strict, photos):
    one = uploads(path := photos / "test/red/00.png")

    def status(headers=KEY, **options):
        return strict.post("/predict", headers=headers, **options).status_code

    assert [status(each, files=one) for each in ({}, {"X-API-Key": "sesam"})] == [401, 401]
    assert [strict.get(route).status_code for route in ("/metrics", "/drift", "/healthz")] == [
        401,
        401,
        200,
    ]
    assert status({"Authorization": "Bearer sesame"}, files=one * 2) == 200
    assert status(files=one * 3) == 413
    large = strict.build_request("POST", "/predict", files={"files": bytes(2**20)})
    form = KEY | {"content-type": large.headers["content-type"]}
    assert [status(form, content=body) for body in (large.read(), iter([large.read()]))] == [
        413
    ] * 2
    with ExitStack() as stack:
        for _ in range(2):
            stack.enter_context(begun(strict, path))
        until(lambda: metric(strict, "openset_queue", headers=KEY) == 2)
        assert status(files=one) == 429
    until(lambda: status(files=one) == 200)  # clients that vanish give up their places


def test_the_page_answers_for_a_chosen_file(strict, page, photos):
    page.goto(str(strict.base_url))
    page.fill("#key", "sesame")
    content = (photos / "test/stripes/00.png").read_bytes()
    page.set_input_files("#files", {"name": "<b>.png", "mimeType": "image/png", "buffer": content})
    assert "<b>.png" in page.inner_text(".answer.unknown:has-text('closest class')")


def test_drift_is_told_in_the_log_a_header_a_metric_and_the_page(strict, page, tmp_path):
    def send(number):
        pixels = picture(["red", "green", "blue"][number % 3], rng) // 2
        Image.fromarray(pixels).save(path)
        return strict.post("/predict", files=uploads(path), headers=KEY).headers

    rng, path = np.random.default_rng(0), tmp_path / "dim.png"
    assert "Openset-Warning" not in send(0)
    words = next(filter(None, (send(n).get("Openset-Warning") for n in range(1, 100))))
    assert strict.process.stderr.readline() == f"warning: {words}\n"
    assert strict.get("/drift", headers=KEY).json()["message"] == words
    assert metric(strict, "openset_drifted", headers=KEY) == 1
    page.goto(str(strict.base_url))
    page.fill("#key", "sesame")
    page.set_input_files("#files", path)
    assert page.text_content("#drift:visible") == f"{words}."


def test_sigterm_lets_requests_finish(model_file, photos):
    def closed():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", client.base_url.port))

    with serving(model_file) as client, begun(client, photos / "test/red/00.png") as finish:
        until(lambda: metric(client, "openset_queue") == 1)
        client.process.send_signal(signal.SIGTERM)
        until(closed)
        assert b"200 OK" in finish()
        assert client.process.wait(60) == 0


def test_an_open_address_needs_a_key_and_a_taken_port_is_refused(openset, model_file, plain):
    openset("serve", model_file, "--host", "0.0.0.0").refused("OPENSET_API_KEY")
    openset("serve", model_file, "--port", plain.base_url.port).refused("already in use")


def test_waiting_requests_are_batched_and_a_fault_is_one_error_row(monkeypatch):
    sizes = []

    def reciprocals(model, files, *_):
        sizes.append(len(files))
        return [Prediction(Verdict(path=file, novelty=1 / int(file))) for file in files]

    monkeypatch.setattr("openset.web.serve.batching.predict", reciprocals)

    async def ask():
        batcher = Batcher(None, LocalExecutor(cores=2), 0.05, SimpleNamespace(watching=iter))
        files = [Held.of(str(number), io.BytesIO()) for number in range(9, -1, -1)]
        return await asyncio.gather(*(batcher.predict([file]) for file in files))

    with ThreadPoolExecutor() as pool:  # the browser's event loop has this thread
        answers = pool.submit(asyncio.run, ask()).result()
    assert [row.verdict.path for (row,) in answers if not row.verdict.error] == [*"987654321"]
    assert max(sizes) == 8
