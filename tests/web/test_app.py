"""The app's page, in a real browser. test_app_server.py has the tests that need none."""

import csv
import shutil
import subprocess

import pytest
from apps import files_in, held, served, shoot
from programs import OPENSET, needed, running, until

from openset import load
from openset.web.app import learning

MARKUP = "<img src=x onerror=alert(1)>"
MARKED_TILES = """[...document.querySelectorAll(".tile canvas")].filter((canvas) =>
    canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height).data.some(Boolean)
).length"""


@pytest.fixture
def root(photos, tmp_path):
    return shutil.copytree(photos, tmp_path / "root")


@pytest.fixture
def app(root, tiny):
    with served(root, tiny) as app:
        yield app


@pytest.fixture
def checking(app, page):
    """The page shows a batch of red, green, blue and stripes, of which it knows the colours."""
    app.start("train")
    app.do("check", folder="test")
    page.goto(app.url)
    holding(page, "all", 40)
    return app


def choose(page, button, *steps):
    page.click(button)
    for step in steps:
        page.click(f".folders button:has(:text-is('{step}'))")
    page.click(f"#dialog .primary:has-text('{steps[-1]}')")


def holding(page, key, count):
    page.wait_for_selector(f"[data-busy=false] [data-list='{key}'] .size:text-is('{count}')")


def told(page, words):
    page.wait_for_selector(f"[data-busy=false] #news :text('{words}')")


def seen(page, place):
    """Wait until the photo at this place in the large view can be answered, and give its id."""
    page.wait_for_selector(f"#viewer:has(:text-matches('^{place} of')) .answers button:enabled")
    return page.get_attribute("#viewer img", "src").rpartition("/")[2]


def answers(app):
    return {each["id"]: each["answer"] for each in app.view()["photos"] if "answer" in each}


def saved(page, kind, path):
    page.click("#save")
    with page.expect_download() as download:
        page.click(f"[data-save={kind}]")
    download.value.save_as(path)
    return path


def test_the_whole_job_from_folders_to_sorted_files(app, page, tmp_path):
    page.goto(app.url)
    page.click("#from-kinds")
    page.wait_for_function("() => document.querySelector('.folders img')?.naturalWidth > 0")
    page.keyboard.press("Escape")
    choose(page, "#from-kinds", "train")
    holding(page, "kind/red", 20)
    assert page.inner_text("#outlook").startswith("It should catch nearly all unknown samples")
    choose(page, "#check", "test")
    holding(page, "all", 40)
    assert page.locator("nav [data-list='kind/red']").count() == 1

    page.focus("#grid")
    for key in ["Space", *["Shift+ArrowRight"] * 5, "n"]:
        page.keyboard.press(key)
    page.keyboard.type(f"{MARKUP}\n")
    told(page, "Marked 6 photos")
    assert f"more are now “{MARKUP}”" in page.inner_text("#news")
    page.dblclick("#news button")  # its second click is no Redo
    holding(page, "all", 40)
    page.keyboard.press("Control+Shift+z")
    holding(page, "answered", 6)

    page.fill("#rate", "0")
    told(page, "Changed how much is flagged")
    model = load(saved(page, "model", tmp_path / "colours.openset"))
    with saved(page, "table", tmp_path / "table.csv").open(encoding="utf-8") as file:
        labels = {row["path"]: row["label"] for row in csv.DictReader(file)}
    assert list(model.predict(list(labels))) == list(labels.values())
    holding(page, f"kind/{MARKUP}", list(labels.values()).count(MARKUP))
    assert b"stripes" in saved(page, "report", tmp_path / "report.html").read_bytes()

    page.click("#sort")
    page.click("#dialog button:text('Move them')")
    told(page, "Moved 40 files")
    assert len(files_in(app.root / "sorted/red")) == list(labels.values()).count("red")
    page.click("#undo")
    page.click("#dialog button:text('Undo the sort')")
    told(page, "Put back 40 files")
    assert "Moved" not in page.inner_text("main")
    page.click("#news button:text('Redo')")
    told(page, "Moved 40 files")

    page.click("#go-home")
    page.set_input_files("#model-file", tmp_path / "colours.openset")
    told(page, "Opened a model of 66 examples")
    page.click("#go-home")
    page.click(".project:has(b:text-is('train')) button:text-is('Open')")
    page.wait_for_selector("#batches :text('sorted into')")


