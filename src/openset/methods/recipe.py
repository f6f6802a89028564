"""What a user asks of ``fit``, and the typed settings behind ``--set``."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Annotated, Literal

from pydantic import BeforeValidator

from openset.base.errors import OpensetError
from openset.data.graphs.matrix import Functions
from openset.data.intensity import Range
from openset.data.kinds import Kind
from openset.data.preprocessing import MAX_SIZE, Resize
from openset.model.description import CalibrationKind
from openset.scoring.calibration import checked_rate
from openset.scoring.scorer import Settings

# The flags that are short for a setting of the same name.
FLAGS = ("reference", "pretext", "loss", "steps")


def _from_text(value: object) -> object:
    value = str(value) if isinstance(value, Integral) else value
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else value


def as_path(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


CommaSeparated = BeforeValidator(_from_text)


class MethodSettings(Settings):
    """Those that every method has."""

    normalize: bool | None = None  # by default on for images, off for ready features
    calibration: Literal["auto", CalibrationKind] = "auto"
    inputs: Literal["auto", Kind] = "auto"
    functions: Literal["auto", Functions] = "auto"  # of a graph: what tells them apart
    resize: Resize = "stretch"
    intensity: Annotated[Range | None, CommaSeparated] = None  # by default from the training images
    architecture: str | None = None  # of a weights file


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """Whatever is None is left to the method and its preset."""

    method: str = "auto"
    preset: str = "default"
    scorer: str | None = None
    backbone: str | None = None
    size: int | None = None
    clusters: int | str | None = None
    false_alarm: float | None = None
    seed: int = 0
    settings: Mapping[str, object] = field(default_factory=dict)
    thumbnails: bool = True

    def __post_init__(self) -> None:
        if self.false_alarm is not None:
            checked_rate(self.false_alarm)
        if not _whole(self.seed, 0, 2**32 - 1):
            raise OpensetError(f"the seed is {self.seed!r}; give a whole number under 2**32")
        if self.size is not None and not _whole(self.size, 1, MAX_SIZE):
            raise OpensetError(f"the size is {self.size!r}; give 1 to {MAX_SIZE} pixels")
        if self.clusters not in (None, "auto") and not _whole(self.clusters, 1, 2**32):
            raise OpensetError(f"clusters is {self.clusters!r}; give a count from 1 up, or 'auto'")


def with_flags(settings: Mapping[str, object], **flags: object) -> dict[str, object]:
    return {**settings, **{name: value for name, value in flags.items() if value is not None}}


def _whole(value: object, least: int, most: int) -> bool:
    return isinstance(value, Integral) and least <= int(value) <= most
