"""The thresholds that a report's slider steps through, so that the page need not compute any."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from openset.model.model import Model

# The sliders run up to a half, in steps of a tenth of a percent.
_SLIDER_RATES = np.arange(1, 501) / 1000


def slider_scale(model: Model, false_alarm: float) -> dict[str, Any]:
    """Tabulate a model's calibration for a slider of the false-alarm rate.

    Parameters
    ----------
    model : Model
        The model whose verdicts the page shows.
    false_alarm : float
        The rate at which the slider starts, which is added to its steps. For 0 the model's lowest
        rate is added.

    Returns
    -------
    dict
        The ``Scale`` of page/scale.js: the calibration scores, the lowest rate and p-value, the
        slider's rates, and the threshold at each rate. There is one row of thresholds, unless each
        class has its own threshold and the page needs those to colour anomaly maps.
    """
    calibration = model.calibration
    rates = np.unique([*_SLIDER_RATES, false_alarm or calibration.lowest_rate]).tolist()
    # A calibration keeps ``closest`` only if each class has a threshold of its own.
    by_class = calibration.closest is not None and len(model.classes) > 1
    if by_class and model.has_maps:
        thresholds = np.transpose(
            [calibration.thresholds(rate, len(model.classes)) for rate in rates]
        )
    else:
        thresholds = np.array([[calibration.threshold(rate) for rate in rates]])
    return {
        "scores": round_for_page(np.sort(calibration.scores)),
        "lowest": round_for_page([calibration.lowest_rate])[0],
        "leastP": round_for_page([calibration.least_p_value])[0],
        "byClass": by_class,
        "rates": rates,
        "thresholds": [round_for_page(row) for row in thresholds],
    }


def round_for_page(values: Iterable[float]) -> list[float]:
    """Round numbers to seven significant digits, so that a page stays small.

    Parameters
    ----------
    values : iterable of float
        The numbers that will be written as JSON.

    Returns
    -------
    list of float
        The rounded numbers, in the same order.

    Examples
    --------
    >>> round_for_page([1 / 3, 2.5])
    [0.3333333, 2.5]
    """
    return [float(f"{value:.7g}") for value in values]
