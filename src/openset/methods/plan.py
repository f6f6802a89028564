"""The plan of a fit: a user's config, resolved once into the typed choices that the fit follows."""

from dataclasses import dataclass

from openset.methods.method import Method, MethodSettings
from openset.methods.registry import METHODS, resolve
from openset.model.config import Config


@dataclass(frozen=True)
class Plan:
    """What a fit is to do.

    Attributes
    ----------
    config : Config
        What the user asked for, with every default filled in. The model stores it.
    method : Method
        The method that the config names.
    settings : MethodSettings
        The method's settings, validated.
    false_alarm : float
        The false-alarm rate that was asked for, or else the preset's.
    trains : bool
        Whether the encoder is trained in steps, so that calibration samples must be held out.
    """

    config: Config
    method: Method
    settings: MethodSettings
    false_alarm: float
    trains: bool


def make_plan(config: Config, classes: int) -> Plan:
    """Check a config, and fill in its defaults.

    Parameters
    ----------
    config : Config
        What the user asked for, or the config that a model stored.
    classes : int
        The number of known classes, on which the default scorer depends.

    Returns
    -------
    Plan
        The choices that the fit is to follow.

    Raises
    ------
    OpensetError
        If a name or a setting is not valid, or two choices conflict.

    Examples
    --------
    >>> plan = make_plan(Config(method="fd", preset="paper"), classes=6)
    >>> plan.false_alarm, plan.config.chosen_scorer, plan.trains
    (0.01, 'prototype', True)
    """
    config = resolve(config, classes)
    method = METHODS[config.method]
    return Plan(
        config=config,
        method=method,
        settings=method.settings.of(config.resolved),
        false_alarm=config.false_alarm or 0.0,
        trains=method.trains(config),
    )
