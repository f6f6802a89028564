"""A recipe with every choice made and checked, before any sample is read."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from pydantic import ValidationError

from openset.base.errors import OpensetError, cause_of
from openset.encoding.backbones import DEFAULT_BACKBONE
from openset.methods.recipe import FLAGS, MethodSettings, Recipe
from openset.methods.table import METHODS, Method, method_named
from openset.scoring.scorer import Known, Scorer, Settings
from openset.scoring.table import scorer_named

S = TypeVar("S", bound=Settings)

_HANDFUL = 7


@dataclass(frozen=True)
class Plan:
    recipe: Recipe
    false_alarm: float
    method: Method
    settings: MethodSettings
    scorer_name: str
    scorer: type[Scorer]
    scorer_settings: Settings

    def suited_to(self, known: Known, *, embeddings: bool) -> "Plan":
        """``support`` is for embeddings at unit length, and enough to take a bandwidth from."""
        few = len(np.unique(known.groups)) <= _HANDFUL
        if self.recipe.scorer or self.scorer_name != "support" or (embeddings and not few):
            return self
        name = "blend" if known.classes > 1 or self.recipe.clusters else "mahalanobis"
        return replace(self, scorer_name=name, scorer=scorer_named(name))


def plan_of(recipe: Recipe, classes: int) -> Plan:
    """Each setting goes to the method or to the scorer, whichever has it."""
    if stray := sorted(recipe.settings.keys() - setting_names(recipe, classes)):
        raise _no_setting(stray[0], recipe, classes)
    method = method_named(recipe.method)
    preset, scorer_name = method.preset(recipe), _scorer_name(recipe, classes)
    scorer, values = scorer_named(scorer_name), dict(preset.settings)
    if recipe.settings.get("steps"):  # the user's count is for every stage, whatever the preset's
        values = {name: value for name, value in values.items() if not name.endswith("_steps")}
    values |= recipe.settings
    settings = _settings_of(method.settings, values)
    if method.train and settings.calibration == "cross-fit":
        raise OpensetError(
            f"method {recipe.method} trains its encoder, which cannot be cross-fitted; "
            "use --set calibration=held-out"
        )
    dinov2 = "dinov2" in (recipe.backbone or DEFAULT_BACKBONE)
    return Plan(
        replace(recipe, size=recipe.size or (preset.dinov2_size if dinov2 else preset.size)),
        preset.false_alarm if recipe.false_alarm is None else float(recipe.false_alarm),
        method,
        settings,
        scorer_name,
        scorer,
        _settings_of(scorer.settings, values),
    )


def setting_names(recipe: Recipe, classes: int) -> set[str]:
    scorer = scorer_named(_scorer_name(recipe, classes))
    return _names(method_named(recipe.method).settings) | _names(scorer.settings)


def _scorer_name(recipe: Recipe, classes: int) -> str:
    preset = method_named(recipe.method).preset(recipe)
    one_class = classes == 1 and recipe.clusters is None
    return recipe.scorer or (preset.one_class_scorer if one_class else preset.many_class_scorer)


def _names(kind: type[Settings]) -> set[str]:
    return {field.alias or name for name, field in kind.model_fields.items()}


def _settings_of(kind: type[S], values: Mapping[str, object]) -> S:
    try:
        return kind(**{name: values[name] for name in _names(kind) & values.keys()})
    except ValidationError as error:
        raise OpensetError(f"bad setting {cause_of(error)}") from error


def _no_setting(name: str, recipe: Recipe, classes: int) -> OpensetError:
    if name in FLAGS:
        takers = " or ".join(key for key, each in METHODS.items() if name in _names(each.settings))
        return OpensetError(f"method {recipe.method} takes no --{name}; use --method {takers}")
    names = ", ".join(sorted(setting_names(recipe, classes)))
    return OpensetError(f"this method and scorer have no setting {name!r}; they have {names}")
