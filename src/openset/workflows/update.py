"""Correcting a model: its rows are changed, and then go through ``fit`` again."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from openset.base.arrays import Mask
from openset.base.atomic import check_outputs
from openset.base.errors import OpensetError, UnreadableError, listed, warn
from openset.base.file_kinds import Kind
from openset.base.turns import corrected, sole_writer, version_of
from openset.encoders.encoder import encode
from openset.executors.executor import Executor, LocalExecutor
from openset.model.file import check_model_path, load_model, save_model
from openset.model.model import Model, check_class_names
from openset.model.notes import FEW_ADDED, threshold_move
from openset.samples.names import warn_of_near_misses
from openset.samples.outputs import CHANGED
from openset.samples.remote import without_secrets
from openset.samples.table import (
    Label,
    LeftOut,
    Role,
    Samples,
    name_key,
    rows_by_class,
    short_digest,
)
from openset.screening.copies import copies_among, merge_copies
from openset.workflows.augmenting import with_views
from openset.workflows.changed_copies import with_changed_copies
from openset.workflows.fit import fit

# Users pick their corrections from what is flagged at up to this rate, whatever the model's own.
_REVIEWED_RATE = 0.1


def add(model: Model, samples: Samples, executor: Executor) -> Model:
    """Teach the model these samples: of new classes, of known ones, or of the unknown."""
    check_editable(model)
    if samples.classes:
        warn_of_near_misses(samples.classes, model.classes)
        names = [_class_named(model, name, new=True) for name in samples.classes]
        check_class_names(names, model.false_alarm())
        samples = replace(samples, classes=names)
    new = encoded_for(model, samples, executor, thumbnails=bool(model.examples.thumbnails))
    # The latest word counts: a sample moves between the known and the unknown.
    moved = copies_among(model.samples, new)
    if new.classes:
        new = _with_corrections_marked(model, new)
        moved &= model.samples.roles == Role.UNKNOWN
    else:
        new = merge_copies(replace(new, labels=0 * new.labels)).as_unknown()
    return _refitted(model, model.samples[~moved].joined(new).with_classes(), executor)


def _with_corrections_marked(model: Model, new: Samples) -> Samples:
    """Tell the samples that a user picked out from those that are a fair draw of their class.

    A user corrects the strangest samples, and as calibration samples they would lift the threshold
    above the unknowns. So a class's new samples only train if they are few beside a usual class,
    or if the model flagged most of them and the class has more samples already.
    """
    sizes = [len({*model.examples.groups[rows]}) for rows in rows_by_class(model.examples.labels)]
    size_of = dict(zip(model.classes, sizes, strict=True))
    flagged = model.flagged(model.scores_of(new), max(model.false_alarm(), _REVIEWED_RATE))
    roles = new.roles.copy()
    vouched = new.vouched.copy()
    for name, rows in zip(new.classes, rows_by_class(new.labels), strict=False):
        count = len(np.unique(new.groups[rows]))
        few = count < min(FEW_ADDED, np.median(sizes) / 2)
        mostly_flagged = 2 * flagged[rows].sum() > len(rows) and count < size_of.get(name, 0)
        if few or mostly_flagged:
            roles[rows] = Role.CORRECTION
        vouched[rows] = len(rows) < FEW_ADDED or mostly_flagged
    return replace(new, roles=roles, vouched=vouched)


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


def remove_suspects(model: Model) -> Model:
    """Have the model forget every sample that it lists as doubtful, as the user confirms."""
    check_editable(model)
    if not model.suspects:
        raise OpensetError("the model doubts none of its samples, so there are none to forget")
    doubted = {(each.path, each.label) for each in model.suspects}
    rows = zip(model.known.ids, map(str, model.known.label_names), strict=True)
    gone = np.zeros(len(model.samples), bool)
    gone[model.samples.roles != Role.UNKNOWN] = [row in doubted for row in rows]
    return _without(model, gone)


def rename(model: Model, old: Label, new: Label) -> Model:
    """Give a class another name. With the name of another class, the two become one."""
    if not str(new).strip():
        raise OpensetError("the new name is empty; give the class a name")
    if model.config.classifier:
        raise OpensetError("this model has its classifier's classes; to rename one, fit it again")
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


def with_samples(model: Model, samples: Samples, executor: Executor) -> Model:
    """Fit a model again on a table that the caller has made of its rows and of encoded new ones."""
    check_editable(model)
    return _refitted(model, samples, executor)


def encoded_for(model: Model, samples: Samples, executor: Executor, *, thumbnails: bool) -> Samples:
    model.check_takes(samples.inputs)
    executor = executor.caching(pictures=model.config.thumbnails)
    new = encode(samples, model.encoder, executor, thumbnails=thumbnails)
    if not len(new):
        path, why = next(iter(new.left_out.unreadable.items()))
        raise OpensetError(f"none of the new {model.modality.noun}s can be read; {path}: {why}")
    return with_same_outputs(new, model, executor)


def with_same_outputs(new: Samples, model: Model, executor: Executor) -> Samples:
    """Give newly encoded rows the views or the changed copies that the model's own rows have."""
    if CHANGED in model.samples.outputs:
        return with_changed_copies(new, model.encoder, model.config, executor)
    return with_views(new, model.encoder, executor) if model.is_augmented else new


