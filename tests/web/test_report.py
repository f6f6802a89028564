"""Reports, in a real browser."""

import json
import shlex
import shutil
from dataclasses import replace

import numpy as np
import pytest
from made_up import blobs
from PIL import Image

from openset.executors.executor import LocalExecutor
from openset.model.file.reading import load_model
from openset.model.prediction import Prediction
from openset.model.verdict import Verdict
from openset.web.report.likeness import group_alike
from openset.web.report.page import write_report
from openset.workflows import gathering
from openset.workflows.predict import predict
from openset.workflows.sorting import files as sorted_files

MARKUP = "<img src=x onerror=alert(1)>'\"$(touch x) <!--<script>"
OPACITY = """all => all
    .flatMap(c => [...c.getContext("2d").getImageData(0, 0, c.width, c.height).data])
    .reduce((sum, value, at) => sum + (at % 4 === 3 ? value : 0), 0)"""


def figures(page):
    return page.locator("#counts b").all_inner_texts()


def test_the_page_shows_what_predict_said_at_any_rate(openset, page, model_file, photos, tmp_path):
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    openset("predict", model_file, photos / "test", "--report", report := tmp_path / "r.html")
    page.goto(report.as_uri())
    for percent in ("5", "0", "0.1", "29", "50"):
        page.fill("#rate", percent)
        rate = float(percent) / 100
        rows = openset("predict", model_file, photos / "test", "--false-alarm", rate).rows
        unknown = sum(row["is_unknown"] == "true" for row in rows)
        assert figures(page) == [str(40 - unknown), str(unknown)]
        rows.sort(key=lambda row: -float(row["novelty"]))
        assert page.locator("#samples .verdict").all_inner_texts() == [
            r["label"] for r in rows[:12]
        ]
    assert rows[0]["path"].endswith(page.inner_text("#samples .card b"))
    assert page.get_attribute("#samples figure img", "title").startswith(rows[0]["closest_class"])
    assert "threshold" in page.text_content("#histogram")
    assert page.locator("#histogram-legend span").all_inner_texts()[:2] == ["known", "unknown"]
    assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
    page.fill("#search", "GREEN/")
    assert page.inner_text("#matches") == "10 of 10"
    page.locator("#map [data-row]").last.hover(force=True)
    assert page.is_visible("#peek .card")
    assert {url.split(":")[0] for url in requests} <= {"file", "data"}


def test_names_stay_text_and_the_command_teaches_the_group(openset, page, photos, tiny, tmp_path):
    shutil.copytree(photos / "train/red", tmp_path / "train" / MARKUP)
    shutil.copytree(photos / "train/blue", tmp_path / "train/blue")
    shutil.copytree(photos / "test/green", new := tmp_path / "new" / MARKUP)
    (new / "00.png").rename(new / f"{MARKUP}.png")
    (new.parent / "<b>bad.png").write_text("<script>")
    openset("fit", tmp_path / "train", "-o", model := tmp_path / f"{MARKUP}.openset", *tiny)
    report = tmp_path / "r.html"
    assert openset("predict", model, new.parent, "--report", report).status == 1
    page.goto(report.as_uri())
    assert MARKUP in page.inner_text("h1")
    assert MARKUP in page.inner_text("#legend")
    assert "<b>bad.png" in page.inner_text("#errors")
    members = page.locator(".group").first.locator(".members button")
    members.last.click()
    page.locator(".group input").first.fill("it's green")
    command = shlex.split(page.text_content(".group code"))
    assert command[:2] == ["openset", "add"]
    assert f"it's green ({members.count() - 1})" in openset(*command[1:]).out


def test_labels_add_a_curve_a_matrix_and_mistakes(openset, page, model_file, photos, tmp_path):
    flags = ["--report", report := tmp_path / "r.html", "--json", "--false-alarm", 0.5]
    result = json.loads(openset("evaluate", model_file, photos / "test", *flags).out)
    page.goto(report.as_uri())
    assert f"AUROC {result['auroc']:.3f}" in page.inner_text("#figures")
    assert page.locator("#roc polyline").count() == 1
    flagged = page.locator("#confusion td:last-child").all_inner_texts()
    assert [int(cell or 0) for cell in flagged] == [
        r["flagged"] for r in result["by_class"].values()
    ]
    assert "Known, but flagged" in page.inner_text("#mistakes")


