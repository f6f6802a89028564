"""A model that keeps no pictures leaves none in the cache either."""

import pytest

JPEG_START = b"\xff\xd8\xff\xe0\0\x10JFIF"


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """Give the cache's tables by name. The exported networks are still shared with other tests."""
    monkeypatch.setattr("openset.executors.executor.cache_folder", lambda: tmp_path / "cache")
    return lambda: {each.stem: each.read_bytes() for each in tmp_path.glob("cache/*.sqlite")}


def test_only_features_are_cached_by_any_command(cache, openset, photos, tiny, tmp_path):
    model = tmp_path / "m.openset"
    assert openset("fit", photos / "train", "-o", model, *tiny, "--no-thumbnails").status == 0
    assert openset("add", model, photos / "test/stripes", "--label", "stripes").status == 0
    assert openset("calibrate", model, photos / "test").status == 0
    assert JPEG_START not in cache()["features"]
    assert openset("fit", photos / "train", "-o", model, *tiny).status == 0
    assert JPEG_START in cache()["features"]


def test_no_patches_are_cached(cache, openset, photos, vit, tmp_path):
    model = tmp_path / "m.openset"
    fit = ["fit", photos / "train/red", "-o", model, "--method", "patch", "--backbone", vit]
    assert openset(*fit, "--size", 32, "--no-thumbnails").status == 0
    assert openset("predict", model, photos / "test/red", "--cache").rows
    assert not cache()


def test_no_decoder_is_cached(cache, openset, photos, tmp_path):
    fit = ["fit", photos / "train", "-o", tmp_path / "m.openset", "--method", "fd", "--steps", 2]
    assert openset(*fit, "--size", 8, "--no-thumbnails").status == 0
    assert not cache()
