"""The app's projects, batches and files, through its server. These tests need no browser."""

import csv
import json
import os
import shutil
from pathlib import Path

import pytest
from apps import files_in, held, served, shoot
from programs import until

from openset import load
from openset.web.app import contents, filing, intake, learning
from openset.web.app.news import describe_effect, plain_sentence
from openset.web.app.places import Root
from openset.web.app.state import State
from openset.workflows.sorting import Sorter

FORMATS = Path(__file__).parents[1] / "formats/app"


@pytest.fixture(autouse=True)
def _quick_following(monkeypatch):
    monkeypatch.setattr("openset.web.app.worker._IDLE_SECONDS", 0.03)


@pytest.fixture
def root(photos, tmp_path):
    return shutil.copytree(photos, tmp_path / "root")


@pytest.fixture
def app(root, tiny):
    """It knows red, green and blue."""
    with served(root, tiny) as app:
        app.start("train")
        yield app


def test_a_new_photo_under_a_used_name_inherits_nothing(app):
    file = app.root / "inbox/IMG_0.bmp"
    shoot(file.parent, ["red"], seed=1)
    app.do("check", folder="inbox")
    app.answer("IMG_0", "red")
    (monday,) = app.view()["photos"]
    before = file.stat()
    shoot(file.parent, ["stripes"], seed=2)  # of the same size, from a camera without a clock
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns + (os.name == "nt") * 10**9))

    app.do("check", folder="inbox")
    (tuesday,) = app.view()["photos"]
    assert app.labels() == {"inbox/IMG_0.bmp": "unknown"}
    assert app.taught()["red"] == 21
    pictures = [app.client.get(app.own(f"small/{each['id']}")) for each in (monday, tuesday)]
    assert len({each.raise_for_status().content for each in pictures}) == 2
    app.do("sort", batch=2, move=True)
    assert files_in(app.root / "sorted") == ["unknown/IMG_0.bmp"]


def test_a_photo_that_was_replaced_cannot_be_answered(app):
    shoot(app.root / "inbox", ["red"], seed=1)
    app.do("check", folder="inbox")
    photos = [each["id"] for each in app.view()["photos"]]
    shoot(app.root / "inbox", ["stripes"], seed=2)
    refusal = app.post("act", do="answer", photos=photos, label="red", faulty=False).json()
    assert "deleted or replaced" in refusal["error"]
    assert app.client.get(app.own(f"large/{photos[0]}")).status_code == 404


def test_faults_are_asked_about_named_and_sorted_by_name(root, tiny, tmp_path):
    shutil.copytree(root / "train/red", root / "parts/good")
    shoot(root / "parts/bad", ["stripes"] * 2, seed=3)
    shoot(root / "parts/stain", ["blue"] * 2, seed=4)
    shoot(root / "rejects", ["green"], seed=5)
    shoot(root / "inbox", ["green", "stripes", "red"], seed=6)
    with served(root, tiny) as app:
        for way in ("kinds", "parts"):
            survey = app.client.post("survey", json={"way": way, "folder": "parts"}).json()
            suggested = {each["name"]: each["suggested"] for each in survey["groups"]}
            assert survey["mustAsk"]
            assert suggested == {"bad": "faulty", "good": "good", "stain": None}
        assert "stain is good or faulty" in app.start("parts", "parts")["error"]
        app.start("parts", "parts", good="good", bad="faulty", stain="faulty")
        assert "good or faulty" in app.do("teach", folder="rejects")["error"]
        app.do("teach", folder="rejects", choices={"rejects": "faulty"})
        app.do("check", folder="inbox")
        app.answer("IMG_0", "crack", faulty=True)
        app.answer("IMG_2", "OK")
        assert app.taught() == {"good": 21, "unknown": 3, "stain": 2, "crack": 1}
        assert list(load(app.saved("model", tmp_path / "model")).classes_) == ["good"]
        photos = [app.view()["photos"][0]["id"]]
        assert app.post("act", do="answer", photos=photos, label="Crack", faulty=False).is_error

        app.do("sort", batch=1, move=True)
        expected = ["Faulty (crack)/IMG_0.bmp", "Faulty/IMG_1.bmp", "OK/IMG_2.bmp"]
        assert files_in(root / "sorted") == expected
        with app.saved("table", tmp_path / "table.csv", batch=1).open(encoding="utf-8") as file:
            rows = [(row["label"], row["verdict"]) for row in csv.DictReader(file)]
        assert rows == [("unknown", "Faulty (crack)"), ("unknown", "Faulty"), ("good", "OK")]


