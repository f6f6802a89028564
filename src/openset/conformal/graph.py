"""A calibration's p-value and verdict, written in an ONNX graph for one sample."""

import numpy as np

from openset.base.arrays import Mask
from openset.base.graph_builder import GraphBuilder
from openset.conformal.calibration import Calibration
from openset.conformal.ranks import BEHIND_A_TIE

_ONE = np.float64(1)
_LOWEST = np.float64(-np.inf)


def p_value_in_onnx(g: GraphBuilder, calibration: Calibration, novelty: str, closest: str) -> str:
    """Write ``Calibration.p_values``. The novelty is in double precision, and so is the result."""
    slots = np.float64(len(calibration.scores) + 1)
    everything = np.ones(len(calibration.scores), bool)
    p_value = g.Div(_rank(g, calibration, everything, novelty), slots)
    if calibration.closest is not None:
        members = g.Equal(calibration.closest.astype(np.int64), closest)
        rank = _rank(g, calibration, members, novelty)
        within = g.Div(rank, g.Add(g.sum(g.cast(members, np.float64)), _ONE))
        sizes = np.unique(calibration.closest, return_counts=True)[1].astype(float)
        overall = g.Max(within, g.Div(g.sum(g.Max(g.Mul(within, sizes), _ONE)), slots))
        p_value = g.Where(g.Greater(rank, _ONE), overall, g.Min(overall, p_value))
    return g.Min(g.Add(p_value, np.float64(calibration.removal_risk)), _ONE)


def _rank(g: GraphBuilder, calibration: Calibration, members: Mask | str, novelty: str) -> str:
    """Write ``Ranking.ranks``, among the calibration scores that ``members`` marks."""
    scores = calibration.scores.astype(float)
    at_least = g.And(members, g.GreaterOrEqual(scores, novelty))
    count = g.sum(g.cast(at_least, np.float64))
    if not calibration.interpolated:
        return g.Add(count, _ONE)
    above = g.Neg(g.max(g.Where(at_least, -scores, _LOWEST)))
    below = g.max(g.Where(g.And(members, g.Less(scores, novelty)), scores, _LOWEST))
    gap = g.Sub(above, below)
    fraction = g.Max(g.Div(g.Sub(above, novelty), gap), np.float64(BEHIND_A_TIE))
    return g.Add(count, g.Where(g.IsInf(gap), _ONE, fraction))
