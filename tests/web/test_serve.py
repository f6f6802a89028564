"""The server, as a process on loopback."""

import asyncio
import csv
import io
import json
import re
import shutil
import signal
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from made_up import blobs, picture
from PIL import Image
from programs import OPENSET, running, until

from openset import OpenSetClassifier, load
from openset.executors.executor import LocalExecutor
from openset.model.file.reading import load_model
from openset.model.prediction import Prediction
from openset.model.verdict import Verdict
from openset.samples.files import NamedContent
from openset.web.origins import is_own_request
from openset.web.pictures import ClosestExamples
from openset.web.serve.batching import Batcher
from openset.web.serve.rows import view_fields
from openset.workflows.predict import predict

KEY = {"X-API-Key": "sésame".encode()}


@contextmanager
def serving(model, *flags, program=OPENSET):
    with running(*program, "serve", model, "--port", 0, *flags) as process:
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
    with serving(model_file, "--api-key", "sésame", "--max-megapixels", 1, *limits) as client:
        yield client


def uploads(*paths):
    return [("files", (path.as_posix(), path.read_bytes())) for path in paths]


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
    for row in expected:  # clients are not told where the training files lie
        example = Path(row["closest_example"]).relative_to(photos / "train")
        row |= {"path": Path(row["path"]).as_posix(), "closest_example": example.as_posix()}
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


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "example.test"},
        {"Host": "127.0.0.1.example.test:8000", "Origin": "http://127.0.0.1.example.test:8000"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_name_or_site_needs_a_key(headers, plain, strict, photos):
    files = uploads(photos / "test/red/00.png")
    refusal = plain.post("/predict?pictures=true", files=files, headers=headers)
    assert refusal.status_code == 403
    assert "OPENSET_API_KEY" in refusal.json()["detail"]
    for route, status in {"/": 403, "/drift": 403, "/metrics": 403, "/healthz": 200}.items():
        assert plain.get(route, headers=headers).status_code == status
    assert strict.get("/", headers=headers).status_code == 200
    assert strict.get("/drift", headers=headers | KEY).status_code == 200


def test_any_name_of_this_machine_needs_no_key(plain):
    for host in ("localhost:9000", "LocalHost", "[::1]:8000", "127.0.1.1:8000"):
        assert plain.get("/", headers={"Host": host, "Origin": f"http://{host}"}).status_code == 200
    assert is_own_request("station-4:8000", None, "Station-4")
    assert not is_own_request("station-4:8000", None)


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
    assert plain.get("/healthz").json()["status"] == "ok"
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
    assert status({"Authorization": "Bearer sésame".encode("latin-1")}, files=one * 2) == 200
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
    page.fill("#key", "wrong")
    Image.open(photos / "test/stripes/00.png").save(tiff := io.BytesIO(), "TIFF")
    page.set_input_files("#files", {"name": "=<b>", "mimeType": "", "buffer": tiff.getvalue()})
    page.wait_for_selector(".unjudged:has-text('key is wrong')")
    page.fill("#key", "sésame")
    for answer, words in (
        (lambda route: route.abort(), "cannot be reached"),
        (lambda route: route.fulfill(status=502, body="<html>"), "error 502"),
        (lambda route: route.fulfill(body="<html>"), "did not come from openset"),
    ):
        page.route("**/predict*", answer, times=1)
        page.click("#retry")
        page.wait_for_selector(f".unjudged:has-text('{words}')")
    page.eval_on_selector("#model", "title => title.textContent = 'an earlier model'")
    page.press("#key", "Enter")
    page.wait_for_selector("#key-words:has-text('The key is right')")
    assert "=<b>" in page.inner_text(".answer.unknown:has-text('like none of the known')")
    assert page.locator(".answer img").count() == 2
    assert page.inner_text("#total") == "1 in all: 1 unknown"
    assert page.inner_text("h1") == "colours.openset"
    with page.expect_download() as download:
        page.click("#save")
    (row,) = csv.DictReader(download.value.path().read_text().splitlines())
    assert (row["path"], row["label"]) == ("'=<b>", "unknown")


def verdicts_on(page, total):
    """Wait for so many results with none waiting, and give each one's verdict by its name."""
    page.wait_for_selector(f"#total:has-text('{total} in all'):not(:has-text('waiting'))")
    names = page.locator(".answer b").all_inner_texts()
    return dict(zip(names, page.locator(".answer .verdict").all_inner_texts(), strict=True))


def test_a_folders_results_come_flagged_first_and_stay_until_cleared(plain, page, photos, tmp_path):
    for folder, kind in {"a": "red", "b": "stripes"}.items():
        (tmp_path / "day" / folder).mkdir(parents=True)
        shutil.copy(photos / "test" / kind / "00.png", tmp_path / "day" / folder)
    (tmp_path / "day/b/empty.png").touch()
    (tmp_path / "day/.DS_Store").touch()
    expected = [
        ("day/b/00.png", "unknown"),
        ("day/b/empty.png", "could not be read"),
        ("day/a/00.png", "red"),
    ]
    page.goto(str(plain.base_url))
    page.set_input_files("#folder", tmp_path / "day")
    assert [*verdicts_on(page, 3).items()] == expected
    page.click("#clear")
    assert page.locator(".answer").count() == 0
    page.click("#undo")
    page.reload()
    assert [*verdicts_on(page, 3).items()] == expected
    page.locator(".enlarge").first.click()
    page.keyboard.press("ArrowRight")
    assert page.get_attribute(".stage img", "alt") == "day/a/00.png"
    page.keyboard.press("Escape")
    with page.expect_download() as download:
        page.click("#save")
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    assert [row["path"] for row in rows] == sorted(dict(expected))

    page.click("#clear")
    page.route("**/predict*", lambda route: route.abort(), times=1)
    page.set_input_files("#files", tmp_path / "day/a/00.png")
    assert verdicts_on(page, 1) == {"00.png": "not checked"}
    page.reload()
    assert verdicts_on(page, 1) == {"00.png": "not checked"}
    page.set_input_files("#files", tmp_path / "day/a/00.png")
    page.wait_for_selector(".enlarge")
    assert verdicts_on(page, 1) == {"00.png": "red"}


def test_a_dropped_folder_keeps_its_subfolders_names(plain, page, photos):
    page.goto(str(plain.base_url))
    devtools = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(photos / "test/red")], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        devtools.send("Input.dispatchDragEvent", {"type": step, "x": 99, "y": 99, "data": data})
    assert sorted(verdicts_on(page, 10)) == [f"red/{number:02}.png" for number in range(10)]


