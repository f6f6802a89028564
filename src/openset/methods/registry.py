"""The methods by name, and resolving a config against them before any sample is read."""

from dataclasses import replace
from typing import Any

from openset.base.errors import OpensetError, listed
from openset.base.settings import Settings
from openset.methods.doc.method import Binary, Doc
from openset.methods.fd.method import Autoencoder, Fd
from openset.methods.frozen import Auto, Frozen
from openset.methods.guard import GuardSettings
from openset.methods.method import Method, MethodSettings, Preset
from openset.methods.patch import Patch
from openset.methods.tuning.settings import TuneSettings
from openset.modalities.modality import Modality
from openset.modalities.registry import MODALITIES, modality_named, readable
from openset.model.config import FLAGS, Config
from openset.scorers.own import Own
from openset.scorers.registry import scorer_named
from openset.scorers.scorer import Scorer

METHODS: dict[str, Method] = {
    "auto": Auto(),
    "frozen": Frozen(),
    "patch": Patch(),
    "doc": Doc(),
    "binary": Binary(),
    "fd": Fd(),
    "autoencoder": Autoencoder(),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise OpensetError(f"no method named {name!r}; choose among {', '.join(METHODS)}")
    return METHODS[name]


def resolve(config: Config, classes: int) -> Config:
    """Choose the scorer and the rate, and check every setting.

    What the user gave comes first, then what a saved config was resolved to, then the preset.
    """
    if config.tune:
        _check_can_tune(config)
    if config.classifier:
        _check_can_guard(config)
    elif config.preprocess:
        raise OpensetError(
            "--preprocess prepares pictures for a --classifier; give one, or neither"
        )
    if stray := sorted(config.given.keys() - setting_names(config, classes)):
        raise _no_setting(stray[0], config, classes)
    preset = _preset(config)
    values = dict(preset.settings)
    if config.given.get("steps"):  # the user's count is for every stage, whatever the preset's
        values = {name: value for name, value in values.items() if not name.endswith("_steps")}
    values |= {**config.resolved, **config.given}
    resolved: dict[str, Any] = {}
    for kind in _declarations(config, classes):
        resolved |= kind.of(values).model_dump(mode="json", by_alias=True)
    modality_named(resolved["inputs"])
    if config.own_scorer is not None and resolved["calibration"] == "auto":
        # Cross-fitting needs scores that do not grow with the training rows, as some detectors' do.
        resolved["calibration"] = "held-out"
    scorer = _scorer_name(config, classes)
    needs = set(_scorer_kind(config, classes).needs)
    if lacking := needs - set(METHODS[config.method].outputs):
        takers = (name for name, each in METHODS.items() if needs <= set(each.outputs))
        raise OpensetError(
            f"the scorer {scorer} needs {listed(lacking)}; use --method {' or '.join(takers)}"
        )
    trains = METHODS[config.method].trains(replace(config, resolved=resolved))
    if (trains or config.tune) and resolved["calibration"] == "cross-fit":
        trainer = "--tune" if config.tune else f"method {config.method}"
        raise OpensetError(
            f"{trainer} trains the encoder, which cannot be cross-fitted; "
            "use --set calibration=held-out"
        )
    return replace(
        config,
        false_alarm=preset.false_alarm if config.false_alarm is None else float(config.false_alarm),
        chosen_scorer=scorer,
        resolved=resolved,
    )


def setting_names(config: Config, classes: int) -> set[str]:
    return {name for kind in _declarations(config, classes) for name in kind.names()}


def check_suits(modality: type[Modality], config: Config) -> None:
    """Refuse a method, a backbone or a size that is for another kind of input."""
    if not METHODS[config.method].takes(modality):
        needed = (each.name for each in readable() if METHODS[config.method].takes(each))
        takers = (name for name, method in METHODS.items() if method.takes(modality))
        raise OpensetError(
            f"method {config.method} needs {' or '.join(needed)}, and these are {modality.name}; "
            f"choose among {', '.join(takers)}"
        )
    flags = {"backbone": config.backbone, "size": config.size} if not modality.ready else {}
    flags |= {"ignore": config.resolved.get("ignore"), "tune": config.tune}
    for flag, value in flags.items():
        if value and not modality.pixels:
            raise OpensetError(
                f"--{flag} is for images, and these are {modality.name}; leave it out"
            )


def _check_can_tune(config: Config) -> None:
    """Refuse the choices under which tuned features would not be used."""
    conflicts = {
        f"--method {config.method}": not method_named(config.method).summaries,
        "--scorer": config.scorer,
        "--clusters": config.clusters,
        "--set augment": MethodSettings.of(config.given).augment,
        "--set normalize=false": MethodSettings.of(config.given).normalize is False,
    }
    _refuse_conflicts("--tune", conflicts)


def _check_can_guard(config: Config) -> None:
    """Refuse the choices that would put other classes or other pictures in a classifier's way."""
    conflicts = {
        f"--method {config.method}": not isinstance(method_named(config.method), Frozen),
        "--clusters": config.clusters,
        "--tune": config.tune,
        "--set augment": MethodSettings.of(config.given).augment,
    }
    _refuse_conflicts("--classifier", conflicts)


def _refuse_conflicts(flag: str, conflicts: dict[str, Any]) -> None:
    """Refuse ``flag`` if any of the flags that it conflicts with was given."""
    for other, given in conflicts.items():
        if given:
            raise OpensetError(f"{flag} cannot be used with {other}; leave out one of them")


def _preset(config: Config) -> Preset:
    presets = method_named(config.method).presets
    if config.preset not in presets:
        raise OpensetError(
            f"method {config.method} has no preset {config.preset!r}; "
            f"choose among {', '.join(presets)}"
        )
    return presets[config.preset]


def _scorer_name(config: Config, classes: int) -> str:
    preset, one_class = _preset(config), classes == 1 and config.clusters is None
    return config.scorer or (preset.one_class_scorer if one_class else preset.many_class_scorer)


def _scorer_kind(config: Config, classes: int) -> type[Scorer]:
    return scorer_named(_scorer_name(config, classes)) if config.own_scorer is None else Own


def _declarations(config: Config, classes: int) -> list[type[Settings]]:
    scorer = _scorer_kind(config, classes)
    of_modalities = (each.settings for each in MODALITIES.values())
    of_tuning = [TuneSettings] if config.tune else []
    of_guarding = [GuardSettings] if config.classifier else []
    of_method = METHODS[config.method].settings
    return [of_method, *of_modalities, scorer.settings, *of_tuning, *of_guarding]


def _no_setting(name: str, config: Config, classes: int) -> OpensetError:
    if name in FLAGS:
        takers = " or ".join(key for key, each in METHODS.items() if name in each.settings.names())
        or_tune = ", or --tune" * (name in TuneSettings.names())
        return OpensetError(
            f"method {config.method} takes no --{name}; use --method {takers}{or_tune}"
        )
    names = ", ".join(sorted(setting_names(config, classes)))
    return OpensetError(f"this method and scorer have no setting {name!r}; they have {names}")
