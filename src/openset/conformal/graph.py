"""A calibration's p-value for one sample, written in an ONNX graph so that a model can be exported.

This repeats the arithmetic of ``calibration``, ``by_class`` and ``ranks``, and must change with it.
"""

import numpy as np

from openset.base.arrays import Mask
from openset.base.graph_builder import GraphBuilder, Operand
from openset.conformal.calibration import Calibration
from openset.conformal.ranks import BEHIND_A_TIE, LEAST_IN_A_WIDE_GAP, Ranking

_ONE = np.float64(1)
_LOWEST = np.float64(-np.inf)


def p_value_in_onnx(
    g: GraphBuilder, calibration: Calibration, classes: int, novelty: str, closest: str
) -> str:
    """Write ``Calibration.p_values`` for one sample in an ONNX graph.

    Parameters
    ----------
    g : GraphBuilder
        The graph to add the nodes to.
    calibration : Calibration
        The scores to rank among, which become constants of the graph.
    classes : int
        The number of classes that the model has.
    novelty : str
        The name of the sample's novelty, a float64 scalar.
    closest : str
        The name of the number of the sample's closest class, an int64 scalar.

    Returns
    -------
    str
        The name of the p-value, a float64 scalar.
    """
    scores = calibration.scores
    rank_count = np.float64(len(scores) + 1)
    everything = np.ones(len(scores), bool)
    pooled_scale = np.float64(Ranking.of(scores).scale)
    pooled_rank = _rank(g, calibration, everything, pooled_scale, novelty)
    p_value = g.Div(pooled_rank, rank_count)
    if calibration.closest is not None:
        # These lines follow ``RankingByClass.p_values``.
        present, sizes = np.unique(calibration.closest, return_counts=True)
        scales = np.ones(classes)
        for label in present:
            scales[label] = Ranking.of(scores[calibration.closest == label]).scale
        members = g.Equal(calibration.closest.astype(np.int64), closest)
        rank = _rank(g, calibration, members, g.Gather(scales, closest), novelty)
        within = g.Div(rank, g.Add(g.sum(g.cast(members, np.float64)), _ONE))
        flagged = g.sum(g.Max(g.Mul(within, sizes.astype(float)), _ONE))
        overall = g.Max(within, g.Div(flagged, rank_count))
        p_value = g.Where(g.Greater(rank, _ONE), overall, g.Min(overall, p_value))
    return g.Min(g.Add(p_value, np.float64(calibration.removal_risk)), _ONE)


def _rank(
    g: GraphBuilder, calibration: Calibration, members: Mask | str, scale: Operand, novelty: str
) -> str:
    """Write ``Ranking.ranks``, among the calibration scores that ``members`` marks."""
    scores = calibration.scores.astype(float)
    at_least = g.And(members, g.GreaterOrEqual(scores, novelty))
    count = g.sum(g.cast(at_least, np.float64))
    if not calibration.interpolated:
        return g.Add(count, _ONE)
    # The two known scores that the new one lies between. One that does not exist is infinite.
    upper = g.Neg(g.max(g.Where(at_least, -scores, _LOWEST)))
    lower = g.max(g.Where(g.And(members, g.Less(scores, novelty)), scores, _LOWEST))
    gap = g.Sub(upper, lower)
    height = g.Sub(novelty, lower)
    linear = g.Sub(_ONE, g.Div(height, gap))
    by_tail = g.Div(_ONE, g.Add(_ONE, g.Div(height, scale)))
    by_tail = g.Max(by_tail, np.float64(LEAST_IN_A_WIDE_GAP))
    fraction = g.Max(g.Min(linear, by_tail), np.float64(BEHIND_A_TIE))
    # A score above or below all the known ones is in no gap, and gets a whole rank.
    return g.Add(count, g.Where(g.IsInf(gap), _ONE, fraction))
