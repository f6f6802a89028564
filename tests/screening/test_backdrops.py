"""A fit warns where the backdrop alone tells a class from the others."""

import warnings

import numpy as np
import pytest
from made_up import scene
from PIL import Image

from openset import OpenSetClassifier

ROOMS = [scene(np.random.default_rng(seed), 72) for seed in (1, 2)]
ROOMS += [Image.new("RGB", (72, 72), colour) for colour in ("white", "brown")]


def shot(room, rng, subject=(28, 28)):
    """A subject that is unlike any other, near the middle of a slightly shifted backdrop."""
    left, top = rng.integers(0, 5, 2)
    picture = room.crop((left, top, left + 64, top + 64))
    picture.paste(scene(rng, 28).resize(subject), (32 - subject[0] // 2, 32 - subject[1] // 2))
    return picture


def warned_of(pictures, resnet):
    model = OpenSetClassifier(backbone=resnet, size=32, settings={"near_copies": False})
    names = np.repeat(["hat", "shoe", "tie"][: len(pictures) // 12], 12)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(pictures, names)
    return [str(each.message) for each in caught if "backdrop" in str(each.message)]


@pytest.mark.parametrize(
    ("rooms", "named"), [((0, 1), "hat, shoe"), ((2, 3), "hat, shoe"), ((2, 3, 2), "shoe")]
)
def test_a_class_with_its_own_backdrop_is_named(rooms, named, resnet):
    rng = np.random.default_rng(0)
    (message,) = warned_of([shot(ROOMS[room], rng) for room in np.repeat(rooms, 12)], resnet)
    assert f"alone tells {named} from" in message


@pytest.mark.parametrize("rooms", [[0] * 24, [0, 1] * 12])
def test_backdrops_that_the_classes_share_are_no_matter(rooms, resnet):
    rng = np.random.default_rng(0)
    assert not warned_of([shot(ROOMS[room], rng) for room in rooms], resnet)


def test_a_subject_that_reaches_the_edge_is_no_backdrop(resnet):
    rng, shapes = np.random.default_rng(0), [(20, 64)] * 12 + [(64, 20)] * 12
    assert not warned_of([shot(ROOMS[2], rng, shape) for shape in shapes], resnet)


def test_a_texture_that_fills_the_frame_is_no_backdrop(resnet):
    rng = np.random.default_rng(0)
    noise = rng.integers(0, 100, (24, 16, 16, 3)) + np.repeat([0, 150], 12)[:, None, None, None]
    assert not warned_of(list(noise.astype(np.uint8)), resnet)