def test_what_was_taught_outlives_the_photos_and_allows_another_method(root, tiny):
    with served(root, tiny) as app:
        app.start("train")
        app.do("check", folder="test")
        app.answer("stripes/00", "zebra")
        app.answer("red/00", "green")
        app.do("sort", batch=1, move=True)
        taught = app.taught()
    shutil.rmtree(root / "sorted")
    shutil.rmtree(root / "train")
    (root / ".openset-app/index.json").unlink()
    with served(root.rename(root.with_name("moved")), tiny, cache=False) as app:
        assert app.taught() == taught == {"red": 20, "green": 21, "blue": 20, "zebra": 1}
        assert not app.do("act", do="method", method="patch")["error"]
        model = app.workspace.session.learned.model
        assert model.has_maps
        assert (len(model.known), model.classes) == (62, ["blue", "green", "red", "zebra"])


def test_each_day_is_a_batch_of_its_own(app):
    shoot(app.root / "inbox", ["red", "stripes"], seed=1)
    app.do("check", folder="inbox")
    app.do("sort", batch=1, move=True)
    monday = files_in(app.root / "sorted")
    shoot(app.root / "inbox", ["stripes", "blue", "green"], seed=2)
    shutil.rmtree(app.root / "test")

    notes = app.do("check", folder="")["news"]["notes"]  # with the examples and Monday's in it
    assert sorted(app.labels()) == [f"inbox/IMG_{n}.bmp" for n in range(3)]
    assert "Left out 60 files that the model already has as examples." in notes
    app.answer("IMG_0", "zebra")
    app.do("sort", batch=2, move=True)
    assert files_in(app.root / "sorted") == monday
    assert len(files_in(app.root / "sorted 2")) == 3
    assert app.labels(1)["inbox/IMG_1.bmp"] == "unknown"  # as it was when that was finished
    assert "in a batch already" in app.do("check", folder="sorted")["error"]
    assert "sorted already" in app.post("sort", batch=1, move=True).json()["error"]


def test_a_sort_goes_past_missing_files_and_leaves_copies_elsewhere(app):
    shoot(app.root / "inbox", ["red", "green", "blue"], seed=1)
    (app.root / "inbox/broken.png").write_bytes(b"no picture")
    shutil.copy(app.root / "inbox/IMG_2.bmp", app.root / "inbox/twin.bmp")
    app.do("check", folder="inbox")
    shutil.copytree(app.root / "inbox", app.root / "backup")
    (app.root / "inbox/IMG_0.bmp").unlink()
    (app.root / "inbox/IMG_1.bmp").rename(app.root / "inbox/renamed.bmp")

    news = app.do("sort", batch=1, move=True)["news"]
    assert news["text"] == "Moved 3 files into “sorted”."
    assert all(name in news["notes"][0] for name in ("IMG_0.bmp", "broken.png"))
    assert files_in(app.root / "inbox") == ["broken.png"]
    assert len(files_in(app.root / "backup")) == 5


def test_a_sort_is_undone_and_redone_with_its_folders_renamed(app):
    app.do("check", folder="test")
    (app.root / "test").rename(app.root / "monday")
    before = files_in(app.root / "monday")
    app.do("sort", batch=1, move=True)
    after = files_in(app.root / "sorted")
    (app.root / "sorted").rename(app.root / "done")

    news = app.do("undo")["news"]
    assert (news["text"].endswith("Put back 40 files."), news["offer"]) == (True, "redo")
    assert files_in(app.root / "monday") == before
    assert not (app.root / "done").exists()
    assert app.do("redo")["news"]["text"] == "Moved 40 files into “sorted”."
    assert files_in(app.root / "sorted") == after


def test_copies_whose_originals_are_gone_are_kept_and_not_called_gone(app):
    app.do("check", folder="test")
    app.do("sort", batch=1, move=False)
    shutil.rmtree(app.root / "test")
    news = str(app.do("undo")["news"])
    assert len(files_in(app.root / "sorted")) == 40
    assert "this copy is kept" in news
    assert "gone or empty" not in news


