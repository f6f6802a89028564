"""Near-copies count once in the threshold, and look-alikes are left apart."""

import io

import numpy as np
import pytest
from made_up import fitted_on, rows_of, scene, table_of
from PIL import Image, ImageEnhance, ImageOps

from openset import OneClassDetector, load
from openset.modalities.image.alignment import Thumbnails
from openset.screening import near_copies

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")

CHANGES = {
    "brighter": lambda image: ImageEnhance.Brightness(image).enhance(1.05),
    "mirrored": ImageOps.mirror,
    "cropped": lambda image: image.crop((4, 8, 88, 92)),
    "turned a little": lambda image: image.rotate(10, Image.Resampling.BILINEAR),
    "turned a quarter": lambda image: image.rotate(90),
    "resized": lambda image: image.resize((64, 64)),
}


def jpeg(image):
    image.save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


@pytest.mark.parametrize("change", CHANGES)
def test_a_changed_picture_matches_its_original_alone(change):
    scenes = [scene(np.random.default_rng(seed)) for seed in range(5)]
    thumbnails = Thumbnails([*map(jpeg, scenes), jpeg(CHANGES[change](scenes[2]))])
    found, mismatch = thumbnails.best_match(np.array([5, 5]), np.array([[0, 2, 3], [0, 1, 4]]))
    assert found[0] == 2
    assert mismatch[0] < 0.1
    assert mismatch[1] > 0.5


@pytest.mark.parametrize("method", ["auto", "patch"])
def test_an_augmented_export_keeps_the_rate(method, openset, tiny, tmp_path):
    rng = np.random.default_rng(0)
    (folder := tmp_path / "good").mkdir()
    for number in range(30):
        image = scene(rng)
        for gain in (0.98, 1, 1.02):
            ImageEnhance.Brightness(image).enhance(gain).save(folder / f"{number}-{gain}.png")
    fresh, rates = [scene(rng) for _ in range(100)], {}
    for on in ("true", "false"):
        flags = [*tiny, "--method", method, "--set", f"near_copies={on}", "--keep-suspects"]
        outcome = openset("fit", folder, "-o", tmp_path / on, *flags)
        assert ("90 images are near-copies" in outcome.out) == (on == "true"), outcome
        rates[on] = np.mean(load(tmp_path / on).predict(fresh) == "unknown")
    assert rates["true"] < 0.15 < 0.4 < rates["false"]


def test_parts_that_look_alike_are_not_grouped(resnet):
    rng = np.random.default_rng(0)
    part = np.asarray(scene(rng))
    parts = [(part + rng.normal(0, 3, part.shape)).clip(0, 255).astype("u1") for _ in range(40)]
    model = OneClassDetector(backbone=resnet, size=32).fit(parts)._model
    assert len(set(model.samples.groups)) == 40


def test_jittered_rows_keep_the_rate():
    rates = []
    for rng in map(np.random.default_rng, range(10)):
        rows = np.repeat(rows_of(rng, [60])[0], 3, axis=0)
        detector = OneClassDetector().fit(rows + 0.01 * rng.normal(size=rows.shape))
        assert len(set(detector._model.samples.groups)) == 60
        rates.append(np.mean(detector.predict(rows_of(rng, [400])[0]) == -1))
    assert np.mean(rates) < 0.08


@pytest.mark.parametrize("width", [1, 2, 5, 64])
def test_independent_rows_are_not_grouped(width):
    for rng in map(np.random.default_rng, range(3)):
        model = fitted_on(table_of(*rows_of(rng, [150], width)), scorer="centroid")
        assert model.examples.left_out.near_copies == 0


def test_the_search_compares_a_bounded_number_of_pairs_a_row(monkeypatch):
    sizes, links = [], near_copies._pairs_in_cell
    monkeypatch.setattr(
        near_copies, "_pairs_in_cell", lambda c, *rest: sizes.append(len(c)) or links(c, *rest)
    )
    fitted_on(table_of(*rows_of(np.random.default_rng(0), [6000])), scorer="centroid")
    assert 0 < np.square(sizes).sum() < 6000 * 600