def test_the_large_view_keeps_its_list_and_follows_the_model(checking, page, monkeypatch):
    order = [each["id"] for each in checking.view()["photos"]]
    page.click("#review")
    with held(monkeypatch, learning, "fit"):
        assert seen(page, 1) == order[0]
        page.keyboard.press("n")
        page.keyboard.type("a zebra\n")  # which sorts before the other kinds
        for place in (2, 3, 4):
            assert seen(page, place) == order[place - 1]
            page.keyboard.press("4")
        assert seen(page, 5) == order[4]
        assert page.inner_text("#viewer .verdict") == "unknown"
    page.wait_for_selector("[data-busy=false] #viewer .verdict:text-is('a zebra')")
    assert [each["id"] for each in checking.view()["photos"]][:5] != order[:5]

    assert seen(page, 5) == order[4]
    page.keyboard.press("1")
    assert seen(page, 6) == order[5]
    page.click("#viewer button:text('Next')")
    assert seen(page, 7) == order[6]
    assert answers(checking) == dict.fromkeys(order[:4], "a zebra") | {order[4]: "blue"}
    page.click("#viewer .news button:text('Undo')")
    assert seen(page, 5) == order[4]


def test_no_second_click_or_held_key_answers_an_unseen_photo(checking, page):
    page.click("#review")
    first = seen(page, 1)
    page.dblclick("#viewer .answers button[title=red]", delay=100)
    second = seen(page, 2)
    page.keyboard.press("2")
    page.keyboard.press("2")
    third = seen(page, 3)
    page.keyboard.down("u")
    seen(page, 4)
    page.keyboard.down("u")  # the key repeats
    page.keyboard.up("u")
    page.keyboard.press("Escape")
    holding(page, "answered", 3)
    fourth = page.get_attribute(".tile", "data-photo")
    page.click(f"[data-photo='{fourth}'].tile")
    page.dblclick("#answers button[title=blue]", delay=100)
    holding(page, "answered", 4)
    assert answers(checking) == {first: "red", second: "green", third: "unknown", fourth: "blue"}


def test_number_keys_outlast_corrections_renames_and_merges(checking, page):
    def keys():
        page.reload()
        page.wait_for_selector("#answers kbd")
        buttons = page.locator("#answers button").all_text_contents()
        return [text for text in buttons if text[0].isdigit()]

    first_example = checking.view(0)["photos"]
    blues = [each["id"] for each in first_example if each["name"] == "train/blue/00.png"]
    checking.do("act", do="answer", photos=blues, label="red", faulty=False)
    assert keys() == ["1blue", "2green", "3red"]
    checking.do("act", do="rename", old="green", label="apple", faulty=False)
    checking.do("act", do="rename", old="blue", label="Red", faulty=False)
    checking.answer("stripes/00", "zebra")
    assert keys() == ["2apple", "3red", "4zebra"]


