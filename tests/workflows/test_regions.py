"""Where defects are and how large: regions, masks, and the figures against true masks."""

import json

import numpy as np
import onnxruntime
import pytest
from made_up import picture
from PIL import ExifTags, Image, ImageDraw
from scipy.ndimage import label
from sklearn.metrics import roc_auc_score

from openset import OneClassDetector, load
from openset.model.regions import find_regions

SHAPE, BOXES = (300, 400), [(40, 60, 70, 90), (200, 250, 240, 330)]  # top, left, bottom, right


def part(rng, boxes=()):
    pixels, mask = picture("red", rng, SHAPE), np.zeros(SHAPE, bool)
    for top, left, bottom, right in boxes:
        mask[top:bottom, left:right] = True
    pixels[mask] = 255
    return Image.fromarray(pixels), Image.fromarray(mask)


@pytest.fixture(scope="module")
def line(resnet, tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("line")
    for name in ("test/normal", "test/marked", "truth/marked"):
        (folder / name).mkdir(parents=True)
    for number in range(3):
        part(rng)[0].save(folder / f"test/normal/{number}.png")
        image, mask = part(rng, BOXES[: number + 1])
        image.save(folder / f"test/marked/{number}.png")
        mask.save(folder / f"truth/marked/{number}_mask.png")
    settings = {"layers": 2, "augment": False}
    detector = OneClassDetector(method="patch", backbone=resnet, size=64, settings=settings)
    detector.fit([part(rng)[0] for _ in range(20)]).save(folder / "model")
    return folder


@pytest.mark.parametrize("size", [(200, 100), (4001, 2003)])
def test_a_region_is_cut_below_its_own_peak_at_any_size(size):
    y, x = np.indices((50, 100)) + 0.5
    cones = (
        height * (1 - np.hypot(x - at, y - 25) / 20).clip(0) for at, height in ((25, 9), (75, 7))
    )
    regions = find_regions(1 + sum(cones), size, 2)
    assert [each.score for each in regions] == pytest.approx([10, 8], rel=0.05)
    for region, at in zip(regions, (0.25, 0.75), strict=True):
        left, _, width, _ = region.box
        assert left + width / 2 == pytest.approx(at * size[0], abs=size[0] / 200)
        assert region.area == region.pixels().sum()
        assert region.area == pytest.approx(np.pi * (0.084 * size[0]) ** 2, rel=0.06)
        x, y = np.reshape(region.outline()[0], (-1, 2)).T
        assert abs(x @ np.roll(y, 1) - y @ np.roll(x, 1)) / 2 == pytest.approx(
            region.area, rel=0.01
        )


def test_rows_regions_and_masks_agree_and_lie_on_the_defects(line, openset, tmp_path):
    outputs = ["--regions", tmp_path / "r.json", "--masks", tmp_path / "masks", "--adapt"]
    for _ in range(2):  # they replace their own files
        rows = openset("predict", line / "model", line / "test", *outputs).rows
    coco = json.loads((tmp_path / "r.json").read_text())
    for row, image in zip(rows, coco["images"], strict=True):
        name = "/".join(row["path"].split("/")[-2:])
        mask = np.asarray(Image.open(tmp_path / "masks" / f"{name}.png")) > 0
        areas = [each["area"] for each in coco["annotations"] if each["image_id"] == image["id"]]
        assert (image["file_name"], image["height"], image["width"]) == (row["path"], *mask.shape)
        assert (int(row["region_count"]), int(row["largest_area"])) == (
            len(areas),
            max([0, *areas]),
        )
        assert mask.sum() == sum(areas)
    truth, drawn = np.asarray(part(np.random.default_rng(), BOXES)[1]), Image.new("1", SHAPE[::-1])
    for each in load(line / "model").regions([line / "test/marked/1.png"])[0]:
        ImageDraw.Draw(drawn).polygon(each["segmentation"][0], 1)
    assert rows[1]["region_count"] == "2"
    assert (truth & drawn).sum() / (truth | drawn).sum() > 0.3
    least = openset("predict", line / "model", rows[1]["path"], "--least-area", 2600).rows[0]
    assert (least["label"], least["region_count"]) == ("unknown", "1")


def test_a_large_turned_jpeg_is_measured_in_its_own_pixels(line, tmp_path):
    image, exif = Image.open(line / "test/marked/0.png").resize((1600, 1200)), Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    image.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "a.jpg", exif=exif, quality=95)
    large, small = load(line / "model").regions([tmp_path / "a.jpg", line / "test/marked/0.png"])
    assert large[0]["bbox"] == pytest.approx(4 * np.array(small[0]["bbox"]), abs=40)
    assert load(line / "model").heatmaps([tmp_path / "a.jpg"])[0].shape == (1200, 1600)


def test_pixel_figures_are_their_definitions(line, openset):
    flags = ["--ground-truth", line / "truth", "--json"]
    found = json.loads(openset("evaluate", line / "model", line / "test", *flags).out)
    maps = np.array(load(line / "model").heatmaps(line / "test"))
    masks = np.zeros(maps.shape, bool)
    masks[:3] = [Image.open(path) for path in sorted(line.glob("truth/*/*"))]
    assert found["pixel_auroc"] == pytest.approx(
        roc_auc_score(masks.ravel(), maps.ravel()), abs=1e-4
    )
    regions = [
        m[n == k]
        for m, (n, c) in zip(maps, map(label, masks), strict=True)
        for k in range(1, c + 1)
    ]
    levels = np.quantile(maps[~masks], 1 - (np.arange(600) + 0.5) / 2000)
    overlaps = [(each[:, None] > levels).mean() for each in regions]
    assert found["aupro"] == pytest.approx(np.mean(overlaps), abs=2e-3)


def test_missing_masks_and_whole_picture_models_are_refused(line, model_file, openset, tmp_path):
    test = line / "test"
    openset("evaluate", line / "model", test, "--ground-truth", tmp_path).refused("no mask for")
    for command, *flags in (
        ("evaluate", test, "--ground-truth", line / "truth"),
        ("predict", test, "--regions", tmp_path / "r.json"),
        ("predict", test, "--least-area", 5),
        ("export", "-o", tmp_path / "m.onnx", "--maps"),
    ):
        openset(command, model_file, *flags).refused("--method patch")
    (mine := tmp_path / "mine.json").write_text('{"images": []}')
    openset("predict", line / "model", test, "--regions", mine).refused("not replaced")


def test_an_export_gives_the_map_after_corrections_and_with_a_mask(line, tiny, openset, tmp_path):
    flags = ["--method", "patch", "--ignore", line / "truth/marked/0_mask.png", *tiny]
    openset("fit", line / "test/normal", "-o", model := tmp_path / "m", *flags)
    assert openset("add", model, line / "test/marked/2.png", "--unknown").status == 0
    assert openset("export", model, "-o", tmp_path / "m.onnx", "--maps").status == 0
    image = Image.open(line / "test/marked/1.png")
    session = onnxruntime.InferenceSession((tmp_path / "m.onnx").read_bytes())
    (grid,) = session.run(["anomaly_map"], {"image": np.asarray(image)[None]})[0]
    spread = Image.fromarray(grid).resize(image.size, Image.Resampling.BICUBIC)
    np.testing.assert_allclose(spread, load(model).heatmaps([image])[0], rtol=0.02, atol=0.05)
