"""Showing where pictures are strange: heatmaps and masks as files, and regions as COCO's JSON."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from openset.base.arrays import Floats
from openset.base.atomic import make_folder, replacing
from openset.base.errors import OpensetError
from openset.base.file_kinds import PNG_MARKS, REGIONS_MARK, Kind, check_replaceable
from openset.model.model import Model, Prediction
from openset.model.regions import Region, heights, spread_over
from openset.workflows.batch import Judged
from openset.workflows.sorting.names import numbered, safe_name

_MOST_SIDE = 2048  # pixels along a heatmap's longer side
# A heatmap's colour scale. A level of 0 is a usual patch, and 1 is the threshold. COLOURS holds the
# red, the green, the blue and the opacity at each of the LEVELS.
LEVELS = (0.5, 0.75, 1.0, 1.6)
COLOURS = ((255, 255, 255, 230), (230, 220, 110, 0), (0, 0, 0, 0), (0, 70, 130, 160))

RegionsOf = Callable[[Prediction], list[Region]]


class Drawings:
    """It checks the places for heatmaps, masks and regions, and then fills those that are given."""

    def __init__(
        self,
        model: Model,
        paths: Sequence[str],
        *,
        heatmaps: Path | None = None,
        masks: Path | None = None,
        regions: Path | None = None,
        least_area: int = 0,
    ) -> None:
        if heatmaps or masks or regions:
            model.check_has_maps()
        if heatmaps and masks and heatmaps.resolve() == masks.resolve():
            raise OpensetError("heatmaps and masks have the same names; give each its own folder")
        self._heatmaps = (
            _Pictures(heatmaps, Kind.HEATMAP, paths, "--heatmaps") if heatmaps else None
        )
        self._masks = _Pictures(masks, Kind.MASK, paths, "--masks") if masks else None
        self._regions = regions
        self._least_area = least_area

    def of(self, judged: Judged) -> Judged:
        """Pass the predictions on, and draw each one as it goes by."""
        model, false_alarm, stream = judged
        regions_of = partial(model.regions, false_alarm=false_alarm, least_area=self._least_area)
        if self._heatmaps:
            stream = self._heatmaps.drawing(stream, partial(_heatmap, model, false_alarm))
        if self._masks:
            stream = self._masks.drawing(stream, partial(_mask, regions_of))
        if self._regions:
            stream = _listing(stream, regions_of, self._regions)
        return Judged(model, false_alarm, stream)


class _Pictures:
    """It writes one PNG an input, laid out in ``folder`` as the inputs are under their own."""

    def __init__(self, folder: Path, kind: Kind, paths: Sequence[str], flag: str) -> None:
        self._targets = _targets(paths, folder)
        self._kind = kind
        parents = {_absolute(path).parent for path in paths}
        resolved = folder.resolve()
        if any(parent.resolve().is_relative_to(resolved) for parent in parents):
            raise OpensetError(f"{folder} holds some of the inputs; give {flag} its own folder")
        if folder.exists():
            for target in self._targets.values():
                check_replaceable(target, kind)
        make_folder(folder)

    def drawing(
        self, predictions: Iterable[Prediction], draw: Callable[[Prediction], Image.Image]
    ) -> Iterator[Prediction]:
        """Pass each prediction on once its picture is written."""
        notes = PngInfo()
        notes.add_text("Software", PNG_MARKS[self._kind])
        for each in predictions:
            if each.anomaly_map is not None:
                picture = draw(each)
                target = self._targets[str(each.verdict.path)]
                make_folder(target.parent)
                with replacing(target) as file:
                    picture.save(file, "PNG", compress_level=1, pnginfo=notes)
            yield each


def _listing(
    predictions: Iterable[Prediction], regions_of: RegionsOf, path: Path
) -> Iterator[Prediction]:
    """Write the list after the last prediction. Every readable picture is in it."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for each in predictions:
        if each.anomaly_map is not None:
            image = {"file_name": each.verdict.path, "width": each.size[0], "height": each.size[1]}
            images.append({"id": len(images) + 1, **image})
            for region in regions_of(each):
                numbers = {"id": len(annotations) + 1, "image_id": len(images), "category_id": 1}
                annotations.append({**numbers, "iscrowd": 0, **region.annotation()})
        yield each
    head = {"info": {"description": REGIONS_MARK}, "categories": [{"id": 1, "name": "defect"}]}
    with replacing(path) as file:
        file.write(json.dumps({**head, "images": images, "annotations": annotations}).encode())


def _heatmap(model: Model, false_alarm: float, prediction: Prediction) -> Image.Image:
    picture = model.modality.picture(prediction.verdict.path, _MOST_SIDE)
    assert picture
    assert prediction.anomaly_map is not None
    picture.thumbnail((_MOST_SIDE, _MOST_SIDE))
    threshold = model.map_threshold(false_alarm, prediction.verdict.closest_class)
    return overlaid(picture, prediction.anomaly_map, threshold)


def _mask(regions_of: RegionsOf, prediction: Prediction) -> Image.Image:
    """Draw the regions in white on black, at the picture's own size."""
    picture = Image.new("L", (prediction.size[0], prediction.size[1]))
    for region in regions_of(prediction):
        picture.paste(255, region.box[:2], Image.fromarray(region.pixels()))
    return picture


def overlaid(picture: Image.Image, anomaly_map: Floats, threshold: float) -> Image.Image:
    """Tint the picture: clear where it is usual, yellow near the threshold, and red above it."""
    levels = spread_over(heights(anomaly_map, threshold), picture.size)
    bands = [np.interp(levels, LEVELS, band).astype(np.uint8) for band in COLOURS]
    colours = Image.fromarray(np.dstack(bands))
    result = Image.composite(colours.convert("RGB"), picture, colours.getchannel("A"))
    result.info = {}  # it is upright and sRGB, whatever the file's own metadata said
    return result


def _targets(paths: Sequence[str], folder: Path) -> dict[str, Path]:
    """Name each input's picture by its path below the nearest folder that holds all the inputs."""
    steps = {path: _steps_of(path) for path in paths}
    shared = len(os.path.commonprefix([each[:-1] for each in steps.values()]))  # noqa: RUF071
    targets = {}
    taken: dict[Path, tuple[str, ...]] = {}  # on Windows, paths are equal whatever their capitals
    for path, source in steps.items():
        *subfolders, name = map(_allowed, source[shared:])
        options = (folder.joinpath(*subfolders, each) for each in numbered(name, ".png"))
        targets[path] = next(each for each in options if taken.setdefault(each, source) == source)
    return targets


def _steps_of(path: str) -> tuple[str, ...]:
    """Take a path apart. Its first step names its drive, such as D."""
    source = _absolute(path)
    return (re.sub(r"\W+", "_", source.anchor).strip("_"), *source.parts[1:])


def _allowed(name: str) -> str:
    """Respell a name from an archive or a store, such as ``a:b``, where the system forbids it."""
    return safe_name(name) if sys.platform == "win32" else name


def _absolute(path: str) -> Path:
    # On Windows, pathlib and abspath take a member of an archive such as "c:" for a drive.
    return Path(os.path.normpath(os.path.join(Path.cwd(), path)))  # noqa: PTH118
