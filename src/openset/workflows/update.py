"""Correcting a model: its rows are changed, and then go through ``fit`` again."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from openset.base.atomic import locked
from openset.base.errors import OpensetError, listed
from openset.encoders.encoder import encode
from openset.executors.executor import Executor, LocalExecutor
from openset.model.file import check_model_path, load_model, save_model
from openset.model.model import Model, check_class_names
from openset.samples.names import warn_of_near_misses
from openset.samples.table import Label, LeftOut, Role, Samples, name_key
from openset.workflows.fit import fit

_MOST_BY_HAND = 10  # fewer new samples of a class were chosen one by one, and are no strays


def add(model: Model, samples: Samples, executor: Executor) -> Model:
    """Teach the model these labelled samples, of new classes or known ones."""
    check_editable(model)
    model.check_takes(samples.sources)
    warn_of_near_misses(samples.classes, model.classes)
    names = [_class_named(model, str(name), new=True) for name in samples.classes]
    check_class_names(names, model.false_alarm())
    thumbnails = bool(model.examples.thumbnails)
    new = encode(replace(samples, classes=names), model.encoder, executor, thumbnails=thumbnails)
    if not len(new):
        path, why = next(iter(new.left_out.unreadable.items()))
        raise OpensetError(f"none of the new {model.modality.noun}s can be read; {path}: {why}")
    by_hand = np.bincount(new.labels)[new.labels] < _MOST_BY_HAND
    new = replace(new, vouched=by_hand.astype(np.int8))
    return _refitted(model, model.samples.joined(new), executor)


def remove(model: Model, name: str) -> Model:
    """Have the model forget a class."""
    check_editable(model)
    label = model.classes.index(_class_named(model, name, new=False))
    if len(model.classes) == 1:
        raise OpensetError(f"{name!r} is the only class; add another first, or delete the model")
    rows = model.samples[model.samples.labels != label].with_classes()
    return _refitted(model, replace(rows, left_out=LeftOut()), LocalExecutor())


def updated_file(path: Path, change: Callable[[Model], Model]) -> Model:
    """Change a saved model in place. Processes that change one file take turns."""
    check_model_path(path)
    with locked(path):
        check_editable(model := load_model(path))
        save_model(model := change(model), path)
    return model


def why_not_editable(model: Model) -> str | None:
    if model.encoder.tail:
        return "trained its encoder on these very classes"
    if lost := set(model.encoder.outputs) - model.examples.outputs.keys():
        return f"keeps too few of its {listed(lost)} to be calibrated anew"
    return None


def check_editable(model: Model) -> None:
    if cause := why_not_editable(model):
        method = model.config.method
        raise OpensetError(f"method {method} {cause}; change the folders, and fit again")


def _refitted(model: Model, samples: Samples, executor: Executor) -> Model:
    # Once the training rows are a subsample, only the rows held out before resemble new samples.
    if not ((samples.counts > 1).any() and (samples.roles == Role.CALIBRATION).any()):
        samples = replace(samples, roles=np.full_like(samples.roles, Role.NEW))
    new = fit(samples, replace(model.config, clusters=None), executor, model.encoder)
    origins = None
    if model.origins:  # clusters are now classes like any other, but keep their folders of origin
        old, counts = (
            dict(zip(model.classes, model.origins, strict=True)),
            Counter(samples.label_names),
        )
        origins = [old.get(name, {str(name): counts[name]}) for name in new.classes]
    return replace(
        new, origins=origins, estimator=model.estimator, feature_names=model.feature_names
    )


def _class_named(model: Model, name: str, *, new: bool) -> Label:
    classes = model.classes
    for label in classes:
        if name_key(label) == name_key(name):
            return label
    if not new:
        raise OpensetError(f"the model has no class {name!r}; choose among {listed(classes, 20)}")
    if isinstance(classes[0], str):
        return name
    if type(classes[0]) is int and name.isdecimal():
        return int(name)
    raise OpensetError(f"this model's classes are numbers, and {name!r} is not one like them")
