"""Measuring anomaly maps against masks of the true defects: pixel AUROC and AUPRO.

AUPRO (Bergmann et al., "The MVTec Anomaly Detection Dataset") takes the share that is found of each
connected defect, and averages it over the defects. It is the area under that curve up to 30% false
positives, divided by 0.3. So small defects count as much as large ones.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath
from typing import NamedTuple

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats, Mask
from openset.base.errors import OpensetError, listed
from openset.modalities.image.formats import IMAGE_SUFFIXES
from openset.modalities.image.masks import has_other_aspect, read_mask
from openset.model.prediction import Prediction
from openset.model.regions import resize_map
from openset.samples.table import Samples, name_key
from openset.workflows.metrics import Roc

# The pixels' scores are counted in this many bins, since there are too many pixels to sort.
_BINS = 2**14
# The bins reach this far beyond the range of the maps, which resizing a map can overshoot.
_MARGIN = 0.25
# The false-positive rate up to which AUPRO is measured.
_MOST_FALSE_POSITIVES = 0.3


class PixelFigures(NamedTuple):
    """How well anomaly maps locate the true defects.

    Both figures are None if no pixel is faulty, or if all are.

    Attributes
    ----------
    auroc : float or None
        The chance that a faulty pixel scores higher than a good one.
    aupro : float or None
        The area under the per-region overlap curve, from 0 to 1.
    """

    auroc: float | None
    aupro: float | None


class _MappedPicture(NamedTuple):
    """A picture's anomaly map, its width and height, and its mask file if it has one."""

    anomaly_map: Floats
    size: Sequence[int]
    mask_file: Path | None


class GroundTruth:
    """The masks of the true defects, with which the anomaly maps of a run are compared.

    Parameters
    ----------
    folder : Path
        Holds each mask at any depth, as CLASS/NAME_mask.png or CLASS/NAME.png. CLASS is the
        picture's folder or its label.
    samples : Samples
        The labelled test pictures. One without a mask is taken to have no defect.
    faulty : ndarray of bool of shape (n_samples,)
        Marks the pictures that must have a mask.

    Raises
    ------
    OpensetError
        If the folder does not exist, or lacks the mask of a faulty picture.
    """

    def __init__(self, folder: Path, samples: Samples, faulty: Mask) -> None:
        if not folder.is_dir():
            raise OpensetError(f"{folder} is not a folder; give the one that holds the masks")
        files = sorted(file for file in folder.rglob("*") if file.suffix.lower() in IMAGE_SUFFIXES)
        files_by_key = {(name_key(file.parent.name), name_key(file.stem)): file for file in files}
        self._mask_files: list[Path | None] = []
        for path, label in zip(map(PurePath, samples.ids), samples.label_names, strict=True):
            keys = [
                (name_key(class_folder), name_key(stem))
                for class_folder in (path.parent.name, label)
                for stem in (f"{path.stem}_mask", path.stem)
            ]
            matches = (files_by_key[key] for key in keys if key in files_by_key)
            self._mask_files.append(next(matches, None))
        has_no_mask = np.array([file is None for file in self._mask_files])
        if lacking := samples[faulty & has_no_mask].ids:
            raise OpensetError(
                f"{folder} has no mask for {listed(lacking, 3)}; each faulty picture "
                "CLASS/NAME needs CLASS/NAME_mask.png there"
            )
        self._pictures: list[_MappedPicture] = []

    def watching(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        """Pass the predictions on unchanged, and keep their anomaly maps.

        Parameters
        ----------
        predictions : iterable of Prediction
            One for each of the test pictures, in order.

        Yields
        ------
        Prediction
            The same predictions.
        """
        for prediction, file in zip(predictions, self._mask_files, strict=True):
            if prediction.anomaly_map is not None:
                self._pictures.append(_MappedPicture(prediction.anomaly_map, prediction.size, file))
            yield prediction

    def figures(self) -> PixelFigures:
        """Compare the kept maps with their masks, once all the predictions have passed.

        Returns
        -------
        PixelFigures
            The pixel AUROC and the AUPRO.

        Raises
        ------
        OpensetError
            If a mask does not have the proportions of its picture.
        """
        from scipy.ndimage import label

        low = min(float(picture.anomaly_map.min()) for picture in self._pictures)
        high = max(float(picture.anomaly_map.max()) for picture in self._pictures)
        span = (high - low) or 1
        # Three histograms of scores: of good pixels, of faulty pixels, and of faulty pixels that
        # are weighted so that each connected defect counts once.
        good, faulty, by_region = np.zeros((3, _BINS))
        for picture in progress.track(self._pictures, "Comparing with the masks"):
            mask = _mask_for(picture.mask_file, picture.size)
            levels = resize_map((picture.anomaly_map - low) / span, mask.shape[::-1])
            in_range = (levels + _MARGIN) / (1 + 2 * _MARGIN)
            bins = (in_range * _BINS).astype(np.int64).clip(0, _BINS - 1)
            region_numbers, _ = label(mask, np.ones((3, 3)))  # diagonal neighbours connect too
            regions = region_numbers[mask]
            good += np.bincount(bins[~mask], minlength=_BINS)
            faulty += np.bincount(bins[mask], minlength=_BINS)
            by_region += np.bincount(bins[mask], 1 / np.bincount(regions)[regions], _BINS)
        if not (good.any() and faulty.any()):
            return PixelFigures(None, None)
        # Each bin stands for one good and one faulty sample, which are weighted by its counts.
        scores = np.arange(_BINS, dtype=float)
        pixel_curve = Roc(scores, scores, np.append(good, faulty))
        region_curve = Roc(scores, scores, np.append(good, by_region))
        return PixelFigures(
            auroc=pixel_curve.area(),
            aupro=region_curve.area(_MOST_FALSE_POSITIVES) / _MOST_FALSE_POSITIVES,
        )


def _mask_for(path: Path | None, size: Sequence[int]) -> Mask:
    """Read the mask of a picture of this width and height. Without a file, no pixel is faulty."""
    if path is None:
        return np.zeros((size[1], size[0]), bool)
    mask = read_mask(str(path))
    height, width = mask.shape
    if has_other_aspect(mask, size):
        raise OpensetError(
            f"the mask {path} is {width} x {height} px, and its picture {size[0]} x {size[1]}; "
            "give masks of the same shape, the same way up"
        )
    return mask
