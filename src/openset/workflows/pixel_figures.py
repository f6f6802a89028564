"""Measuring anomaly maps against masks of the true defects: pixel AUROC and AUPRO.

AUPRO (Bergmann et al., "The MVTec Anomaly Detection Dataset") is the area under the mean share
found of each connected defect, up to 30% false positives, over 0.3. So small defects count as much
as large ones.
"""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePath

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats, Mask
from openset.base.errors import OpensetError, listed
from openset.modalities.image.formats import IMAGE_SUFFIXES
from openset.modalities.image.masks import other_shape, read_mask
from openset.model.model import Prediction
from openset.model.regions import spread_over
from openset.samples.table import Samples, name_key
from openset.workflows.metrics import Roc

_BINS = 2**14
_MOST_FALSE_POSITIVES = 0.3


class GroundTruth:
    """It finds each faulty picture's mask, as CLASS/NAME_mask.png or CLASS/NAME.png."""

    def __init__(self, folder: Path, samples: Samples, faulty: Mask) -> None:
        if not folder.is_dir():
            raise OpensetError(f"{folder} is not a folder; give the one that holds the masks")
        files = (each for each in folder.rglob("*") if each.suffix.lower() in IMAGE_SUFFIXES)
        known = {(name_key(each.parent.name), name_key(each.stem)): each for each in sorted(files)}
        self._masks: list[Path | None] = []
        for path, label in zip(map(PurePath, samples.ids), samples.label_names, strict=True):
            folders, stems = (path.parent.name, label), (f"{path.stem}_mask", path.stem)
            keys = [(name_key(each), name_key(stem)) for each in folders for stem in stems]
            self._masks.append(next(filter(None, map(known.get, keys)), None))
        if lacking := samples[faulty & np.array([not each for each in self._masks])].ids:
            raise OpensetError(
                f"{folder} has no mask for {listed(lacking, 3)}; each faulty picture "
                "CLASS/NAME needs CLASS/NAME_mask.png there"
            )
        self._seen: list[tuple[Floats, Sequence[int], Path | None]] = []

    def watching(self, predictions: Iterable[Prediction]) -> Iterator[Prediction]:
        for each, mask in zip(predictions, self._masks, strict=True):
            if each.anomaly_map is not None:
                self._seen.append((each.anomaly_map, each.size, mask))
            yield each

    def figures(self) -> tuple[float | None, float | None]:
        """Give the pixel AUROC and the AUPRO, unless no pixel is faulty or none is good."""
        from scipy.ndimage import label

        low = min(float(each.min()) for each, _, _ in self._seen)
        span = max(float(each.max()) for each, _, _ in self._seen) - low or 1
        good, bad, by_region = np.zeros((3, _BINS))
        for anomaly_map, size, path in progress.track(self._seen, "Comparing with the masks"):
            mask = _mask_for(path, size)
            levels = spread_over((anomaly_map - low) / span, mask.shape[::-1])
            bins = ((levels + 0.25) / 1.5 * _BINS).astype(np.int64).clip(0, _BINS - 1)
            regions = label(mask, np.ones((3, 3)))[0][mask]
            good += np.bincount(bins[~mask], minlength=_BINS)
            bad += np.bincount(bins[mask], minlength=_BINS)
            by_region += np.bincount(bins[mask], 1 / np.bincount(regions)[regions], _BINS)
        if not (good.any() and bad.any()):
            return None, None
        scores = np.arange(_BINS, dtype=float)
        pixels, overlap = (Roc(scores, scores, np.append(good, each)) for each in (bad, by_region))
        return pixels.area(), overlap.area(_MOST_FALSE_POSITIVES) / _MOST_FALSE_POSITIVES


def _mask_for(path: Path | None, size: Sequence[int]) -> Mask:
    if path is None:
        return np.zeros((size[1], size[0]), bool)
    height, width = (mask := read_mask(str(path))).shape
    if other_shape(mask, size):
        raise OpensetError(
            f"the mask {path} is {width} x {height} px, and its picture {size[0]} x {size[1]}; "
            "give masks of the same shape, the same way up"
        )
    return mask
