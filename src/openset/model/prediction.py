"""A prediction is a verdict, together with the numbers that the model found on the way to it."""

from dataclasses import dataclass
from typing import Any

from openset.base.arrays import Floats
from openset.model.verdict import Verdict


@dataclass(frozen=True)
class Prediction:
    """The verdict on one sample, with what reports, heatmaps and drift checks need beside it.

    An unreadable sample has only a verdict.

    Attributes
    ----------
    verdict : Verdict
        The answer that the user gets.
    embedding : ndarray of shape (n_features,) or None
        The sample's embedding, as the scorer saw it.
    is_copy : bool
        Whether the sample is a copy of one of the model's examples.
    anomaly_map : ndarray of shape (n_rows, n_columns) or None
        The anomaly score of each patch of the picture, if the model draws maps.
    alone : Verdict or None
        The model's verdict on this sample alone, where ``verdict`` was then revised in view of
        the batch or of the class that the user expects. Otherwise None.
    size : tuple of int
        The picture's width and height, which its anomaly map is spread over. It may be empty
        for a sample that has no map.
    probabilities : ndarray of shape (n_classes,) or None
        The scorer's uncalibrated probability of each class.
    rivalry : float
        The second highest of those probabilities, as a share of the highest. It is near 1 for a
        sample that lies between two classes.
    reason : str or None
        The verdict's ``reason`` if the sample is unknown. It is kept for a known sample too,
        since another false-alarm rate may make that sample unknown.
    fault : str or None
        The verdict's ``fault``, which is kept in the same way.
    """

    verdict: Verdict
    embedding: Floats | None = None
    is_copy: bool = False
    anomaly_map: Floats | None = None
    alone: Verdict | None = None
    size: tuple[int, ...] = ()
    probabilities: Floats | None = None
    rivalry: float = 0.0
    reason: str | None = None
    fault: str | None = None

    def explanation(self, is_unknown: bool) -> dict[str, Any]:
        """Give the fields of a verdict that only an unknown sample has.

        Parameters
        ----------
        is_unknown : bool
            Whether the sample is unknown in the verdict that is being made.

        Returns
        -------
        dict
            The values of ``reason`` and ``fault``, which are both None for a known sample.
        """
        return {
            "reason": self.reason if is_unknown else None,
            "fault": self.fault if is_unknown else None,
        }
