"""The app, as a process on loopback, in a real browser."""

import csv
import shutil
import subprocess
import threading
from contextlib import contextmanager

import httpx
import pytest
from made_up import write_classes
from programs import OPENSET, TERMINATED_STATUS, needed, running, until

from openset import load
from openset.base import progress
from openset.web.app.learning import Learned
from openset.web.app.places import Root
from openset.web.app.project import Action, Project
from openset.web.app.session import Session

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def root(photos, tmp_path):
    return shutil.copytree(photos, tmp_path / "root")


@contextmanager
def opened(root, tiny):
    with running(*OPENSET, "app", root, "--no-browser", *tiny) as process:
        url = process.stdout.readline().split()[1]
        with httpx.Client(base_url=url, timeout=60, trust_env=False) as client:
            client.process, client.url = process, url
            yield client


def done(client, route="do", **body):
    client.post(route, json=body).raise_for_status()
    until(lambda: not client.get("status").json()["busy"])
    return client.get("overview").json()


def test_it_says_what_it_should_catch(root, tiny, page):
    with opened(root, tiny) as client:
        page.goto(client.url)
        choose(page, "#from-folders", "train")
        page.wait_for_selector("#outlook p")
        assert page.inner_text("#outlook").startswith("It should catch nearly all unknown kinds")


def choose(page, button, *steps):
    page.click(button)
    for step in steps:
        page.click(f".folders button:text-is('{step}')")
    page.click(f"#dialog .primary:has-text('{steps[-1]}')")


def holding(page, place, count):
    page.wait_for_selector(f"[data-busy=false] [data-place='{place}'] .faint:text-is('{count}')")


def saved(page, kind, path):
    with page.expect_download() as download:
        page.click(f"[data-save={kind}]")
    download.value.save_as(path)
    return path


def test_the_whole_job_from_folders_to_sorted_files(root, tiny, page, tmp_path):
    with opened(root, tiny) as app:
        page.goto(app.url)
        choose(page, "#from-folders", "train")
        holding(page, "group/red", 20)
        choose(page, "#check", "test")
        holding(page, "new", 40)
        page.fill("#rate", "0")
        page.wait_for_selector("#catches b:text-is('0 of 40')")
        page.click("#undo")
        page.wait_for_selector(".tile.unknown")
        page.focus("#grid")
        page.keyboard.press("Enter")
        assert "stripes" in page.inner_text("#viewer:has(.examples figure:nth-child(4))")
        for key in ["Escape", "Space", *["Shift+ArrowRight"] * 5, "n"]:
            page.keyboard.press(key)
        page.keyboard.type(f"{MARKUP}\n")
        holding(page, f"group/{MARKUP}", 6)
        app.process.kill()
        page.wait_for_selector("#messages :text('has stopped')")
    with opened(root, tiny) as app:
        page.goto(app.url)
        holding(page, "answered", 6)
        page.keyboard.press("Control+z")
        holding(page, "new", 40)
        page.click("#redo")
        holding(page, "new", 34)
        with saved(page, "table", tmp_path / "v.csv").open() as file:
            labels = {row["path"]: row["label"] for row in csv.DictReader(file)}
        assert [*labels.values()].count(MARKUP) >= 8
        assert MARKUP in load(saved(page, "model", tmp_path / "m")).classes_
        assert b"stripes" in saved(page, "report", tmp_path / "r.html").read_bytes()
        page.click("#sort")
        page.click("#dialog button:text('Move them')")
        page.wait_for_selector("[data-busy=false] #messages :text('moved the files')")
        assert len([*root.glob("sorted/red/*")]) == [*labels.values()].count("red")
        assert not [*root.glob("test/*/*")]
        assert app.get("large/99").status_code == 200
        assert len(done(app, "undo")["scores"]) == len([*root.glob("test/*/*")]) == 40
        assert not (root / "sorted").exists()


def test_a_pile_is_grouped_named_and_sorted_and_parts_are_marked(root, tiny, page):
    with opened(root, tiny) as app:
        page.goto(app.url)
        choose(page, "#from-pile", "train")
        holding(page, "group/group 3", 20)
        page.click("[data-place='group/group 3']")
        page.click("#rename")
        page.keyboard.type("Group 1\n")
        holding(page, "group/group 1", 40)
        done(app, "sort", move=False)
        assert len([*root.glob("sorted/group 1/*")]) == 40
        for _ in range(3):
            page.click("#undo")
        choose(page, "#from-parts", "train", "red")
        holding(page, "group/red", 20)
        choose(page, "#check", "test", "stripes")
        holding(page, "flagged", 10)
        page.locator(".tile").first.dblclick()
        page.wait_for_selector("#viewer canvas")
        page.click("#viewer button:has-text('Fine')")
        holding(page, "group/red", 21)


