"""Enrolling for mirror images, and for changes of light, tilt and framing."""

import numpy as np
import pytest
from made_up import scene
from PIL import Image

from openset import OneClassDetector, OpensetError, load
from openset.modalities.views import ENROLMENT, VIEWS

pytestmark = pytest.mark.filterwarnings("ignore::openset.OpensetWarning")


def shrunk(pictures):
    return np.array([np.asarray(each.resize((6, 6), Image.BOX), float) for each in pictures])


def takes(rng, count):
    """One scene, with a little more of another in it each time."""
    base = np.asarray(scene(np.random.default_rng(0), 48))[:40]
    others = (np.asarray(scene(rng, 48))[:40] for _ in range(count))
    return [(0.9 * base + 0.1 * other).astype(np.uint8) for other in others]


def detector(**settings):
    settings = {"near_copies": False, "keep_suspects": True, **settings}
    return OneClassDetector(0.1, backbone=shrunk, scorer="knn", settings=settings)


def test_changed_views_keep_to_the_rate_and_other_scenes_are_still_caught():
    rng, flagged = np.random.default_rng(1), []
    for _ in range(6):
        known, fresh = takes(rng, 19), takes(rng, 20)
        fitted = detector(augment=True).fit(known)
        views = [
            [each.is_unknown for each in fitted.inspect([*map(VIEWS[v], fresh)])] for v in ENROLMENT
        ]
        flagged.append(np.any(views, axis=0).mean())
    assert np.mean(flagged) < 0.18
    assert all(each.is_unknown for each in fitted.inspect([scene(rng, 48) for _ in range(20)]))
    for view in ENROLMENT:
        changed = [*map(VIEWS[view], fresh)]
        assert all(each.is_unknown for each in detector().fit(known).inspect(changed))


def test_the_views_are_saved_and_go_through_corrections(openset, photos, tiny, tmp_path):
    path, flags = tmp_path / "m", [*tiny, "--set", "augment=true"]
    assert "mirror images" in openset("fit", photos / "train/red", "-o", path, *flags).out
    before = load(path)._model
    assert openset("add", path, photos / "train/blue", "--label", "blue").status == 0
    assert openset("add", path, photos / "test/stripes", "--unknown").status == 0
    model = load(path)._model
    assert model.samples.outputs["views"].array.shape == (len(model.samples), 3, model.width)
    for label in ("unknown", "blue"):
        assert openset("remove", path, "--label", label).status == 0
    np.testing.assert_allclose(load(path)._model.calibration.scores, before.calibration.scores)


def test_only_images_are_augmented():
    with pytest.raises(OpensetError, match="augment is for images"):
        OneClassDetector(settings={"augment": True}).fit(np.eye(30))
