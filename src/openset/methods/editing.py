"""Teaching a model more, or having it forget a class, from the features that it keeps."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import replace

import numpy as np

from openset.base.errors import OpensetError, listed
from openset.data.found import Found, name_key
from openset.encoding.encoder import Runtime
from openset.methods.fitting import Fitted, finish_fit
from openset.methods.plan import Plan, plan_of
from openset.methods.preparing import prepared_from
from openset.methods.reading import Read, read_samples
from openset.methods.recipe import Recipe
from openset.model.model import Model, check_class_names
from openset.model.verdict import Label


def why_not_editable(model: Model) -> str | None:
    if model.encoder and model.encoder.tail:
        return "trained its encoder on these very classes"
    if model.encoder and model.encoder.gives_patches:
        return "keeps too few of its patches to be calibrated anew"
    return None


def check_editable(model: Model) -> None:
    if cause := why_not_editable(model):
        method = model.description.method
        raise OpensetError(f"method {method} {cause}; change the folders, and fit again")


def with_samples(model: Model, found: Found, runtime: Runtime) -> Fitted:
    check_editable(model)
    encoder = model.encoder_for(found.paths)
    classes = {name: _class_named(model, name, new=True) for name in dict.fromkeys(found.labels)}
    new_labels = [classes[name] for name in found.labels]
    check_class_names(sorted(set(new_labels)), model.description.false_alarm)
    thumbnails = bool(model.thumbnails)
    new = read_samples(encoder, found.paths, new_labels, found.groups, runtime, thumbnails)
    if not new.names:
        path, why = next(iter(new.unreadable.items()))
        raise OpensetError(f"none of the new {model.noun}s can be read; {path}: {why}")
    return _refitted(model, _stored(model).joined(new))


def without_class(model: Model, name: str) -> Fitted:
    check_editable(model)
    label, stored = _class_named(model, name, new=False), _stored(model)
    if len(model.description.classes) == 1:
        raise OpensetError(f"{name!r} is the only class; add another first, or delete the model")
    return _refitted(model, stored.only(np.flatnonzero([each != label for each in stored.labels])))


def _class_named(model: Model, name: str, *, new: bool) -> Label:
    classes = model.description.classes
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


def _stored(model: Model) -> Read:
    examples = model.examples
    groups: list[Hashable | None] = [("stored", number) for number in examples.groups.tolist()]
    return Read(
        examples.features,
        model.example_names,
        [model.description.classes[number] for number in examples.labels],
        groups,
        examples.digests,
        model.thumbnails,
    )


def _refitted(model: Model, read: Read) -> Fitted:
    plan = _plan_of(model, len(set(read.labels)))
    fitted, old = finish_fit(prepared_from(read, model.encoder, plan), plan), model.description
    kept: dict[str, object] = {"estimator": old.estimator, "feature_names": old.feature_names}
    if old.clusters:  # they are now classes like any other, but keep their folders of origin
        origins = dict(zip(old.classes, old.clusters, strict=True))
        counts = Counter(read.labels)
        classes = fitted.model.description.classes
        kept["clusters"] = [origins.get(name, {str(name): counts[name]}) for name in classes]
    description = fitted.model.description.model_copy(update=kept)
    return replace(fitted, model=replace(fitted.model, description=description))


def _plan_of(model: Model, classes: int) -> Plan:
    old = model.description
    recipe = Recipe(
        method=old.method,
        preset=old.preset,
        scorer=old.scorer if old.scorer_was_named else None,
        false_alarm=old.false_alarm,
        seed=old.seed,
        settings=old.settings,
    )
    return plan_of(recipe, classes)
