"""Small defects: the memory of patches, tiles and heatmaps."""

import json

import numpy as np
import pytest
from made_up import picture
from PIL import ExifTags, Image
from scipy.spatial.distance import cdist

from openset import OneClassDetector, OpensetError, OpensetWarning, load
from openset.base.rows import RowStore
from openset.encoders.export import TOLERANCE
from openset.encoders.runners import OnnxRunner, TorchRunner
from openset.samples.outputs import Output
from openset.scorers.patches.coreset import numbered_coreset

LONG = (60, 180)  # height and width


def on_disk(rows):
    store = RowStore()
    for row in rows:
        store.append(row)
    return Output.of(store)


def marked(pixels, top, left):
    pixels = pixels.copy()
    pixels[top : top + 8, left : left + 8] = 255
    return pixels


@pytest.fixture(scope="module")
def flags(resnet):
    return ["--method", "patch", "--backbone", resnet, "--size", 64]


@pytest.fixture(scope="module")
def strips(resnet, tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("patch") / "strips.openset"
    detector = OneClassDetector(method="patch", backbone=resnet, size=64, settings={"layers": 2})
    detector.fit([picture("red", rng, LONG) for _ in range(24)]).save(path)
    return path


def test_a_store_gives_back_the_rows_chosen(monkeypatch):
    monkeypatch.setattr("openset.base.rows.MOST_BYTES_IN_MEMORY", 100)
    rows = np.random.default_rng(0).normal(size=(9, 2, 3))
    chosen = on_disk(rows)[np.array([7, 0, 3, 4])][np.array([0, 2, 3])]
    np.testing.assert_array_equal([*chosen], rows[[7, 3, 4]])
    assert chosen.row_bytes == rows[0].nbytes


@pytest.mark.parametrize("pool", [400, 10_000])
@pytest.mark.parametrize("seed", range(3))
def test_a_coreset_covers_nearly_as_well_as_plain_greedy_choice(seed, pool, monkeypatch):
    monkeypatch.setattr("openset.scorers.patches.coreset._POOL", pool)
    rng = np.random.default_rng(seed)
    rows = rng.standard_t(3, size=(2000, 4))
    gaps = cdist(rows, rows[:1])[:, 0]
    for _ in range(99):
        gaps = np.minimum(gaps, cdist(rows, rows[[gaps.argmax()]])[:, 0])
    chosen = numbered_coreset(np.split(rows, 20), 100, rng)[0]
    assert len(np.unique(chosen, axis=0)) == 100
    assert cdist(chosen, rows).min(axis=1).max() == 0
    assert cdist(rows, chosen).min(axis=1).max() < 1.4 * gaps.max()


def test_a_coreset_of_copies_ends():
    assert len(numbered_coreset([np.ones((900, 3))], 50, np.random.default_rng(0))[0]) == 1


@pytest.mark.parametrize(("top", "left"), [(8, 10), (44, 100), (20, 160)])
def test_a_mark_on_a_long_image_is_found_where_it_is(strips, top, left):
    detector, clean = load(strips), picture("red", np.random.default_rng(top), LONG)
    assert detector._model.encoder.modality.tiles == (3, 1)
    faulty = marked(clean, top, left)
    assert detector.predict([faulty]).tolist() == [-1]
    assert detector.score_samples([clean]) > 0.7 * detector.score_samples([faulty])
    (heat,) = detector.heatmaps([faulty])
    assert heat.shape == LONG
    assert np.abs(np.subtract(divmod(heat.argmax(), LONG[1]), (top + 4, left + 4))).max() < 8


def test_heatmaps_are_upright_and_named_after_their_inputs(strips, openset, tmp_path):
    shown = Image.fromarray(marked(picture("red", np.random.default_rng(1), LONG), 8, 160))
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    for folder in ("a", "b"):
        (tmp_path / "in" / folder).mkdir(parents=True)
    shown.save(tmp_path / "in/a/part.png")
    shown.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "in/b/part.png", exif=exif)
    (tmp_path / "in/b/broken.png").write_bytes(b"\x89PNG")
    outcome = openset("predict", strips, tmp_path / "in", "--heatmaps", tmp_path / "maps")
    assert outcome.status == 1
    plain, turned = (Image.open(path) for path in sorted((tmp_path / "maps").glob("*/*")))
    assert plain.filename.endswith("a/part.png.png")
    assert not turned.getexif()
    np.testing.assert_array_equal(plain, turned)
    changed = np.abs(np.asarray(plain, int) - shown).sum(axis=2)
    assert changed[8:16, 160:168].min() > 100 > 10 * np.median(changed)


def test_heatmaps_are_refused_among_the_inputs_and_without_patches(
    strips, model_file, photos, openset, tmp_path
):
    inside = openset("predict", strips, photos / "test", "--heatmaps", photos)
    whole = openset("predict", model_file, photos / "test", "--heatmaps", tmp_path / "maps")
    assert (inside.status, whole.status) == (2, 2)
    assert "its own folder" in inside.err
    assert "--method patch" in whole.err
    assert not (tmp_path / "maps").exists()


@pytest.mark.parametrize("more", [[], ["--clusters", 3], ["--set", "calibration=held-out"]])
def test_several_classes_are_named_and_share_a_bounded_memory(
    more, photos, flags, openset, tmp_path
):
    path = tmp_path / "model"
    outcome = openset("fit", photos / "train", "-o", path, *flags, "--set", "memory=600", *more)
    assert outcome.status == 0
    assert np.bincount(load(path)._model.scorer.bank.labels).tolist() == [512] * 3
    figures = json.loads(openset("evaluate", path, photos / "test", "--json").out)
    assert (figures["auroc"], figures["closed_set_accuracy"]) == pytest.approx((1, 1))
    assert figures["false_alarm_rate"] < 0.25