def updated_file(path: Path, change: Callable[[Model], Model], output: Path | None = None) -> Model:
    """Change a saved model, and save it as ``output`` or else in place.

    If another command saves it while it is changed in place, the change is made to that version.
    """
    check_model_path(path)
    if output is None or output.resolve() == path.resolve():
        return corrected(path, load_model, change, save_model)
    seen = version_of(output)
    check_outputs({Kind.MODEL: output}, [path])
    with sole_writer(output, seen):
        model = change(load_model(path))
        save_model(model, output)
    return model


def is_editable(model: Model) -> bool:
    """Tell whether the model keeps all that it takes to be fitted again."""
    return set(model.encoder.outputs) <= model.examples.outputs.keys()


def check_editable(model: Model) -> None:
    if not is_editable(model):
        raise OpensetError(
            f"this model's scorer, {model.config.chosen_scorer}, keeps too little of its pictures "
            "to be corrected; fit again without --scorer, and the new model can be"
        )


def _place(path: str) -> Path:
    return Path(name_key(os.path.normpath(Path(without_secrets(path)).absolute())))


def _without(model: Model, gone: Mask) -> Model:
    rows = replace(model.samples[~gone], left_out=LeftOut())
    if not (rows.labels >= 0).any():
        raise OpensetError("that is all that the model knows; add others first, or delete it")
    return _refitted(model, rows.with_classes(), LocalExecutor())


def _refitted(model: Model, samples: Samples, executor: Executor) -> Model:
    # The old calibration rows must stay if the training rows are a subsample, have trained the
    # encoder, or date from before ``calibrate``. Only they still resemble new samples.
    trained = model.encoder.is_trained
    must_keep_split = (samples.counts > 1).any() or trained or model.config.recalibrated
    if not (must_keep_split and (samples.roles == Role.CALIBRATION).any()):
        if trained and model.calibration.kind == "held-out":
            raise OpensetError("no sample would be left to set the threshold; fit again")
        lasting = np.isin(samples.roles, (Role.UNKNOWN, Role.CORRECTION))
        roles = np.where(lasting, samples.roles, Role.NEW)
        samples = replace(samples, roles=roles.astype(np.int8))
    new = fit(samples, replace(model.config, clusters=None), executor, model.encoder)
    if message := threshold_move(model, new):
        warn(message)
    origins = None
    if model.origins:  # clusters are now classes like any other, but keep their folders of origin
        old = dict(zip(model.classes, model.origins, strict=True))
        counts = Counter(new.known.label_names)
        origins = [old.get(name, {str(name): counts[name]}) for name in new.classes]
    return replace(new, origins=origins, estimator=model.estimator)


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