def test_a_cancelled_sort_is_taken_back_and_a_killed_one_goes_on(root, tiny, monkeypatch):
    place = Sorter.place

    def place_and_cancel(sorter, verdict):
        app.workspace.session.worker.cancel()
        return place(sorter, verdict)

    with served(root, tiny) as app:
        app.start("train")
        app.do("check", folder="test")
        with monkeypatch.context() as patch:
            patch.setattr(Sorter, "place", place_and_cancel)
            assert "stopped" in app.do("sort", batch=1, move=True)["news"]["text"]
        assert (len(files_in(root / "test")), (root / "sorted").exists()) == (40, False)
        with held(monkeypatch, filing, "sort") as waiting:
            app.post("sort", batch=1, move=True)
            assert waiting.wait(60)
            as_if_killed = shutil.copytree(root, root.with_name("killed"))
    with served(as_if_killed, tiny):
        assert len(files_in(as_if_killed / "sorted")) == 40


def test_cancelling_a_check_keeps_the_answers_given_meanwhile(app, monkeypatch):
    app.do("check", folder="test/stripes")
    photos = [app.view()["photos"][0]["id"]]
    with held(monkeypatch, intake, "new_files") as waiting:
        app.post("check", folder="test/red")
        assert waiting.wait(60)
        app.post("act", do="answer", photos=photos, label="zebra", faulty=False)
        status = app.do("cancel")
    assert (status["paused"], status["error"]) == (False, None)
    assert len(app.view()["batches"]) == 1
    assert "zebra" in app.workspace.session.learned.model.classes


def test_cancelled_learning_is_paused_and_nothing_is_sorted_by_it(app, monkeypatch):
    app.do("check", folder="test/stripes")
    photos = [app.view()["photos"][0]["id"]]
    with held(monkeypatch, learning, "fit") as waiting:
        app.post("act", do="answer", photos=photos, label="zebra", faulty=False)
        assert waiting.wait(60)
        assert app.do("cancel")["paused"]
    assert app.post("sort", batch=1, move=True).is_error
    assert not app.do("resume")["paused"]
    assert "zebra" in app.workspace.session.learned.model.classes


def test_a_followed_folder_takes_arrivals_without_new_steps(app):
    inbox = app.root / "inbox"
    inbox.mkdir()
    app.do("check", folder="inbox", follows=True)
    (inbox / "IMG_0.bmp").write_bytes(b"BM, half written")
    until(lambda: any("unreadable" in each for each in app.view()["photos"]))
    step = app.do("act", do="rate", rate=0.1)["undo"]
    shoot(inbox, ["stripes", "stripes"], seed=1)
    until(lambda: list(app.labels().values()) == ["unknown", "unknown"])
    assert app.settled()["undo"] == step
    app.do("finish", batch=1)
    assert not app.view(1)["batches"][0]["follows"]


def test_no_unchanged_file_is_read_again(root, tiny, monkeypatch):
    with served(root, tiny) as app:
        app.start("train")
        app.do("check", folder="test")
    read = []
    digest = contents.file_digest
    monkeypatch.setattr(contents, "file_digest", lambda path: read.append(path) or digest(path))
    shoot(root / "test", ["red"], seed=1)
    with served(root, tiny) as app:
        app.do("check", folder="test")
        assert [Path(path).name for path in read] == ["IMG_0.bmp"]


def test_the_saved_model_agrees_with_the_screen(app, tmp_path):
    app.do("check", folder="test")
    app.answer("red/00", "unknown", faulty=True)
    for rate in (0, 0.2):
        app.do("act", do="rate", rate=rate)
        labels = app.labels()
        model = load(app.saved("model", tmp_path / "model"))
        predicted = model.predict([str(app.root / name) for name in labels])
        assert list(predicted) == list(labels.values())
        assert list(labels.values()).count("unknown") >= 11


