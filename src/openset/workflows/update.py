"""Correcting a model: its rows are changed, and then go through ``fit`` again."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from openset.base.arrays import Mask
from openset.base.atomic import locked
from openset.base.errors import OpensetError, UnreadableError, listed
from openset.calibration.counterexamples import Repelling
from openset.encoders.encoder import encode
from openset.executors.executor import Executor, LocalExecutor
from openset.model.file import check_model_path, load_model, save_model
from openset.model.model import Model, check_class_names
from openset.samples.names import warn_of_near_misses
from openset.samples.table import Label, LeftOut, Role, Samples, name_key, short_digest
from openset.screening.copies import copies_among, merge_copies
from openset.workflows.augmenting import with_views
from openset.workflows.fit import fit, kept

_MOST_BY_HAND = 10  # fewer new samples of a class were chosen one by one, and are no strays


def add(model: Model, samples: Samples, executor: Executor) -> Model:
    """Teach the model these samples: of new classes, of known ones, or of the unknown."""
    if samples.classes:
        check_editable(model)
        warn_of_near_misses(samples.classes, model.classes)
        names = [_class_named(model, name, new=True) for name in samples.classes]
        check_class_names(names, model.false_alarm())
        samples = replace(samples, classes=names)
    new = encoded_for(model, samples, executor, thumbnails=bool(model.examples.thumbnails))
    # The latest word counts: a sample moves between the known and the unknown.
    old, are_unknown = model.samples, model.samples.roles == Role.UNKNOWN
    if not new.classes:
        new = merge_copies(replace(new, labels=0 * new.labels)).as_unknown()
    moved = copies_among(old, new) & (are_unknown | (not new.classes))
    if why_not_editable(model) and not (moved & ~are_unknown).any():
        return _repelling(model, new)
    check_editable(model)
    by_hand = np.bincount(new.labels + 1)[new.labels + 1] < _MOST_BY_HAND
    new = replace(new, vouched=by_hand.astype(np.int8))
    return _refitted(model, old[~moved].joined(new).with_classes(), executor)


def remove(model: Model, name: Label) -> Model:
    """Have the model forget a class, or by the name ``unknown`` its examples of the unknown."""
    check_editable(model)
    if name == model.unknown_label and len(model.unknown):
        return _without(model, model.samples.roles == Role.UNKNOWN)
    label = model.classes.index(_class_named(model, name, new=False))
    if len(model.classes) == 1:
        raise OpensetError(f"{name!r} is the only class; add another first, or delete the model")
    return _without(model, model.samples.labels == label)


def remove_files(model: Model, paths: Sequence[str]) -> Model:
    """Have the model forget examples, which are known by their paths or else by their content."""
    check_editable(model)
    samples, rows = model.samples, defaultdict(list)
    for row, each in enumerate(map(_place, samples.ids)):
        for place in (each, *each.parents):
            rows[place].append(row)
    gone = np.zeros(len(samples), bool)
    for path in paths:
        if not (found := rows.get(_place(path), [])) and Path(path).is_file():
            with suppress(UnreadableError):
                digest = short_digest(model.modality.digest(path))
                found = np.flatnonzero((samples.digests == digest) & (digest != 0)).tolist()
        if not found:
            raise OpensetError(
                f"the model has no example {path}; give a file as it was given to fit, such as "
                f"{samples.ids[-1]}, or a copy of it"
            )
        gone[found] = True
    return _without(model, gone)


def rename(model: Model, old: Label, new: Label) -> Model:
    """Give a class another name. With the name of another class, the two become one."""
    if not str(new).strip():
        raise OpensetError("the new name is empty; give the class a name")
    label = model.classes.index(_class_named(model, old, new=False))
    names = [*model.classes]
    names[label] = _class_named(model, new, new=True)
    check_class_names(names, model.false_alarm())
    samples, origins = replace(model.samples, classes=names), model.origins
    if len(set(names)) < len(names):
        check_editable(model)
        merged = replace(samples.with_classes(sorted(set(names))), left_out=LeftOut())
        return _refitted(model, merged, LocalExecutor())
    if origins:  # a cluster that the user has named answers for the folder of that name
        origins = [*origins]
        origins[label] = {str(names[label]): sum(origins[label].values())}
    return replace(model, samples=samples, origins=origins)


def encoded_for(model: Model, samples: Samples, executor: Executor, *, thumbnails: bool) -> Samples:
    model.check_takes(samples.embeddings if samples.outputs else samples.sources)
    new = encode(samples, model.encoder, executor, thumbnails=thumbnails)
    if not len(new):
        path, why = next(iter(new.left_out.unreadable.items()))
        raise OpensetError(f"none of the new {model.modality.noun}s can be read; {path}: {why}")
    return with_views(new, model.encoder, executor) if model.is_augmented else new


def updated_file(path: Path, change: Callable[[Model], Model]) -> Model:
    """Change a saved model in place. Processes that change one file take turns."""
    check_model_path(path)
    with locked(path):
        save_model(model := change(load_model(path)), path)
    return model


def why_not_editable(model: Model) -> str | None:
    if lost := set(model.encoder.outputs) - model.examples.outputs.keys():
        return f"keeps too few {listed(lost)} to be corrected"
    return None


def check_editable(model: Model) -> None:
    if cause := why_not_editable(model):
        raise OpensetError(
            f"this model's scorer, {model.config.chosen_scorer}, {cause}; fit again without "
            "--scorer, and the new model can be"
        )


def _place(path: str) -> Path:
    return Path(name_key(os.path.normpath(Path(path).absolute())))


def _without(model: Model, gone: Mask) -> Model:
    rows = replace(model.samples[~gone], left_out=LeftOut())
    if not (rows.labels >= 0).any():
        raise OpensetError("that is all that the model knows; add others first, or delete it")
    return _refitted(model, rows.with_classes(), LocalExecutor())


def _refitted(model: Model, samples: Samples, executor: Executor) -> Model:
    # Only the rows held out before resemble new samples: where the others are a subsample, have
    # trained the encoder, or date from before a change.
    settled = (samples.counts > 1).any() or model.encoder.tail or model.config.recalibrated
    if not (settled and (samples.roles == Role.CALIBRATION).any()):
        if model.encoder.tail and model.calibration.kind == "held-out":
            raise OpensetError("no sample would be left to set the threshold; fit again")
        roles = np.where(samples.roles == Role.UNKNOWN, Role.UNKNOWN, Role.NEW)
        samples = replace(samples, roles=roles.astype(np.int8))
    new = fit(samples, replace(model.config, clusters=None), executor, model.encoder)
    origins = None
    if model.origins:  # clusters are now classes like any other, but keep their folders of origin
        old = dict(zip(model.classes, model.origins, strict=True))
        counts = Counter(new.known.label_names)
        origins = [old.get(name, {str(name): counts[name]}) for name in new.classes]
    return replace(
        new, origins=origins, estimator=model.estimator, feature_names=model.feature_names
    )


def _repelling(model: Model, unknown: Samples) -> Model:
    """Add examples of the unknown on top of a scorer that cannot be fitted again."""
    training, calibration = model.some_examples(len(model.examples)), model.calibration
    repelling = Repelling(
        model.scorer, training.having(Role.TRAIN), model.calibrating(), calibration.scores
    ).examples(
        unknown.with_embeddings(model.normalized(unknown.embeddings)),
        np.random.default_rng(model.config.seed),
    )
    return replace(
        model,
        scorer=repelling.scorer,
        calibration=replace(calibration, scores=repelling.novelty),
        samples=kept(model.samples.joined(unknown), model.config, model.scorer),
    )


def _class_named(model: Model, name: Label, *, new: bool) -> Label:
    classes = model.classes
    for label in classes:
        if name_key(label) == name_key(name):
            return label
    if not new:
        raise OpensetError(f"the model has no class {name!r}; choose among {listed(classes, 20)}")
    if isinstance(classes[0], str):
        return str(name)
    if type(name) is type(classes[0]):
        return name
    if type(classes[0]) is int and str(name).isdecimal():
        return int(name)
    raise OpensetError(f"this model's classes are numbers, and {name!r} is not one like them")
