"""Anomaly maps, spread over their pictures as those are displayed."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from openset.base.arrays import Floats
from openset.base.atomic import make_folder, replacing
from openset.base.errors import OpensetError
from openset.base.file_kinds import HEATMAP_MARK, Kind, check_replaceable
from openset.model.model import Model, Prediction

_MOST_SIDE = 2048
_USUAL = 0.75  # of the threshold, at most: the median patch may itself be strange
# From a usual patch (0) through the threshold (1): red, green, blue and opacity.
_LEVELS = (0.6, 0.85, 1.05, 1.6)
_COLOURS = ((255, 255, 255, 230), (230, 220, 110, 0), (0, 0, 0, 0), (0, 70, 130, 160))


class Heatmaps:
    """It writes one PNG an input, laid out in ``folder`` as the inputs are under their own."""

    def __init__(self, folder: Path, model: Model, paths: Sequence[str], false_alarm: float):
        check_has_maps(model)
        self._folder, self._model, self._threshold = folder, model, hot_from(model, false_alarm)
        parents, resolved = {_absolute(path).parent for path in paths}, folder.resolve()
        self._root = Path(os.path.commonpath([*parents]))
        if any(parent.resolve().is_relative_to(resolved) for parent in parents):
            raise OpensetError(f"{folder} holds some of the inputs; give --heatmaps its own folder")
        for path in paths if folder.exists() else ():
            check_replaceable(self._target(path), Kind.HEATMAP)
        make_folder(folder)

    def drawing(
        self, predictions: Iterable[Prediction], paths: Sequence[str]
    ) -> Iterator[Prediction]:
        """Pass each prediction on once its heatmap is written."""
        for each, path in zip(predictions, paths, strict=True):
            if each.anomaly_map is not None and (
                picture := self._model.modality.picture(path, _MOST_SIDE)
            ):
                picture.thumbnail((_MOST_SIDE, _MOST_SIDE))
                drawn = overlaid(picture, each.anomaly_map, self._threshold)
                _save(drawn, self._target(path))
            yield each

    def _target(self, path: str) -> Path:
        return self._folder / f"{_absolute(path).relative_to(self._root)}.png"


def _save(heatmap: Image.Image, path: Path) -> None:
    notes = PngInfo()
    notes.add_text("Software", HEATMAP_MARK)
    make_folder(path.parent)
    with replacing(path) as file:
        heatmap.save(file, "PNG", compress_level=1, pnginfo=notes)


def check_has_maps(model: Model) -> None:
    if not model.has_maps:
        raise OpensetError(
            f"method {model.config.method} judges a sample whole, so it has no heatmaps; "
            "fit with --method patch"
        )


def spread_over(anomaly_map: Floats, size: tuple[int, int]) -> Floats:
    """Resize the map to height x width, for a picture of that width and height."""
    grid = Image.fromarray(anomaly_map.astype(np.float32))
    return np.array(grid.resize(size, Image.Resampling.BICUBIC))


def hot_from(model: Model, false_alarm: float) -> float:
    """Give the threshold for the colours, which at a rate of 0 is the strangest known sample's."""
    return min(model.calibration.threshold(false_alarm), float(model.calibration.scores.max()))


def overlaid(picture: Image.Image, anomaly_map: Floats, threshold: float) -> Image.Image:
    """Tint the picture: clear where it is usual, yellow near the threshold, and red above it."""
    usual = min(float(np.median(anomaly_map)), _USUAL * threshold)
    levels = (spread_over(anomaly_map, picture.size) - usual) / ((threshold - usual) or 1e-6)
    bands = [np.interp(levels, _LEVELS, band).astype(np.uint8) for band in _COLOURS]
    colours = Image.fromarray(np.dstack(bands))
    result = Image.composite(colours.convert("RGB"), picture, colours.getchannel("A"))
    result.info = {}  # it is upright and sRGB, whatever the file's own metadata said
    return result


def _absolute(path: str) -> Path:
    return Path(os.path.normpath(Path(path).absolute()))
