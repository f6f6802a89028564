"""What a page needs of a calibration, to follow its slider with no arithmetic of its own."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from openset.model.model import Model

# The sliders run up to a half, in steps of a tenth of a percent.
_SLIDER_RATES = np.arange(1, 501) / 1000


def scale_of(model: Model, false_alarm: float) -> dict[str, Any]:
    """Give the calibration scores, the lowest rate, and the thresholds at each rate of a slider.

    There is one row of thresholds, unless each class has its own and needs them to colour maps.
    """
    calibration = model.calibration
    rates = np.unique([*_SLIDER_RATES, false_alarm or calibration.lowest_rate]).tolist()
    by_class = calibration.closest is not None and len(model.classes) > 1
    if by_class and model.has_maps:
        rows = np.transpose([calibration.thresholds(rate, len(model.classes)) for rate in rates])
    else:
        rows = np.array([[calibration.threshold(rate) for rate in rates]])
    return {
        "scores": rounded(np.sort(calibration.scores)),
        "lowest": rounded([calibration.lowest_rate])[0],
        "leastP": rounded([calibration.least_p_value])[0],
        "byClass": by_class,
        "rates": rates,
        "thresholds": [rounded(row) for row in rows],
    }


def rounded(values: Iterable[float]) -> list[float]:
    """Keep seven digits of each number, so that a page stays small."""
    return [float(f"{value:.7g}") for value in values]