def test_a_saved_model_is_checked_with_corrected_and_saved_again(app, tmp_path):
    app.do("check", folder="test")
    expected = app.labels()
    first = app.saved("model", tmp_path / "colours.openset")
    shutil.copy(app.root / "train/red/00.png", app.root / "test/an example.png")
    shutil.rmtree(app.root / "train")

    app.open_model(first)
    app.do("check", folder="test")
    assert (app.view()["name"], app.labels()) == ("colours", expected)
    example = app.view(0)["photos"][0]["id"]
    assert app.client.get(app.own(f"small/{example}")).status_code == 200
    for name in ("stripes/00", "stripes/01", "stripes/02"):
        app.answer(name, "zebra")
    app.do("act", do="rename", old="green", label="lime", faulty=False)
    app.do("act", do="rename", old="blue", label="stain", faulty=True)
    labels = app.labels()
    second = load(app.saved("model", tmp_path / "second"))
    assert list(second.classes_) == ["lime", "red", "zebra"]
    assert list(second.predict([str(app.root / name) for name in labels])) == list(labels.values())

    first.write_bytes(b"something else")
    assert app.open_model(first)["error"].startswith("That file is damaged or not an openset model")
    assert [each["name"] for each in app.client.get("projects").json()] == ["colours", "train"]


def test_a_saved_model_of_parts_learns_a_named_fault(root, tiny, tmp_path):
    with served(root, tiny) as app:
        app.start("train/red", "parts", red="good")
        app.open_model(app.saved("model", tmp_path / "washers.openset"))
        app.do("check", folder="test/stripes")
        assert not app.answer("00", "defect 2", faulty=True)["error"]
        assert [each["words"] for each in app.view()["kinds"]] == [
            "OK",
            "Faulty (defect 2)",
            "Faulty",
        ]
        assert len(app.workspace.session.learned.model.unknown) == 1
        assert app.post("act", do="method", method="auto").is_error


def test_projects_are_kept_apart(app):
    first = app.status()["project"]
    app.start("test", "pile")
    assert all(name.startswith("group") for name in app.taught())
    app.do("sort", batch=0, move=False)
    assert len(files_in(app.root / "sorted")) == 40
    late = app.client.post(f"projects/{first}/act", json={"do": "rate", "rate": 0.1})
    assert "Another project" in late.json()["error"]
    app.do("delete")
    app.client.post(f"projects/{first}/rename", json={"name": "Colours"})
    app.client.post(f"projects/{first}/open", json={})
    app.settled()
    assert (app.view()["name"], app.taught()["red"]) == ("Colours", 20)
    assert [each.name for each in (app.root / ".openset-app/projects").iterdir()] == [first]


def test_a_damaged_project_is_named_and_left_as_it_is(tiny, tmp_path):
    root = shutil.copytree(FORMATS / "2", tmp_path / "root")
    (file,) = root.glob(".openset-app/projects/*/project.json")
    file.write_text(file.read_text("utf-8").replace('"version": 2', '"version": 3'), "utf-8")
    with served(root, tiny) as app:
        assert "a newer openset wrote it" in app.status()["news"]["notes"][0]
        assert len(app.client.get("projects").json()) == 1
    assert json.loads(file.read_bytes())["version"] == 3


def test_bad_requests_are_refused(app):
    for route, headers in (
        ("../wrong/status", {}),
        ("../", {}),
        ("status", {"Host": "example.test"}),
        ("status", {"Origin": "http://example.test"}),
    ):
        assert app.client.get(route, headers=headers).status_code == 403
    assert app.client.post(app.own("undo"), content="{}").status_code == 400
    assert app.client.post("projects/nothing/delete", json={}).status_code == 400
    for folder in ("..", str(app.root.parent), "train/../..", "\0"):
        for route in ("folders", app.own("check"), app.own("teach")):
            assert "no folder" in app.client.post(route, json={"folder": folder}).json()["error"]
    photos = [each["id"] for each in app.view()["photos"]]
    answer = {"do": "answer", "photos": photos[:1], "label": "red", "faulty": False}
    for body in (answer | {"photos": ["0"]}, answer | {"label": " "}, {"do": "finish"}, [], 1):
        assert app.client.post(app.own("act"), json=body).status_code == 400
    assert "nothing known" in app.post("act", do="leaveOut", photos=photos).json()["error"]


