"""A config, resolved once into the typed choices that a fit follows."""

from dataclasses import dataclass

from openset.methods.method import Method, MethodSettings
from openset.methods.registry import METHODS, resolve
from openset.model.config import Config


@dataclass(frozen=True)
class Plan:
    """What a fit is to do.

    Attributes
    ----------
    config
        What the user asked for, with every default filled in. The model stores it.
    method, settings
        The method, and those of the settings that every method has.
    false_alarm
        The rate that was asked for, or else the preset's.
    trains
        Whether the encoder is trained in steps, so that calibration rows must be kept from it.
    """

    config: Config
    method: Method
    settings: MethodSettings
    false_alarm: float
    trains: bool


def make_plan(config: Config, classes: int) -> Plan:
    """Check a config and fill in its defaults, for samples of so many classes."""
    config = resolve(config, classes)
    method = METHODS[config.method]
    return Plan(
        config=config,
        method=method,
        settings=method.settings.of(config.resolved),
        false_alarm=config.false_alarm or 0.0,
        trains=method.trains(config),
    )