def test_one_image_is_enough_to_rank_by(flags, openset, tmp_path):
    rng = np.random.default_rng(0)
    (tmp_path / "good").mkdir()
    Image.fromarray(picture("red", rng)).save(tmp_path / "good/only.png")
    outcome = openset("fit", tmp_path / "good", "-o", tmp_path / "model", *flags)
    assert "one image cannot set a threshold" in outcome.out
    clean = picture("red", rng)
    good, bad = load(tmp_path / "model").inspect([clean, marked(clean, 9, 9)])
    assert bad.novelty > 2 * good.novelty


def test_a_transformer_gives_the_same_patches_on_both_runners(vit):
    images = [picture("red", np.random.default_rng(seed), (32, 32)) for seed in range(3)]
    detector = OneClassDetector(method="patch", backbone=vit, size=32, settings={"layers": "2,4"})
    with pytest.warns(OpensetWarning, match="lowest false-alarm rate"):
        trunk = detector.fit(images)._model.encoder.trunk
    ours, theirs = (r.run(np.stack(images)) for r in (OnnxRunner(trunk), TorchRunner(trunk, "cpu")))
    assert ours.shape[:3] == (3, 3, 2)
    assert np.linalg.norm(ours - theirs) < TOLERANCE * np.linalg.norm(theirs)


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"scorer": "knn"}, "leave --scorer out"),
        ({"scorer": "memory"}, "no scorer named"),
        ({"settings": {"layers": 99}}, "only 5 layers"),
        ({"settings": {"resize": "crop"}}, "resize"),
        ({"settings": {"tiles": 9}}, "tiles"),
        ({"method": "auto", "scorer": "defects"}, "use --method patch"),
    ],
)
def test_what_cannot_work_is_refused(parameters, words, resnet, photos):
    with pytest.raises(OpensetError, match=words):
        OneClassDetector(backbone=resnet, size=64, **{"method": "patch", **parameters}).fit(
            photos / "test"
        )


@pytest.mark.parametrize(
    ("shape", "tiles", "least"),
    [((448, 448), (1, 1), 56), ((1120, 1120), (3, 3), 47), ((700, 2100), (6, 2), 44)],
)
def test_tiles_follow_the_pictures_size(shape, tiles, least, tiny, openset, tmp_path):
    (tmp_path / "good").mkdir()
    Image.effect_noise(shape[::-1], 9).save(tmp_path / "good/0.jpg")
    outcome = openset("fit", tmp_path / "good", "-o", tmp_path / "m", "--method", "patch", *tiny)
    assert load(tmp_path / "m")._model.modality.tiles == tiles
    assert f"smallest defect that it can see is about {least} px" in outcome.out


def test_cached_patches_give_the_same_verdicts(strips, monkeypatch):
    faulty = [marked(picture("red", np.random.default_rng(5), LONG), 8, 10)]
    fresh = load(strips).set_params(cache=True).inspect(faulty)
    monkeypatch.delattr(OnnxRunner, "run")
    assert load(strips).set_params(cache=True).inspect(faulty) == fresh
    assert fresh[0].largest_area


def test_a_saved_model_takes_corrections(strips, tmp_path):
    rng = np.random.default_rng(7)
    fresh = [picture("red", rng, LONG) for _ in range(8)]
    fine, subtle = [marked(each, 8, 10) for each in fresh[:2]], fresh[2].copy()
    subtle[30, 30] += 9
    (detector := load(strips)).add(fine[:1]).add([subtle], unknown=True).save(tmp_path / "m")
    before, after = load(strips).score_samples(fine), load(tmp_path / "m").score_samples(fine)
    assert (after > before / 2).all()
    assert load(tmp_path / "m").predict([fine[0], subtle]).tolist() == [1, -1]
    detector.remove(file="#24").remove("unknown")
    np.testing.assert_allclose(
        detector.score_samples(fresh), load(strips).score_samples(fresh), 0.1
    )
    assert detector.predict(fine).tolist() == [-1, -1]


def test_an_ignored_part_of_the_frame_changes_nothing(resnet, tmp_path):
    rng, mask = np.random.default_rng(0), np.zeros(LONG, np.uint8)
    mask[5:20, 8:22] = 1
    Image.fromarray(mask).save(path := tmp_path / "mask.png")
    images = [picture("red", rng, LONG) for _ in range(21)]
    detector = OneClassDetector(method="patch", backbone=resnet, size=32, ignore=path)
    detector.fit(images[1:]).save(tmp_path / "m")
    path.unlink()
    tried = [images[0], marked(images[0], 5, 8), marked(images[0], 40, 100)]
    plain, inside, outside = load(tmp_path / "m").inspect(tried)
    assert inside.novelty == plain.novelty < outside.novelty


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        (Image.new("L", (48, 40), 255), "all of the frame"),
        (Image.new("L", (48, 40)), "none of the frame"),
        (Image.new("1", (40, 48)), "the same way up"),
        (Image.new("RGBA", (48, 40)), "transparent"),
        (Image.linear_gradient("L").resize((48, 40)), "not a mask"),
    ],
)
def test_a_doubtful_mask_is_refused(mask, words, photos, tiny, openset, tmp_path):
    mask.save(path := tmp_path / "mask.png")
    openset("fit", photos / "train", "-o", tmp_path / "m", "--ignore", path, *tiny).refused(words)


def test_ready_features_are_refused():
    with pytest.raises(OpensetError, match="these are tables"):
        OneClassDetector(method="patch").fit(np.eye(30))