def test_the_pages_example_is_of_the_class_that_is_named(model_file, photos):
    model = load_model(model_file)
    path = str(photos / "test/red/00.png")
    (red,) = predict(model, [path], LocalExecutor())
    called_blue = replace(red, verdict=replace(red.verdict, closest_class="blue"))
    (example,) = view_fields(model, 0.05, called_blue, path, ClosestExamples(model))["view"][
        "examples"
    ]
    assert example["name"].startswith("blue/")


def test_a_model_of_embeddings_takes_files_of_them(page, tmp_path):
    known = blobs(np.random.default_rng(0))
    (estimator := OpenSetClassifier().fit(known.embeddings, known.labels)).save(tmp_path / "m")
    np.save(tmp_path / "a.npy", rows := np.vstack([known.centroids(), np.full(8, -9)]))
    with serving(tmp_path / "m") as client:
        answer = client.post("/predict?pictures=true", files=uploads(tmp_path / "a.npy")).json()
        assert [row["label"] for row in answer] == estimator.predict(rows).tolist()
        assert "2 columns" in client.post("/predict", files={"files": ("a.csv", b"1,2")}).text
        table = b"0,0,0,0,0,0,0,99\n1,2,3,4,5,6,7,\n"
        far, bad = client.post("/predict", files={"files": ("a.csv", table)}).json()
        assert far["reason"].startswith("column 8 is 99")
        assert "'column 8' is empty" in bad["error"]
        page.goto(str(client.base_url))
        files = {'"a".csv': table, "narrow.csv": b"1,2"}
        chosen = [{"name": name, "mimeType": "", "buffer": each} for name, each in files.items()]
        page.set_input_files("#files", chosen)
        assert verdicts_on(page, 3) == {
            '"a".csv#0': "unknown",
            '"a".csv#1': "could not be read",
            "narrow.csv": "could not be read",
        }
        assert page.inner_text(".answer.unknown .reason") == far["reason"]


