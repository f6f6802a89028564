"""How a model was made: the part of its manifest that is not the encoder."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from openset.model.verdict import Label

EstimatorKind = Literal["classifier", "detector"]
CalibrationKind = Literal["cross-fit", "held-out", "uncalibrated"]


class Description(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    estimator: EstimatorKind = "classifier"  # what ``load`` returns
    method: str
    preset: str = "default"
    scorer: str
    scorer_was_named: bool = False  # or else ``add`` and ``remove`` choose it again
    settings: dict[str, JsonValue]  # every value that --set reaches, defaults included
    seed: int
    false_alarm: float = Field(ge=0, lt=1)
    classes: list[Label] = Field(min_length=1)
    normalize: bool  # whether features are brought to unit length before the scorer
    calibration: CalibrationKind
    # Where the classes are clusters: how many of each one's samples came from each folder.
    clusters: list[dict[str, int]] | None = None
    feature_names: list[str] | None = None  # the columns of a data frame of ready features
