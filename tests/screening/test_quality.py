"""A poor picture is one that falls well short of its own set and class."""

import numpy as np
import pytest
from made_up import scene
from PIL import Image, ImageFilter

from openset.screening.quality import _sharpness_downwards, find_poor_pictures, measure_quality

SPOILT = {
    "blank": lambda image: Image.new("RGB", image.size, "grey"),
    "dark": lambda image: image.point(lambda level: level * 0.2),
    "washed out": lambda image: image.point(lambda level: 200 + level * 0.2),
    "blurred": lambda image: image.filter(ImageFilter.GaussianBlur(4)),
}


def textured(count):
    rng = np.random.default_rng(0)
    grains = (rng.normal(0, 12, (96, 96, 1)) for _ in range(count))
    return [Image.fromarray((scene(rng) + each).clip(0, 255).astype("u1")) for each in grains]


def faults(pictures, labels=None):
    labels = np.zeros(len(pictures), int) if labels is None else labels
    found = find_poor_pictures(np.array([*map(measure_quality, pictures)]), labels)
    return {each.row: each.fault for each in found}


def test_each_fault_is_named_and_nothing_else():
    pictures = textured(24)
    pictures[:4] = [spoil(each) for spoil, each in zip(SPOILT.values(), pictures, strict=False)]
    assert faults(pictures) == dict(enumerate(SPOILT))


@pytest.mark.parametrize("fault", SPOILT)
def test_what_is_usual_in_a_set_or_a_class_is_no_fault(fault):
    natural = [SPOILT[fault](each) for each in textured(10)]
    assert faults(natural) == {}
    assert faults(natural + textured(30), np.repeat([0, 1], [10, 30])) == {}


def test_sharpness_is_what_a_moving_average_takes_away():
    grey = np.random.default_rng(0).uniform(0, 255, (30, 1))
    averaged = np.convolve(np.pad(grey[:, 0], 4, "edge"), np.ones(9) / 9, "valid")
    steps = np.abs(np.diff(grey[:, 0]))
    lost = np.maximum(steps - np.abs(np.diff(averaged)) - 1, 0)
    assert _sharpness_downwards(grey) == pytest.approx(lost.sum() / steps.sum())
