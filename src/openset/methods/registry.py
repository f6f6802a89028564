"""The methods by name, and the checking of a config against them before any sample is encoded."""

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
from openset.modalities.registry import MODALITIES, modality_named, readable_modalities
from openset.model.config import FLAGS, Config
from openset.scorers.own import OwnDetector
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
    """Look up a method.

    Parameters
    ----------
    name : str
        The value of ``--method``.

    Returns
    -------
    Method
        The entry of ``METHODS`` with that name.

    Raises
    ------
    OpensetError
        If there is no such method. The message lists those that there are.
    """
    if name not in METHODS:
        raise OpensetError(f"no method named {name!r}; choose among {', '.join(METHODS)}")
    return METHODS[name]


def resolve(config: Config, classes: int) -> Config:
    """Fill in a config's scorer, false-alarm rate and settings, and check them all.

    A value that the user gave comes first. Next comes the value that a saved config was resolved
    to, then the preset's, and last the setting's own default.

    Parameters
    ----------
    config : Config
        What the user asked for, or the config that a model stored.
    classes : int
        The number of known classes, on which the default scorer depends.

    Returns
    -------
    Config
        A copy with ``false_alarm``, ``chosen_scorer`` and ``resolved`` filled in.

    Raises
    ------
    OpensetError
        If a name or a setting is not valid, or two choices conflict.

    Examples
    --------
    >>> config = resolve(Config(method="frozen", settings={"neighbours": "5"}), classes=1)
    >>> config.chosen_scorer, config.false_alarm, config.resolved["neighbours"]
    ('knn', 0.05, 5)
    """
    if config.tune:
        _check_can_tune(config)
    if config.classifier:
        _check_can_guard(config)
    elif config.preprocess:
        raise OpensetError(
            "--preprocess prepares pictures for a --classifier; give one, or neither"
        )
    if unrecognised := sorted(config.given.keys() - setting_names(config, classes)):
        raise _unknown_setting_error(unrecognised[0], config, classes)
    preset = _preset(config)
    resolved = _resolved_settings(config, preset, classes)
    scorer = _scorer_name(config, classes)
    _check_scorer_gets_its_outputs(config, classes)
    _check_calibration(config, resolved)
    return replace(
        config,
        false_alarm=preset.false_alarm if config.false_alarm is None else float(config.false_alarm),
        chosen_scorer=scorer,
        resolved=resolved,
    )


def setting_names(config: Config, classes: int) -> set[str]:
    """List the names that ``--set`` accepts for a fit.

    Parameters
    ----------
    config : Config
        The config, whose method, scorer, tuning and classifier each bring settings.
    classes : int
        The number of known classes, on which the default scorer depends.

    Returns
    -------
    set of str
        The names of those settings, and of every modality's.
    """
    return {name for kind in _settings_classes(config, classes) for name in kind.names()}


def check_suits(modality: type[Modality], config: Config) -> None:
    """Refuse a method or a flag that is meant for another kind of sample.

    Parameters
    ----------
    modality : type of Modality
        The kind of sample that was found.
    config : Config
        The resolved config of the fit.

    Raises
    ------
    OpensetError
        If the method does not take such samples, or a flag that is only for images was given.
    """
    if not METHODS[config.method].takes(modality):
        needed = (kind.name for kind in readable_modalities() if METHODS[config.method].takes(kind))
        suitable = (name for name, method in METHODS.items() if method.takes(modality))
        raise OpensetError(
            f"method {config.method} needs {' or '.join(needed)}, "
            f"and these are {modality.in_words()}; "
            f"choose among {', '.join(suitable)}"
        )
    # With a table, --backbone and --size are ignored and not refused.
    flags = {"backbone": config.backbone, "size": config.size} if not modality.ready else {}
    flags |= {"ignore": config.resolved.get("ignore"), "tune": config.tune}
    for flag, value in flags.items():
        if value and not modality.pixels:
            raise OpensetError(
                f"--{flag} is for images, and these are {modality.in_words()}; leave it out"
            )