@pytest.mark.skipif(os.name == "nt", reason="links and such names take special rights")
def test_no_link_leads_outside_and_any_name_will_do(root, tiny, tmp_path):
    shoot(tmp_path / "outside", ["red"], seed=1)
    (root / "link").symlink_to(tmp_path / "outside")
    for folder in ("train/red", "test"):
        (root / folder / "link.bmp").symlink_to(tmp_path / "outside/IMG_0.bmp")
    (root / "test/red/00.png").rename(root / "test/caf\udce9.png")
    with served(root, tiny) as app:
        listing = app.client.post("folders", json={"folder": ""}).json()
        assert [each["name"] for each in listing["folders"]] == ["test", "train"]
        app.start("train")
        app.do("check", folder="test")
        assert (app.view()["exampleCount"], len(app.labels())) == (60, 40)
        app.answer("caf", "red")
    with served(root, tiny) as app:
        assert app.labels()["test/caf\udce9.png"] == "red"


def test_changes_and_messages_are_told_in_plain_words(tmp_path):
    before = {"a": "unknown", "b": "unknown", "c": "hat", "answered": "unknown"}
    after = {"a": "hat", "b": "hat", "c": "unknown", "answered": "hat"}
    state = State(labels={"answered": "hat"})
    assert describe_effect(before, after, state) == "2 more are now “hat”; 1 more is now “unknown”."
    assert describe_effect(after, after, state) == "No other verdict changed."
    state.method = "patch"
    assert (
        describe_effect(before, after, state) == "1 more is now “Faulty”; 2 flagged parts now pass."
    )
    root = Root(tmp_path)
    message = f"took {root.path / 'set'}; if it is one class, give --classes set; or move it"
    assert plain_sentence(message, root) == "Took set; or move it."


def test_a_project_of_format_2_opens_whole(tiny, tmp_path):
    with served(shutil.copytree(FORMATS / "2", tmp_path / "root"), tiny) as app:
        assert app.taught() == {"red": 4, "lime": 3, "blue": 2, "crack": 1, None: 1}
        assert app.workspace.session.learned.model.classes == ["blue", "lime", "red"]
        assert app.labels(1)["monday/IMG_1.png"] == "lime"
        assert [each["sortedInto"] for each in app.view()["batches"]] == ["sorted", None]
        assert app.do("redo")["news"]["text"].startswith("Marked 1 photo as “red”.")


@pytest.fixture
def old_root(tmp_path):
    """A folder that release 8f42df0's app has worked in, and that has been moved since."""
    root = shutil.copytree(FORMATS / "1", tmp_path / "root")
    os.utime(root / ".openset-app/project.json")  # it was saved after the photos were
    return root


def test_a_project_of_format_1_opens_whole(old_root, tiny):
    (old_root / "sorted").rename(old_root / "monday, sorted")
    (old_root / "known").rename(old_root / "examples")
    for _ in range(2):
        with served(old_root, tiny) as app:
            assert app.taught() == {"red": 4, "lime": 3, "blue": 2, "unknown": 1, None: 1}
            assert len(app.workspace.session.learned.model.samples) == 10
            assert app.workspace.session.state.rate == 0.2
            assert [each["finished"] for each in app.view()["batches"]] == [True, False]
            assert app.labels(1)["monday, sorted/lime/IMG_1.png"] == "lime"
            assert app.labels(2)["tuesday/IMG_0.png"] == "lime"
            assert app.status()["redo"] == "Marked 1 photo as “red”."
            assert app.view()["missingExamples"] == 0


def test_a_lost_file_of_format_1_is_reported_and_no_other_takes_its_answer(old_root, tiny):
    (old_root / "sorted/blue/IMG_2.png").unlink()
    replaced = shutil.copy(old_root / "sorted/unknown/IMG_4.png", old_root / "tuesday/IMG_0.png")
    next_day = replaced.stat().st_mtime + 86400
    os.utime(replaced, (next_day, next_day))
    with served(old_root, tiny) as app:
        view = app.view(0)
        missing = {each["name"]: each["answer"] for each in view["photos"] if "missing" in each}
        assert missing == {"monday/IMG_2.png": "blue", "tuesday/IMG_0.png": "lime"}
        assert view["missingExamples"] == 2
        for _ in range(2):
            app.do("undo")
        assert "cannot be put back from here" in app.do("undo")["error"]
        assert len(files_in(old_root / "sorted")) == 5
