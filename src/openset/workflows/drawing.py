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
from openset.model.model import Model
from openset.model.prediction import Prediction
from openset.model.regions import Region, relative_heights, resize_map
from openset.workflows.batch import Judged
from openset.workflows.sorting.names import numbered_names, safe_name

# The most pixels along a heatmap's longer side.
_MOST_SIDE = 2048
# A heatmap's colour scale. A level of 0 is a usual patch, and 1 is the threshold. COLOURS holds the
# red, the green, the blue and the opacity at each of the LEVELS.
LEVELS = (0.5, 0.75, 1.0, 1.6)
COLOURS = ((255, 255, 255, 230), (230, 220, 110, 0), (0, 0, 0, 0), (0, 70, 130, 160))

RegionsOf = Callable[[Prediction], list[Region]]


class Drawings:
    """Writes the heatmaps, masks and regions of a run, as its predictions go by.

    The places are checked, and the folders are made, before any input is scored.

    Parameters
    ----------
    model : Model
        The model, which must make anomaly maps if any output is given.
    paths : sequence of str
        All the inputs of the run. Each picture is named after its input.
    heatmaps : Path, optional
        The folder for copies of the pictures that are tinted where they are strange.
    masks : Path, optional
        The folder for masks that are white on the defects and black elsewhere.
    regions : Path, optional
        The JSON file that lists the defects' regions in COCO's format.
    least_area : int, default=0
        The number of pixels that a region needs to be in a mask or in the list.

    Raises
    ------
    OpensetError
        If the model makes no maps, a folder holds inputs or serves for both heatmaps and masks, or
        a file of the user's would be replaced.
    """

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
            _PictureFolder(heatmaps, Kind.HEATMAP, paths, "--heatmaps") if heatmaps else None
        )
        self._masks = _PictureFolder(masks, Kind.MASK, paths, "--masks") if masks else None
        self._regions = regions
        self._least_area = least_area

    def of(self, judged: Judged) -> Judged:
        """Draw each prediction at the moment when it is taken from the stream.

        Parameters
        ----------
        judged : Judged
            The final predictions, with the model and the rate that give their thresholds.

        Returns
        -------
        Judged
            The same predictions. The list of regions is written once the last has been read.
        """
        model, false_alarm, stream = judged
        regions_of = partial(model.regions, false_alarm=false_alarm, least_area=self._least_area)
        if self._heatmaps:
            stream = self._heatmaps.draw_each(stream, partial(_draw_heatmap, model, false_alarm))
        if self._masks:
            stream = self._masks.draw_each(stream, partial(_draw_mask, regions_of))
        if self._regions:
            stream = _write_regions(stream, regions_of, self._regions)
        return Judged(model, false_alarm, stream)


class _PictureFolder:
    """Writes one PNG for each input, in subfolders that mirror those of the inputs."""

    def __init__(self, folder: Path, kind: Kind, paths: Sequence[str], flag: str) -> None:
        self._output_paths = _output_paths(paths, folder)
        self._kind = kind
        parents = {_absolute(path).parent for path in paths}
        resolved = folder.resolve()
        if any(parent.resolve().is_relative_to(resolved) for parent in parents):
            raise OpensetError(f"{folder} holds some of the inputs; give {flag} its own folder")
        if folder.exists():
            for target in self._output_paths.values():
                check_replaceable(target, kind)
        make_folder(folder)

    def draw_each(
        self, predictions: Iterable[Prediction], draw: Callable[[Prediction], Image.Image]
    ) -> Iterator[Prediction]:
        """Pass each prediction on once its picture is written."""
        metadata = PngInfo()
        metadata.add_text("Software", PNG_MARKS[self._kind])
        for prediction in predictions:
            if prediction.anomaly_map is not None:
                picture = draw(prediction)
                target = self._output_paths[str(prediction.verdict.path)]
                make_folder(target.parent)
                with replacing(target) as file:
                    picture.save(file, "PNG", compress_level=1, pnginfo=metadata)
            yield prediction