def _resolved_settings(config: Config, preset: Preset, classes: int) -> dict[str, Any]:
    """Validate every setting of the fit, and give all their values as JSON would hold them."""
    values = dict(preset.settings)
    if config.given.get("steps"):  # the user's count is for every stage, whatever the preset's
        values = {name: value for name, value in values.items() if not name.endswith("_steps")}
    values |= {**config.resolved, **config.given}
    resolved: dict[str, Any] = {}
    for kind in _settings_classes(config, classes):
        resolved |= kind.of(values).model_dump(mode="json", by_alias=True)
    modality_named(resolved["inputs"])  # refuses a name that is no kind of input
    if config.own_scorer is not None and resolved["calibration"] == "auto":
        # Some detectors' scores grow with the number of training rows. Scores from the smaller
        # fits of cross-fitting would then not compare with those of the final fit.
        resolved["calibration"] = "held-out"
    return resolved


def _check_scorer_gets_its_outputs(config: Config, classes: int) -> None:
    """Refuse a scorer that needs an output, such as patches, which the method's encoder lacks."""
    needs = set(_scorer_kind(config, classes).needs)
    if lacking := needs - set(METHODS[config.method].outputs):
        suitable = (name for name, method in METHODS.items() if needs <= set(method.outputs))
        raise OpensetError(
            f"the scorer {_scorer_name(config, classes)} needs {listed(lacking)}; "
            f"use --method {' or '.join(suitable)}"
        )


def _check_calibration(config: Config, resolved: dict[str, Any]) -> None:
    """Refuse cross-fitting for a network that is trained, since each fold would train it anew."""
    trains = METHODS[config.method].trains(replace(config, resolved=resolved))
    if (trains or config.tune) and resolved["calibration"] == "cross-fit":
        trainer = "--tune" if config.tune else f"method {config.method}"
        raise OpensetError(
            f"{trainer} trains the encoder, which cannot be cross-fitted; "
            "use --set calibration=held-out"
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
    """Refuse the choices that a guarded classifier cannot follow, such as other classes."""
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
    """Name the scorer that the user chose, or else the preset's for this number of classes."""
    preset = _preset(config)
    one_class = classes == 1 and config.clusters is None
    return config.scorer or (preset.one_class_scorer if one_class else preset.many_class_scorer)


def _scorer_kind(config: Config, classes: int) -> type[Scorer]:
    """Give the scorer's class, which is ``OwnDetector`` if the caller passed a detector."""
    return scorer_named(_scorer_name(config, classes)) if config.own_scorer is None else OwnDetector


def _settings_classes(config: Config, classes: int) -> list[type[Settings]]:
    """List the classes that declare this fit's settings."""
    scorer = _scorer_kind(config, classes)
    of_modalities = (modality.settings for modality in MODALITIES.values())
    of_tuning = [TuneSettings] if config.tune else []
    of_guarding = [GuardSettings] if config.classifier else []
    of_method = METHODS[config.method].settings
    return [of_method, *of_modalities, scorer.settings, *of_tuning, *of_guarding]


def _unknown_setting_error(name: str, config: Config, classes: int) -> OpensetError:
    """Make the error for a setting that this fit lacks, and say what to use instead."""
    if name in FLAGS:
        suitable = " or ".join(
            key for key, method in METHODS.items() if name in method.settings.names()
        )
        or_tune = ", or --tune" if name in TuneSettings.names() else ""
        return OpensetError(
            f"method {config.method} takes no --{name}; use --method {suitable}{or_tune}"
        )
    names = ", ".join(sorted(setting_names(config, classes)))
    return OpensetError(
        f"the method {config.method} and its scorer have no setting {name!r}; they have {names}; "
        "for another scorer's setting, also give that --scorer"
    )