def test_a_cut_form_and_a_vast_picture_are_refused_and_counted(strict, photos):
    def refused(status):
        text = strict.get("/metrics", headers=KEY).text
        return float((re.findall(rf'refused_total{{status="{status}"}} (.*)', text) or [0])[0])

    before = refused(400), refused(422)
    two = strict.build_request("POST", "/predict", files=uploads(photos / "test/red/00.png") * 2)
    form = KEY | {"content-type": two.headers["content-type"]}
    assert strict.post("/predict", content=two.read()[:-200], headers=form).status_code == 400
    assert strict.post("/predict?maps=true", content=two.read(), headers=form).status_code == 422
    assert (refused(400), refused(422)) == (before[0] + 1, before[1] + 1)
    for name, words in (("PNG", "--max-megapixels"), ("JPEG", None)):
        Image.new("L", (2000, 2000)).save(file := io.BytesIO(), name)
        (row,) = strict.post("/predict", files={"files": file.getvalue()}, headers=KEY).json()
        assert words in row["error"] if words else not row["error"]


def test_a_patch_model_gives_its_map_and_regions(tiny, photos, openset, page, tmp_path):
    openset("fit", photos / "train/red", "-o", tmp_path / "m", "--method", "patch", *tiny)
    with serving(tmp_path / "m") as client:
        path = photos / "test/stripes/00.png"
        (row,) = client.post("/predict?maps=true", files=uploads(path)).json()
        assert row["regions"] == load(tmp_path / "m").regions([path])[0] != []
        assert np.max(row["anomaly_map"]) > row["threshold"]
        page.goto(str(client.base_url))
        page.set_input_files("#files", [photos / "train/red/01.png", path])
        assert [*verdicts_on(page, 2).values()] == ["Faulty", "OK"]
        assert page.inner_text("#total") == "2 in all: 1 Faulty, 1 OK"
        assert "marked" in page.inner_text(".answer:has(canvas):has(polygon)")
        assert row["label"] == "unknown"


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
    page.fill("#key", "sésame")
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


def test_a_slow_upload_loses_its_place_and_holds_off_no_shutdown(model_file, photos):
    hasty = (
        "from openset.web.serve import gate, listening; "
        "gate.GRACE_SECONDS = listening.SHUTDOWN_SECONDS = 1"
    )
    program = [sys.executable, "-c", f"{hasty}; import openset.__main__"]
    with serving(model_file, program=program) as client:
        with begun(client, photos / "test/red/00.png"):
            until(lambda: 'status="408"' in client.get("/metrics").text)
        assert metric(client, "openset_queue") == 0
        with socket.create_connection(("127.0.0.1", client.base_url.port)) as connection:
            head = "Content-Type: multipart/form-data; boundary=x\r\nContent-Length: 9999999"
            part = '--x\r\nContent-Disposition: form-data; name="files"; filename="a"\r\n\r\n'
            request = f"POST /predict HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n{part}"
            connection.sendall(request.encode() + bytes(9_000_000))  # which earns it minutes
            until(lambda: metric(client, "openset_queue") == 1)
            client.process.send_signal(signal.SIGTERM)
            assert client.process.wait(30) == 0


def test_an_open_address_needs_a_key_and_a_taken_port_is_refused(openset, model_file, plain):
    openset("serve", model_file, "--host", "0.0.0.0").refused("OPENSET_API_KEY")
    openset("serve", model_file, "--port", plain.base_url.port).refused("cannot listen", "--port")