def _write_regions(
    predictions: Iterable[Prediction], regions_of: RegionsOf, path: Path
) -> Iterator[Prediction]:
    """Pass the predictions on, and at the end write a COCO file of all the readable pictures."""
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for prediction in predictions:
        if prediction.anomaly_map is not None:
            width, height = prediction.size[:2]
            image = {"file_name": prediction.verdict.path, "width": width, "height": height}
            images.append({"id": len(images) + 1, **image})
            for region in regions_of(prediction):
                numbers = {"id": len(annotations) + 1, "image_id": len(images), "category_id": 1}
                annotations.append({**numbers, "iscrowd": 0, **region.annotation()})
        yield prediction
    header = {"info": {"description": REGIONS_MARK}, "categories": [{"id": 1, "name": "defect"}]}
    with replacing(path) as file:
        file.write(json.dumps({**header, "images": images, "annotations": annotations}).encode())


def _draw_heatmap(model: Model, false_alarm: float, prediction: Prediction) -> Image.Image:
    """Read the prediction's picture again, and tint it by its anomaly map."""
    picture = model.modality.picture(prediction.verdict.path, _MOST_SIDE)
    assert picture
    assert prediction.anomaly_map is not None
    picture.thumbnail((_MOST_SIDE, _MOST_SIDE))
    threshold = model.map_threshold(false_alarm, prediction.verdict.closest_class)
    return _overlay_map(picture, prediction.anomaly_map, threshold)


def _draw_mask(regions_of: RegionsOf, prediction: Prediction) -> Image.Image:
    """Draw the regions in white on black, at the picture's own size."""
    picture = Image.new("L", (prediction.size[0], prediction.size[1]))
    for region in regions_of(prediction):
        picture.paste(255, region.box[:2], Image.fromarray(region.pixels()))
    return picture


def _overlay_map(picture: Image.Image, anomaly_map: Floats, threshold: float) -> Image.Image:
    """Tint the picture: clear where it is usual, yellow near the threshold, and red above it."""
    levels = resize_map(relative_heights(anomaly_map, threshold), picture.size)
    bands = [np.interp(levels, LEVELS, band).astype(np.uint8) for band in COLOURS]
    colours = Image.fromarray(np.dstack(bands))
    result = Image.composite(colours.convert("RGB"), picture, colours.getchannel("A"))
    result.info = {}  # it is upright and sRGB, whatever the file's own metadata said
    return result


def _output_paths(paths: Sequence[str], folder: Path) -> dict[str, Path]:
    """Name each input's picture by its path below the nearest folder that holds all the inputs."""
    parts_by_path = {path: _path_parts(path) for path in paths}
    parents = [parts[:-1] for parts in parts_by_path.values()]
    shared_depth = len(os.path.commonprefix(parents))  # noqa: RUF071
    targets = {}
    # The input that has taken each target. On Windows, paths are equal whatever their capitals.
    owners: dict[Path, tuple[str, ...]] = {}
    for path, parts in parts_by_path.items():
        *subfolders, name = map(_respell_if_forbidden, parts[shared_depth:])
        for file_name in numbered_names(name, ".png"):
            target = folder.joinpath(*subfolders, file_name)
            if owners.setdefault(target, parts) == parts:
                targets[path] = target
                break
    return targets


def _path_parts(path: str) -> tuple[str, ...]:
    """Split a path into its names. The first stands for its drive, such as D."""
    source = _absolute(path)
    return (re.sub(r"\W+", "_", source.anchor).strip("_"), *source.parts[1:])


def _respell_if_forbidden(name: str) -> str:
    """Respell a name from an archive or a store, such as ``a:b``, where the system forbids it."""
    return safe_name(name) if sys.platform == "win32" else name


def _absolute(path: str) -> Path:
    # On Windows, pathlib and abspath take a member of an archive such as "c:" for a drive.
    return Path(os.path.normpath(os.path.join(Path.cwd(), path)))  # noqa: PTH118
