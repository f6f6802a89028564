"""The methods by name, and their presets. PyTorch is imported only when one trains."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any

from openset.base.errors import OpensetError
from openset.data.images import Source
from openset.encoding.encoder import Encoder
from openset.methods.doc import DocSettings, TailSettings, doc_trunk
from openset.methods.fd import FdSettings, SmallSettings, small_trunk
from openset.methods.frozen import FrozenSettings, frozen_encoder
from openset.methods.lesson import Lesson, Trained
from openset.methods.patch import PatchSettings, patch_encoder
from openset.methods.recipe import MethodSettings, Recipe

Trainer = Callable[[Lesson, Any], Trained]


@dataclass(frozen=True)
class Preset:
    """What is used wherever the user does not choose."""

    one_class_scorer: str
    many_class_scorer: str
    settings: Mapping[str, object] = field(default_factory=dict)
    size: int | None = None
    dinov2_size: int | None = None
    false_alarm: float = 0.05


@dataclass(frozen=True)
class Method:
    settings: type[MethodSettings]
    encoder: Callable[[Sequence[Source], Recipe, Any], Encoder]  # the part that is not trained
    train: Trainer | None
    presets: Mapping[str, Preset]
    graphs: bool = False  # whether it takes them as well as images
    least: int = 2  # samples

    def preset(self, recipe: Recipe) -> Preset:
        if recipe.preset not in self.presets:
            raise OpensetError(
                f"method {recipe.method} has no preset {recipe.preset!r}; "
                f"choose among {', '.join(self.presets)}"
            )
        return self.presets[recipe.preset]


def _trainer(module: str, name: str) -> Trainer:
    return lambda *given: getattr(import_module(f"openset.methods.{module}"), name)(*given)


def _pretrained(default: Preset, **others: Preset) -> dict[str, Preset]:
    fast = replace(default, size=_FAST_SIZE, dinov2_size=_FAST_DINOV2_SIZE)
    return {"default": default, "fast": fast, **others}


def _small(default: Preset, **others: Preset) -> dict[str, Preset]:
    fast = replace(default, settings={**default.settings, "steps": _FAST_STEPS})
    return {"default": default, "fast": fast, **others}


def _doc_paper(**settings: object) -> Preset:
    return Preset("templates", "templates", {"normalize": False, **settings})


_FAST_SIZE, _FAST_DINOV2_SIZE, _FAST_STEPS = 112, 140, 300
_PAPER_TAIL = {
    "depth": 4,
    "adapter": 0,
    "optimiser": "sgd",
    "rate": 5e-5,
    "weight_decay": 5e-4,
    "steps": 700,
    "exclude": "auto",
    "references": 700 * 32,
}
_PAPER_DOC = {"lambda": 0.1, "compact": "logits", "anchor": 0}
_PAPER_FD = {
    "layer": "content",
    "content": 6,
    "transformation": 3,
    "grey": True,
    "batch": 256,
    "rate": 1e-3,
    "anneal": False,
    "pretraining_steps": 30_000,
    "tuning_steps": 10_000,
    "reconstruction": 1,
    "in_turn": True,
    "normalize": False,
    "calibration": "uncalibrated",
}
_BEST = Preset("support", "support", {"precision": "auto"})
_PATCHES = Preset("memory", "memory", dinov2_size=280)  # 20 x 20 of them
_TRAINED = Preset("mahalanobis", "blend")
_ERROR = Preset("residual", "residual", {"normalize": False})

METHODS = {
    "auto": Method(FrozenSettings, frozen_encoder, None, _pretrained(_BEST), graphs=True),
    "frozen": Method(
        FrozenSettings,
        frozen_encoder,
        None,
        _pretrained(Preset("knn", "knn"), paper=_doc_paper()),
        graphs=True,
    ),
    "patch": Method(PatchSettings, patch_encoder, None, _pretrained(_PATCHES), least=1),
    "doc": Method(
        DocSettings,
        doc_trunk,
        _trainer("doc_training", "train_doc"),
        _pretrained(_TRAINED, paper=_doc_paper(**_PAPER_TAIL, **_PAPER_DOC)),
    ),
    "binary": Method(
        TailSettings,
        doc_trunk,
        _trainer("doc_training", "train_binary"),
        _pretrained(Preset("knn", "knn"), paper=_doc_paper(**_PAPER_TAIL)),
    ),
    "fd": Method(
        FdSettings,
        small_trunk,
        _trainer("fd_training", "train_fd"),
        _small(
            _TRAINED,
            paper=Preset("prototype", "prototype", _PAPER_FD, false_alarm=0.01),
        ),
        graphs=True,
    ),
    "autoencoder": Method(
        SmallSettings,
        small_trunk,
        _trainer("fd_training", "train_autoencoder"),
        _small(_ERROR, paper=_ERROR),
        graphs=True,
    ),
}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise OpensetError(f"no method named {name!r}; choose among {', '.join(METHODS)}")
    return METHODS[name]
