"""An audit finds turned copies with no help from the features, and leaves look-alikes apart."""

import random
from dataclasses import replace

import numpy as np
import pytest
from made_up import scene
from PIL import Image, ImageDraw

from openset.modalities.image.modality import Images
from openset.samples.table import Samples
from openset.screening.duplicates import duplicate_sets
from openset.screening.near_copies import near_copy_pairs

IMAGES = Images(size=32)


def table(pictures, embeddings=None):
    if embeddings is None:
        embeddings = np.random.default_rng(0).normal(size=(len(pictures), 8))
    return replace(Samples.of(embeddings), thumbnails=[*map(IMAGES.thumbnail, pictures)])


@pytest.mark.parametrize("count", [1, 40])
def test_every_turn_and_mirror_image_is_a_copy(count):
    rng = np.random.default_rng(0)
    scenes = [scene(rng).resize((96, 72)) for _ in range(count)]
    originals = np.arange(len(Image.Transpose)) % count
    copies = [scenes[n].transpose(way) for n, way in zip(originals, Image.Transpose, strict=True)]
    groups = duplicate_sets(table(scenes + copies), IMAGES, 0)
    assert len(set(groups)) == count
    assert (groups[count:] == groups[originals]).all()


def test_parts_that_look_alike_are_no_copies():
    rng = np.random.default_rng(0)
    part = np.asarray(scene(rng))
    parts = [(part + rng.normal(0, 3, part.shape)).clip(0, 255).astype("u1") for _ in range(30)]
    assert len(set(duplicate_sets(table([*map(Image.fromarray, parts)]), IMAGES, 0))) == 30


def test_drawings_that_share_a_stroke_are_no_copies():
    draws = random.Random(0)
    drawings = [Image.new("RGB", (128, 128), "white") for _ in range(20)]
    for each in drawings:
        corners = [
            (draws.randint(8, 120), draws.randint(8, 120)) for _ in range(draws.randint(4, 9))
        ]
        ImageDraw.Draw(each).line(corners, fill="black", width=5)
    embeddings = np.random.default_rng(0).normal(size=(20, 8))
    embeddings[9] = embeddings[8] + 0.3
    samples = table(drawings, embeddings)
    assert near_copy_pairs(samples, IMAGES, np.random.default_rng(0)).size  # it holds one way
    assert len(set(duplicate_sets(samples, IMAGES, 0))) == 20