def test_patches_bring_heatmaps_and_graphs_their_matrices(openset, page, photos, tiny, tmp_path):
    model, report, rng = tmp_path / "m", tmp_path / "r.html", np.random.default_rng(0)
    openset("fit", photos / "train/red", "-o", model, "--method", "patch", "--no-thumbnails", *tiny)
    openset("predict", model, photos / "test/stripes/00.png", "--report", report)
    page.goto(report.as_uri())
    assert page.locator("#samples img").count() == 2
    page.click("#samples .enlarge")
    assert page.is_visible("#viewer canvas")
    (graphs := tmp_path / "graphs").mkdir()
    for number in range(12):
        np.savetxt(graphs / f"{number}.edges", rng.integers(20, size=(40, 2)), "%d")
    openset("fit", graphs, "-o", model)
    openset("predict", model, graphs, "--report", report)
    page.goto(report.as_uri())
    assert page.locator("#samples .card").first.locator("img").count() == 4


def test_heatmaps_follow_the_slider_and_pictures_enlarge(openset, page, photos, tiny, tmp_path):
    Image.open(photos / "test/red/00.png").resize((960, 800)).save(tmp_path / "large.png")
    openset("fit", photos / "train/red", "-o", tmp_path / "m", "--method", "patch", *tiny)
    inputs = tmp_path / "large.png", photos / "test/red"
    openset("predict", tmp_path / "m", *inputs, "--report", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    tints = []
    for percent in ("5", "50"):
        page.fill("#rate", percent)
        page.wait_for_selector("#samples .card:last-child canvas[width]")
        tints.append(page.eval_on_selector_all("#samples canvas", OPACITY))
    assert tints[1] > tints[0]
    page.click(".card:has-text('large.png') .enlarge")
    assert page.eval_on_selector(".stage img", "i => i.decode().then(() => i.naturalWidth)") == 800


def test_search_takes_paths_as_they_are_pasted_and_back_resets(
    openset, page, model_file, photos, tmp_path
):
    shutil.copytree(photos / "test/stripes", new := tmp_path / "new")
    (new / "00.png").rename(new / "cafe\u0301.png")
    (new / "broken.png").touch()
    openset("predict", model_file, new, "--report", report := tmp_path / "r.html")
    page.goto(report.as_uri())
    for words in (f"{new}/01.png", "01.png ", "CAF\u00c9", f'"{new}/01.png"', "broken"):
        page.fill("#search", words)
        assert page.locator("#samples article").count() == 1, words
    page.fill("#rate", "40")
    page.fill(".group input", "hat")
    page.goto("about:blank")
    page.go_back()
    page.wait_for_timeout(200)
    assert f"{page.input_value('#rate')}%" == page.inner_text("#asked")
    assert f"--label {page.input_value('.group input') or 'new-1'} " in page.text_content(
        ".group code"
    )
    assert page.input_value("#search") == ""


def test_a_groups_command_takes_images_of_a_packed_file(
    openset, page, model_file, photos, tmp_path
):
    np.savez(tmp_path / "a.npz", [Image.open(each) for each in photos.glob("test/stripes/*")])
    model = shutil.copy(model_file, tmp_path)
    openset("predict", model, tmp_path / "a.npz", "--report", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    command = shlex.split(page.text_content(".group code"))
    assert f"new-1 ({len(command) - 5})" in openset(*command[1:]).out


def test_the_matrix_of_many_long_names_drops_no_sample(openset, page, photos, tiny, tmp_path):
    for number, file in enumerate(sorted(photos.glob("*/*/*"))[:90]):
        (folder := tmp_path / f"data/a rather long name for class {number // 2}").mkdir(
            0o777, True, True
        )
        shutil.copy(file, folder / f"{number}.png")
    openset("fit", tmp_path / "data", "-o", tmp_path / "m", *tiny)
    openset("evaluate", tmp_path / "m", tmp_path / "data", "--report", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    assert sum(int(each or 0) for each in page.locator("#confusion td").all_inner_texts()) == 90
    assert "2. a rather long name for class 1" in page.inner_text("#confusion")


def test_a_long_class_name_hides_no_number(openset, page, photos, tiny, tmp_path):
    shutil.copytree(photos / "test/red", tmp_path / "data" / ("long_" * 40))
    shutil.copytree(photos / "test/blue", tmp_path / "data/blue")
    openset("fit", tmp_path / "data", "-o", tmp_path / "m", *tiny)
    openset("evaluate", tmp_path / "m", tmp_path / "data", "--report", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    for width in (1280, 768):
        page.set_viewport_size({"width": width, "height": 1024})
        for element in ("#confusion", "html"):
            assert page.eval_on_selector(element, "box => box.scrollWidth <= box.clientWidth")


@pytest.mark.parametrize("stops", [False, True])
def test_a_groups_command_finds_the_files_after_a_move(
    stops, openset, page, model_file, photos, tmp_path, monkeypatch
):
    def move_five(source, *others):
        if len([*tmp_path.glob("sorted/unknown/*.png")]) == 5:
            raise OSError("the disk is full")
        move(source, *others)

    move = sorted_files.move
    if stops:
        monkeypatch.setattr(sorted_files, "move", move_five)
    monkeypatch.chdir(tmp_path)
    shutil.copytree(photos / "test/stripes", "new")
    shutil.copy(model_file, "m")
    result = openset("predict", "m", "new", "--sort-into", "sorted", "--move", "--report", "r.html")
    assert result.status == (2 if stops else 0)
    page.goto((tmp_path / "r.html").as_uri())
    assert page.locator("#samples .enlarge").count() == 10
    command = shlex.split(page.text_content(".group code"))
    assert any(word.startswith("sorted/unknown/") for word in command)
    assert f"new-1 ({len(command) - 5})" in openset(*command[1:]).out


def test_the_examples_are_of_the_class_that_is_named(page, model_file, photos, tmp_path):
    model = load_model(model_file)
    paths = [str(photos / "test/red/00.png")]
    (red,) = predict(model, paths, LocalExecutor())
    assert "/red/" in red.verdict.closest_example
    verdict = replace(red.verdict, closest_class="blue", p_value=0.001)
    gatherer = gathering.Gatherer(model, paths)
    list(gatherer.watching([replace(red, verdict=verdict)]))
    write_report(tmp_path / "r.html", model, model_file, gatherer.finish(LocalExecutor()), 0.05)
    page.goto((tmp_path / "r.html").as_uri())
    assert "nearest to blue" in page.inner_text("#samples")
    assert page.locator("#samples figcaption").all_inner_texts() == ["blue"] * 3


def test_an_inspector_on_a_tablet(openset, browser, photos, tiny, tmp_path):
    shutil.copytree(photos / "test/red", tmp_path / "new/red")
    (tmp_path / "new/broken").mkdir()
    for number in range(4):
        shutil.copy(photos / "test/stripes/00.png", tmp_path / f"new/broken/{number}.png")
    (tmp_path / "new/red/empty.png").touch()
    model = tmp_path / "m"
    openset("fit", photos / "train/red", "-o", model, "--method", "patch", *tiny)
    openset("evaluate", model, tmp_path / "new", "--report", tmp_path / "r.html")
    with browser.new_context(has_touch=True, viewport={"width": 768, "height": 1024}) as tablet:
        page = tablet.new_page()
        page.goto((tmp_path / "r.html").as_uri())
        assert set(page.locator("#samples .verdict").all_inner_texts()) == {"Faulty", "OK"}
        assert page.locator("#confusion th div").all_inner_texts() == ["OK", "Faulty"] * 2
        assert "could not be read" in page.inner_text("#counts")
        assert "unknown" not in page.inner_text("main").replace("--unknown", "").lower()

        command = shlex.split(page.text_content(".group code"))
        assert command[3] == "--unknown"
        assert "--label" not in command
        assert openset(*command[1:]).status == 0
        assert list(load_model(model).classes) == ["red"]
        assert len(load_model(model).unknown) > 0
        page.fill(".group input", "deep crack")
        assert " --unknown --label 'deep crack' " in page.text_content(".group code")

        names = page.locator("#samples .card b").all_inner_texts()
        page.locator("#samples .enlarge").first.tap()
        assert page.is_disabled("#viewer button:has-text('Previous')")
        page.tap("#viewer button:has-text('Next')")
        page.keyboard.press("ArrowRight")
        assert page.get_attribute(".stage img", "alt") == names[2]
        page.tap("#viewer button:has-text('Previous')")
        assert page.get_attribute(".stage img", "alt") == names[1]
        page.tap("#viewer button:has-text('Close')")
        page.tap("#map [data-row='11']", force=True)
        assert page.get_attribute("#viewer[open] .stage img", "alt") == names[11]


def test_every_flagged_row_of_a_table_has_its_reason(openset, page, tmp_path, monkeypatch):
    for name in ("_STRANGEST", "_DRAWN"):
        monkeypatch.setattr(gathering, name, 3)
    cells = np.random.default_rng(0).normal(size=(80, 2))
    cells[60:, 1] += 30
    for name, some in {"old.csv": cells[:60], "new.csv": cells[60:]}.items():
        np.savetxt(tmp_path / name, some, delimiter=",", header="speed,heat", comments="")
    openset("fit", tmp_path / "old.csv", "-o", tmp_path / "m")
    report = tmp_path / "r.html"
    rows = openset("predict", tmp_path / "m", tmp_path / "new.csv", "--report", report).rows
    rows.sort(key=lambda row: -float(row["novelty"]))
    page.goto(report.as_uri())
    assert page.locator("#samples .reason").all_inner_texts() == [r["reason"] for r in rows[:12]]
    assert page.locator("img").count() == 0
    assert " --unknown " in page.text_content(".group code")
    page.select_option(".group select", "class")
    assert shlex.split(page.text_content(".group code"))[3:5] == ["--label", "new-1"]


def test_a_report_of_nothing_readable_opens(openset, page, model_file, tmp_path):
    (tmp_path / "bad.png").touch()
    openset("predict", model_file, tmp_path / "bad.png", "--report", tmp_path / "r.html")
    page.goto((tmp_path / "r.html").as_uri())
    assert figures(page) == ["0", "0", "1"]


def test_a_hundred_thousand_long_names_fit_and_can_be_searched(
    page, model_file, tmp_path, monkeypatch
):
    monkeypatch.setattr(gathering, "_STRANGEST", 3)
    monkeypatch.setattr(gathering, "_DRAWN", 3)
    model, novelty = load_model(model_file), np.random.default_rng(0).gamma(2, size=100_000)
    paths = [f"{tmp_path}/{row % 7}{'long' * 40}/{row:06}.png" for row in range(len(novelty))]
    gatherer, seen = gathering.Gatherer(model, paths), []
    p_values = model.calibration.p_values(novelty, np.zeros(len(novelty), int))
    for score, p in zip(novelty, p_values, strict=True):
        seen.append(
            Prediction(Verdict(novelty=score, p_value=p, closest_class="red", confidence=1))
        )
    list(gatherer.watching(seen))
    write_report(
        report := tmp_path / "r.html", model, model_file, gatherer.finish(LocalExecutor()), 0.05
    )
    assert report.stat().st_size < 12e6  # pictures may add 14 MB
    page.goto(report.as_uri())
    assert figures(page)[1] == f"{(novelty > model.calibration.threshold(0.05)).sum():,}"
    page.fill("#search", "/054321.png")
    assert page.inner_text("#matches") == "1 of 1"


@pytest.mark.parametrize("seed", range(3))
def test_new_classes_form_groups_and_strays_do_not(seed):
    rng = np.random.default_rng(seed)
    new = np.vstack([blobs(rng, 2, 20, 64).embeddings, 30 * rng.normal(size=(5, 64))])
    groups = group_alike(new, blobs(rng, 3, 30, 64))
    assert sorted(set(rows // 20) == {rows[0] // 20} and rows[0] // 20 for rows in groups) == [0, 1]
    assert sum(map(len, groups)) >= 36
