"""What a user asks of ``fit``, and the typed settings behind ``--set``."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Literal, TypeVar

from pydantic import ValidationError

from openset.base.errors import OpensetError, cause_of
from openset.data.preprocessing import MAX_SIZE
from openset.scoring.calibration import checked_rate
from openset.scoring.scorer import Settings

S = TypeVar("S", bound=Settings)


class MethodSettings(Settings):
    """Those that every method has."""

    normalize: bool | None = None  # by default on for images, off for ready features
    calibration: Literal["auto", "cross-fit", "held-out"] = "auto"


@dataclass(frozen=True, kw_only=True)
class Recipe:
    method: str = "auto"
    scorer: str | None = None
    backbone: str | None = None
    size: int | None = None
    clusters: int | str | None = None
    false_alarm: float = 0.05
    seed: int = 0
    settings: Mapping[str, object] = field(default_factory=dict)
    thumbnails: bool = True

    def __post_init__(self) -> None:
        checked_rate(self.false_alarm)
        if not _whole(self.seed, 0, 2**32 - 1):
            raise OpensetError(f"the seed is {self.seed!r}; give a whole number under 2**32")
        if self.size is not None and not _whole(self.size, 1, MAX_SIZE):
            raise OpensetError(f"the size is {self.size!r}; give 1 to {MAX_SIZE} pixels")
        if self.clusters not in (None, "auto") and not _whole(self.clusters, 1, 2**32):
            raise OpensetError(f"clusters is {self.clusters!r}; give a count from 1 up, or 'auto'")

    def split_settings(self, method: type[S], scorer: type[Settings]) -> tuple[S, Settings]:
        """Each setting goes to the method or to the scorer, whichever has it."""
        names = sorted([*method.model_fields, *scorer.model_fields])
        if stray := sorted(self.settings.keys() - set(names)):
            raise OpensetError(
                f"this method and scorer have no setting {stray[0]!r}; they have {', '.join(names)}"
            )
        return self._settings_of(method), self._settings_of(scorer)

    def _settings_of(self, kind: type[S]) -> S:
        try:
            return kind(**{k: v for k, v in self.settings.items() if k in kind.model_fields})
        except ValidationError as error:
            raise OpensetError(f"bad setting {cause_of(error)}") from error


def _whole(value: object, least: int, most: int) -> bool:
    return isinstance(value, Integral) and least <= int(value) <= most