def test_the_whole_job_without_a_browser(root, tiny, tmp_path):
    (root / "train/red").rename(root / "train/Rosé 菊")
    with opened(root, tiny) as app:
        assert "<title>" in app.get("").text
        done(app, kind="learn", name="train")
        names = done(app, kind="check", name="test")["names"]
        stripes = [number for number, name in enumerate(names) if "stripes" in name]
        done(app, kind="label", files=stripes, labels=["a:b"])
    with opened(root, tiny) as app:
        until(lambda: not app.get("status").json()["busy"])
        (tmp_path / "m").write_bytes(app.post("save/model", json={}).content)
        assert set(load(tmp_path / "m").classes_) == {"Rosé 菊", "a:b", "blue", "green"}
        assert app.post("save/table", json={}).text.count(",a:b,false,") == 10
        assert "stripes" in app.post("save/report", json={}).text
        done(app, "sort", move=True)
        assert len([*root.glob("sorted/a_b/*")]) == 10
        assert not [*root.glob("test/*/*")]
        assert app.get(f"large/{stripes[0]}").headers["content-type"] == "image/jpeg"
        done(app, "undo")
        assert len([*root.glob("test/*/*")]) == 40


def test_only_its_own_page_gets_in_and_only_to_its_own_folder(root, tiny, openset, tmp_path):
    outside = write_classes(tmp_path / "outside", ["red"], 2, 0)
    (root / "link").symlink_to(outside)
    (root / "train/red/link.png").symlink_to(outside / "red/00.png")
    with opened(root, tiny) as app:
        openset("app", root).refused("already")
        for route, headers in (
            ("../wrong/status", {}),
            ("../", {}),
            ("status", {"Host": "example.test"}),
            ("status", {"Origin": "http://example.test"}),
        ):
            assert app.get(route, headers=headers).status_code == 403
        assert app.post("undo", content="{}").status_code == 400
        assert app.post("folders", json={"name": ""}).json()["folders"] == ["test", "train"]
        for name in ("..", str(outside), "link", "train/../..", "\0"):
            for route, body in (("folders", {}), ("do", {"kind": "learn"})):
                assert "no folder" in app.post(route, json={"name": name, **body}).json()["error"]
        assert len(done(app, kind="learn", name="train")["names"]) == 60
        for body in ({"kind": "label", "files": [60]}, {"kind": "label", "labels": [" "]}, [], 1):
            assert app.post("do", json=body).status_code == 400
        assert len(done(app, kind="forget", files=[*range(60)])["labels"]) == 60
        assert "nothing known" in app.get("status").json()["error"]
        app.process.terminate()
        assert app.process.wait(30) == TERMINATED_STATUS


def test_cancelling_goes_back_to_where_the_model_was(root, tmp_path):
    class Endless:
        def learned(self, state, paths):
            with progress.task("Looking") as advance:
                while state.first:
                    advance()
                    threading.Event().wait(0.01)
            return Learned()

    session = Session(Root(root), Project(tmp_path), Endless())
    session.add_folder(Action(kind="learn", name="train"))
    until(lambda: session.tasks)
    assert len(Project(tmp_path).done) == 1
    session.cancel()
    until(lambda: not session.busy)
    assert (Project(tmp_path).done, session.error) == ([], "")


def test_twenty_thousand_files_make_only_a_screenful_of_tiles(root, tiny, page):
    def enlarged(route):
        view, files = route.fetch().json(), range(20_000)
        view |= {"names": [f"{n}.png" for n in files], "checked": [*files]}
        route.fulfill(json=view | {"scores": {n: [n, 9, "red"] for n in files}})

    with opened(root, tiny) as app:
        done(app, kind="learn", name="train")
        page.route("**/overview", enlarged)
        page.goto(app.url)
        holding(page, "new", "19,940")
        page.focus("#grid")
        page.keyboard.press("End")
        page.wait_for_selector(".current[data-file='60']")
        assert page.locator(".tile").count() < 60


def test_it_works_in_firefox(root, tiny):
    from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService, Keys

    options = FirefoxOptions()
    options.binary_location = needed(
        shutil.which("firefox-esr") or shutil.which("firefox"), "firefox"
    )
    options.add_argument("-headless")
    driver = needed(shutil.which("geckodriver"), "geckodriver")
    service = FirefoxService(driver, log_output=subprocess.DEVNULL)
    with opened(root, tiny) as app, Firefox(options, service) as firefox:
        done(app, kind="learn", name="train/red", method="patch")
        done(app, kind="check", name="test/stripes")
        firefox.implicitly_wait(20)
        firefox.get(app.url)
        firefox.find_element("css selector", ".tile.unknown").click()
        firefox.switch_to.active_element.send_keys(Keys.ENTER)
        firefox.find_element("css selector", "#viewer canvas[width]")
        firefox.switch_to.active_element.send_keys("1")
        until(lambda: len(app.get("overview").json()["labels"]) == 21)
