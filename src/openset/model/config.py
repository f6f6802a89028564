"""What a user asked of ``fit``, and what that was resolved to. A model stores both."""

import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from openset.base.arrays import Floats
from openset.base.errors import OpensetError
from openset.conformal.calibration import checked_false_alarm
from openset.modalities.image.modality import MAX_SIZE
from openset.modalities.modality import Modality
from openset.samples.tabular.schema import ColumnChoices
from openset.scorers.numerics.geometry import unit_length

# Each of these is short for the setting of its name.
FLAGS = ("reference", "pretext", "loss", "steps", "per_class", "keep_suspects", "ignore")


@dataclass(frozen=True, kw_only=True)
class Config:
    """The fields are the flags of ``fit``. Whatever is None is left to the method's preset."""

    method: str = "auto"
    preset: str = "default"
    scorer: str | None = None
    backbone: str | None = None
    size: int | None = None
    clusters: int | str | None = None
    false_alarm: float | None = None
    reference: str | None = None
    pretext: str | None = None
    loss: str | None = None
    steps: int | str | None = None
    tune: bool = False
    per_class: bool = False
    keep_suspects: bool = False
    ignore: str | None = None
    label_column: str | None = None
    drop_columns: list[str] | None = None
    keep_columns: list[str] | None = None
    classifier: str | None = None  # its path, or else words for an object
    preprocess: Mapping[str, Any] | None = None  # the steps that prepare a picture for it
    seed: int = 0
    settings: Mapping[str, Any] = field(default_factory=dict)
    thumbnails: bool = True
    # The caller's detector, where ``scorer`` is "own". No file holds it.
    own_scorer: Annotated[Any, Field(exclude=True)] = None
    # ``resolve`` fills these in: the scorer in use, and every setting with its defaults.
    chosen_scorer: str = ""
    resolved: Mapping[str, Any] = field(default_factory=dict)
    recalibrated: bool = False  # on fresh samples, which go on calibrating through any refit

    def __post_init__(self) -> None:
        if self.false_alarm is not None:
            checked_false_alarm(self.false_alarm)
        if not _whole(self.seed, 0, 2**32 - 1):
            raise OpensetError(f"the seed is {self.seed!r}; give a whole number under 2**32")
        if self.size is not None and not _whole(self.size, 1, MAX_SIZE):
            raise OpensetError(f"the size is {self.size!r}; give 1 to {MAX_SIZE} pixels")
        if self.clusters not in (None, "auto") and not _whole(self.clusters, 1, 2**32):
            raise OpensetError(f"clusters is {self.clusters!r}; give a count from 1 up, or 'auto'")
        stored = {name: value for name, value in vars(self).items() if name != "own_scorer"}
        vars(self).update(json.loads(json.dumps(stored, default=_plain)))  # as a file holds it

    @property
    def given(self) -> dict[str, Any]:
        """The settings that the user gave, by ``--set`` or by a flag of their own."""
        flags = {name: getattr(self, name) for name in FLAGS}
        return {
            **self.settings,
            **{k: v for k, v in flags.items() if v is not None and v is not False},
        }

    @property
    def column_choices(self) -> ColumnChoices:
        return ColumnChoices(
            self.label_column, tuple(self.drop_columns or ()), tuple(self.keep_columns or ())
        )

    def normalizes(self, modality: Modality) -> bool:
        """Tell whether embeddings are brought to unit length before the scorer."""
        asked = self.resolved.get("normalize")
        return not modality.ready if asked is None else bool(asked)

    def normalized(self, modality: Modality, embeddings: Floats) -> Floats:
        """Give the embeddings as the scorer sees them."""
        embeddings = modality.rescaled(embeddings)
        return unit_length(embeddings) if self.normalizes(modality) else embeddings


def _whole(value: object, least: int, most: int) -> bool:
    return isinstance(value, Integral) and least <= int(value) <= most


def _plain(value: Any) -> object:
    if isinstance(value, Mapping | set | frozenset | range):
        return dict(value) if isinstance(value, Mapping) else sorted(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