def test_an_inspector_works_by_touch(app, browser):
    shutil.copytree(app.root / "train/red", app.root / "parts/washers")
    shoot(app.root / "parts/bad", ["blue"], seed=1)
    (app.root / "line").mkdir()
    tablet = {"viewport": {"width": 768, "height": 1024}, "has_touch": True, "is_mobile": True}
    with browser.new_context(**tablet) as context:
        page = context.new_page()
        page.goto(app.url)
        choose(page, "#from-parts", "parts")
        page.tap(
            "#dialog :text-is('Learn these')"
        )  # it goes on only once each folder has an answer
        assert page.is_checked("[aria-label=bad] label:has-text('Faulty') input")
        page.tap("[aria-label=washers] label:has-text('Good')")
        page.tap("#dialog :text-is('Learn these')")
        holding(page, "kind/unknown", 1)
        page.tap("#check")
        page.tap("#dialog label:has-text('Follow it')")
        page.tap(".folders :text-is('line')")
        page.tap("#dialog .primary:has-text('line')")
        page.wait_for_selector("#empty:text('Waiting for photos')")

        shoot(app.root / "line", ["stripes", "green", "stripes"], seed=2)
        holding(page, "kind/unknown", 3)
        page.wait_for_selector(".tile.unknown .verdict:text-is('Faulty')")
        page.wait_for_function(f"() => {MARKED_TILES} === 3")
        for control in ("#sort", "#save", "#undo", "#review", "#answers button"):
            box = page.locator(control).first.bounding_box()
            assert box["height"] >= 44
            assert (box["x"] + box["width"] <= 768, box["y"] + box["height"] <= 1024) == (
                True,
                True,
            )

        page.tap(".tile")
        page.tap(".tile[aria-selected=true] button")
        photo = seen(page, 1)
        page.tap("#viewer :text('Name a fault')")
        page.keyboard.type("crack\n")  # nor is a new name taken without the answer
        page.tap("#dialog label:has-text('Faulty')")
        page.tap("#dialog .primary")
        holding(page, "kind/crack", 1)
        assert answers(app) == {photo: "crack"}
        assert app.workspace.session.learned.model.classes == ["washers"]
        assert "unknown" not in page.inner_text("body").lower()


def test_cancel_leaves_no_dead_screen(app, page, monkeypatch):
    page.goto(app.url)
    with held(monkeypatch, learning, "make_untrained_encoder"):
        choose(page, "#from-pile", "train")
        page.click("#waiting .cancel")
        page.wait_for_selector("#from-pile")
    with held(monkeypatch, learning, "fit") as waiting:
        choose(page, "#from-pile", "train")
        assert waiting.wait(60)
        page.click("#waiting .cancel")
        page.wait_for_selector("#messages :text('Learning was cancelled')")
    page.click("#messages button:text('Go on learning')")
    holding(page, "kind/group 3", 20)
    page.click("[data-list='kind/group 3']")
    page.click("#rename")
    page.keyboard.type("Group 1\n")
    holding(page, "kind/group 1", 40)


def test_twenty_thousand_files_make_only_a_screenful_of_tiles(checking, page):
    view = checking.view()
    view["photos"] = [view["photos"][0] | {"id": str(number)} for number in range(20_000)]
    page.route("**/overview/1", lambda route: route.fulfill(json=view))
    page.reload()
    holding(page, "all", "20,000")
    page.focus("#grid")
    page.keyboard.press("End")
    page.wait_for_selector(".current[data-photo='19999']")
    assert page.locator(".tile").count() < 60


def test_the_command_goes_on_after_a_kill(root, tiny, page, openset):
    with running(*OPENSET, "app", root, "--no-browser", *tiny) as process:
        page.goto(process.stdout.readline().split()[1])
        openset("app", root).refused("already")
        choose(page, "#from-kinds", "train")
        holding(page, "all", 60)
        process.kill()
        page.wait_for_selector("#messages :text('has stopped')")
    with running(*OPENSET, "app", root, "--no-browser", *tiny) as process:
        page.goto(process.stdout.readline().split()[1])
        holding(page, "all", 60)
        process.terminate()
        assert process.wait(30) == 0


def test_it_works_in_firefox(app):
    from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService, Keys

    options = FirefoxOptions()
    options.binary_location = needed(
        shutil.which("firefox-esr") or shutil.which("firefox"), "firefox"
    )
    options.add_argument("-headless")
    driver = needed(shutil.which("geckodriver"), "geckodriver")
    service = FirefoxService(driver, log_output=subprocess.DEVNULL)
    app.start("train/red", "parts", red="good")
    app.do("check", folder="test/stripes")
    with Firefox(options, service) as firefox:
        firefox.implicitly_wait(20)
        firefox.get(app.url)
        firefox.find_element("css selector", ".tile.unknown").click()
        firefox.switch_to.active_element.send_keys(Keys.ENTER)
        firefox.find_element("css selector", "#viewer canvas[width]")
        firefox.find_element("css selector", "#viewer .answers button:enabled")
        firefox.switch_to.active_element.send_keys("1")
        until(lambda: app.taught() == {"red": 21})