def test_waiting_requests_are_batched_and_a_fault_is_one_error_row(monkeypatch):
    sizes = []

    def reciprocals(model, files, *_):
        sizes.append(len(files))
        return [Prediction(Verdict(path=file, novelty=1 / int(file))) for file in files]

    monkeypatch.setattr("openset.web.serve.batching.predict", reciprocals)

    async def ask():
        batcher = Batcher(None, LocalExecutor(cores=2), 0.05, SimpleNamespace(watching=iter))
        files = [NamedContent.of(str(number), io.BytesIO()) for number in range(9, -1, -1)]
        return await asyncio.gather(*(batcher.predict([file]) for file in files))

    with ThreadPoolExecutor() as pool:  # the browser's event loop has this thread
        answers = pool.submit(asyncio.run, ask()).result()
    assert [row.verdict.path for (row,) in answers if not row.verdict.error] == [*"987654321"]
    assert max(sizes) == 8


def test_a_parameter_that_would_be_ignored_is_refused(plain, photos):
    files = uploads(photos / "test/red/00.png")
    for more in ({"params": {"false_alarm": 0.9}}, {"data": {"false_alarm": "0.9"}}):
        answer = plain.post("/predict", files=files, **more)
        assert (answer.status_code, "false_alarm" in answer.text) == (422, True)


def test_rows_of_json_are_logged_and_kept_while_the_model_is_replaced(tmp_path):
    samples = blobs(np.random.default_rng(0))
    rows = samples.embeddings[samples.labels == 0]
    estimator = OpenSetClassifier().fit(samples.embeddings, samples.labels)
    estimator.save(model := tmp_path / "m")
    ids = [estimator.model_id_]
    sent = [rows[0].tolist(), (rows[0] + 99).tolist()]
    log = tmp_path / "log.jsonl"
    answers = []
    with serving(model, "--log", log, "--keep", tmp_path / "kept", "--review", 0.1) as client:

        def asked():
            answers.append(client.post("/predict", json={"rows": sent}).raise_for_status())
            return answers[-1].headers["Openset-Model-Id"]

        assert asked() == client.get("/healthz").json()["model_id"] == ids[0]
        model.write_bytes(model.read_bytes()[:999])  # as while it is being copied
        assert "still serving" in client.process.stderr.readline()
        assert asked() == ids[0]
        estimator.rename(0, 7).save(model)
        ids.append(estimator.model_id_)
        until(lambda: asked() == ids[1], 20)
        for body in ([], [[1, 2]], {"rows": sent, "false_alarm": 0.9}, [{"other": 1}]):
            assert client.post("/predict", json=body).status_code == 422
    assert [row["label"] for row in answers[0].json()] == [0, -1]
    assert [row["label"] for row in answers[-1].json()] == [7, -1]
    lines = [json.loads(line) for line in log.read_text().splitlines()]
    answered_by = [each.headers["Openset-Model-Id"] for each in answers]
    assert [line["model_id"] for line in lines[::2]] == answered_by
    (kept,) = (tmp_path / "kept").iterdir()
    assert estimator.predict(kept).tolist() == [7, -1]


def test_a_flagged_upload_is_kept_under_no_name_of_the_clients(model_file, photos, tmp_path):
    strange = (photos / "test/stripes/00.png").read_bytes()
    files = [("files", ("../../x.png", strange)), *uploads(photos / "train/red/00.png")]
    with serving(model_file, "--log", tmp_path / "log", "--keep", tmp_path / "a/kept") as client:
        client.post("/predict", files=files).raise_for_status()
    first = json.loads((tmp_path / "log").read_text().splitlines()[0])
    assert [*tmp_path.rglob("*.png")] == [tmp_path / f"a/kept/{first['sha256']}.png"]
    assert next(tmp_path.rglob("*.png")).read_bytes() == strange
