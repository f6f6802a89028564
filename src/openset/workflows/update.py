"""Correcting a fitted model: adding samples, removing them, and renaming classes.

A model keeps the embeddings of its samples. A correction changes that table and sends it through
``fit`` again, so the original files are not needed and the encoder is not trained again.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from openset.base.arrays import Mask
from openset.base.errors import OpensetError, UnreadableError, listed, warn
from openset.executors.executor import Executor, LocalExecutor
from openset.model.model import Model
from openset.model.notes import FEW_ADDED, threshold_move
from openset.model.verdict import check_class_names
from openset.samples.names import warn_of_near_misses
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
from openset.workflows.fit import fit
from openset.workflows.new_samples import encode_new_samples

# Users pick their corrections from what is flagged at up to this rate, whatever the model's own.
_REVIEWED_RATE = 0.1


def add(model: Model, samples: Samples, executor: Executor) -> Model:
    """Teach a model more samples: of new classes, of known classes, or of the unknown.

    Samples that seem to have been picked for their verdicts are learned, but do not calibrate.

    Parameters
    ----------
    model : Model
        The model to start from. It is not changed.
    samples : Samples
        The labelled samples to add. A table with no classes holds examples of the unknown.
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.

    Returns
    -------
    Model
        A model that is fitted on the old samples and the new ones.

    Raises
    ------
    OpensetError
        If the model cannot be corrected, a class name cannot be used, or none of the samples can be
        read or is of the model's kind.

    Examples
    --------
    >>> from openset.model.config import Config
    >>> rows = np.random.default_rng(0).normal(size=(40, 2))
    >>> model = fit(Samples.of(rows[:20], ["bolt"] * 20), Config(), LocalExecutor())
    >>> add(model, Samples.of(rows[20:] + 10, ["nut"] * 20), LocalExecutor()).classes
    ['bolt', 'nut']
    """
    _check_editable(model)
    if samples.classes:
        warn_of_near_misses(samples.classes, model.classes)
        names = [_resolve_class(model, name, may_be_new=True) for name in samples.classes]
        check_class_names(names, model.false_alarm())
        samples = replace(samples, classes=names)
    added = encode_new_samples(model, samples, executor, thumbnails=bool(model.examples.thumbnails))
    # The latest label counts, so a sample can move from the known to the unknown, or back.
    superseded = copies_among(model.samples, added)
    if added.classes:
        added = _mark_corrections(model, added)
        superseded &= model.samples.roles == Role.UNKNOWN
    else:
        # Copies are merged within a class, so the examples count as one class for that step.
        in_one_class = replace(added, labels=np.zeros_like(added.labels))
        added = merge_copies(in_one_class).as_unknown()
    return _refit_model(model, model.samples[~superseded].joined(added).with_classes(), executor)


def _mark_corrections(model: Model, added: Samples) -> Samples:
    """Mark the added samples that the user picked out, and that are not a fair draw of their class.

    A user corrects the strangest samples, and as calibration samples they would lift the threshold
    above the unknowns. So a class's added samples only train if they are few beside a usual class,
    or if the model flagged most of them and the class has more samples already. Those that the user
    must have looked at are also marked as vouched for, so that they are never doubted.
    """
    examples = model.examples
    # A class's size is its number of independent groups.
    sizes = [len(set(examples.groups[rows])) for rows in rows_by_class(examples.labels)]
    size_by_class = dict(zip(model.classes, sizes, strict=True))
    flagged = model.flagged(model.scores_of(added), max(model.false_alarm(), _REVIEWED_RATE))
    roles = added.roles.copy()
    vouched = added.vouched.copy()
    for name, rows in zip(added.classes, rows_by_class(added.labels), strict=False):
        group_count = len(np.unique(added.groups[rows]))
        few = group_count < min(FEW_ADDED, np.median(sizes) / 2)
        mostly_flagged = 2 * flagged[rows].sum() > len(rows) and group_count < size_by_class.get(
            name, 0
        )
        if few or mostly_flagged:
            roles[rows] = Role.CORRECTION
        vouched[rows] = len(rows) < FEW_ADDED or mostly_flagged
    return replace(added, roles=roles, vouched=vouched)


def remove(model: Model, name: Label) -> Model:
    """Make a model forget a class, or all its examples of the unknown.

    Parameters
    ----------
    model : Model
        The model to start from. It is not changed.
    name : str or number
        The class to forget. The model's label for unknown samples stands for its examples of the
        unknown.

    Returns
    -------
    Model
        A model that is fitted on the remaining samples.

    Raises
    ------
    OpensetError
        If the model cannot be corrected, has no such class, or has no other class.
    """
    _check_editable(model)
    if name == model.unknown_label and len(model.unknown):
        return _refit_without(model, model.samples.roles == Role.UNKNOWN)
    label = model.classes.index(_resolve_class(model, name, may_be_new=False))
    if len(model.classes) == 1:
        raise OpensetError(f"{name!r} is the only class; add another first, or delete the model")
    return _refit_without(model, model.samples.labels == label)


def remove_files(model: Model, paths: Sequence[str]) -> Model:
    """Make a model forget single samples.

    Parameters
    ----------
    model : Model
        The model to start from. It is not changed.
    paths : sequence of str
        The files to forget, or folders that stand for all the samples below them. A local file
        whose path the model does not know is looked up by its content.

    Returns
    -------
    Model
        A model that is fitted on the remaining samples.

    Raises
    ------
    OpensetError
        If the model cannot be corrected, a path matches no sample, or no sample would be left.
    """
    _check_editable(model)
    samples = model.samples
    rows_by_path = defaultdict(list)  # under each file, and under each folder above it
    for row, file in enumerate(map(_comparable_path, samples.ids)):
        for place in (file, *file.parents):
            rows_by_path[place].append(row)
    to_remove = np.zeros(len(samples), bool)
    for path in paths:
        if not path:  # it would stand for the working folder, and so for every sample below it
            raise OpensetError("a path is empty; name the file or folder to forget")
        rows = rows_by_path.get(_comparable_path(path), [])
        if not rows and Path(path).is_file():
            with suppress(UnreadableError):
                digest = short_digest(model.modality.digest(path))
                # A digest of 0 means that the content is not known.
                rows = np.flatnonzero((samples.digests == digest) & (digest != 0)).tolist()
        if not rows:
            raise OpensetError(
                f"the model has no example {path}; give a file as it was given to fit, such as "
                f"{samples.ids[-1]}, or a copy of it"
            )
        to_remove[rows] = True
    return _refit_without(model, to_remove)


def remove_suspects(model: Model) -> Model:
    """Make a model forget every sample that it lists as doubtful, once the user has confirmed them.

    Parameters
    ----------
    model : Model
        The model to start from, whose ``suspects`` are removed. It is not changed.

    Returns
    -------
    Model
        A model that is fitted on the remaining samples.

    Raises
    ------
    OpensetError
        If the model cannot be corrected, or doubts no sample.
    """
    _check_editable(model)
    if not model.suspects:
        raise OpensetError("the model doubts none of its samples, so there are none to forget")
    doubted = {(suspect.path, suspect.label) for suspect in model.suspects}
    paths_and_labels = zip(model.known.ids, map(str, model.known.label_names), strict=True)
    to_remove = np.zeros(len(model.samples), bool)
    to_remove[model.samples.roles != Role.UNKNOWN] = [
        path_and_label in doubted for path_and_label in paths_and_labels
    ]
    return _refit_without(model, to_remove)


def rename(model: Model, old: Label, new: Label) -> Model:
    """Give a class another name, or merge it into another class.

    Parameters
    ----------
    model : Model
        The model to start from. It is not changed.
    old : str or number
        The class's present name.
    new : str or number
        Its new name. If another class has that name, the two become one, and the model is fitted
        again.

    Returns
    -------
    Model
        The model with the new name.

    Raises
    ------
    OpensetError
        If there is no class ``old``, the new name cannot be used, the model guards a classifier, or
        a merge is asked of a model that cannot be corrected.
    """
    if not str(new).strip():
        raise OpensetError("the new name is empty; give the class a name")
    if model.config.classifier:
        raise OpensetError("this model has its classifier's classes; to rename one, fit it again")
    label = model.classes.index(_resolve_class(model, old, may_be_new=False))
    names = [*model.classes]
    names[label] = _resolve_class(model, new, may_be_new=True)
    check_class_names(names, model.false_alarm())
    samples = replace(model.samples, classes=names)
    if len(set(names)) < len(names):
        _check_editable(model)
        merged = replace(samples.with_classes(sorted(set(names))), left_out=LeftOut())
        return _refit_model(model, merged, LocalExecutor())
    origins = model.origins
    if origins:  # a cluster that the user has named now stands for the folder of that name
        origins = [*origins]
        origins[label] = {str(names[label]): sum(origins[label].values())}
    return replace(model, samples=samples, origins=origins)


def refit_on_samples(model: Model, samples: Samples, executor: Executor) -> Model:
    """Fit a model again, on a table that the caller has put together.

    Parameters
    ----------
    model : Model
        The model whose choices and encoder are used.
    samples : Samples
        All the samples of the new model: any of the old model's rows, and new rows that its encoder
        has encoded.
    executor : Executor
        Says where the encoding runs: on which device, and with which feature cache.

    Returns
    -------
    Model
        A model that is fitted on that table.

    Raises
    ------
    OpensetError
        If the model cannot be corrected, or the table has too few samples.
    """
    _check_editable(model)
    return _refit_model(model, samples, executor)


def is_editable(model: Model) -> bool:
    """Tell whether a model keeps all that it takes to be fitted again.

    Parameters
    ----------
    model : Model
        Any fitted model.

    Returns
    -------
    bool
        True if its samples still have every output that its encoder makes.
    """
    return set(model.encoder.outputs) <= model.examples.outputs.keys()


def _check_editable(model: Model) -> None:
    if not is_editable(model):
        raise OpensetError(
            f"this model's scorer, {model.config.chosen_scorer}, keeps too little of its pictures "
            "to be corrected; fit again without --scorer, to get a model that can be corrected"
        )


def _comparable_path(path: str) -> Path:
    """Spell a path in one way, so that two spellings of the same path compare equal."""
    return Path(name_key(os.path.normpath(Path(without_secrets(path)).absolute())))


def _refit_without(model: Model, to_remove: Mask) -> Model:
    remaining = replace(model.samples[~to_remove], left_out=LeftOut())
    if not (remaining.labels >= 0).any():
        raise OpensetError(
            "that would remove every sample that the model knows; add others first, or delete the "
            "model"
        )
    return _refit_model(model, remaining.with_classes(), LocalExecutor())


def _refit_model(model: Model, samples: Samples, executor: Executor) -> Model:
    """Fit on a changed table with the model's encoder, and warn if the threshold moves much."""
    # The roles are usually drawn afresh. But the old calibration rows must stay if the training
    # rows are a subsample, have trained the encoder, or date from before ``calibrate``, because
    # then only those calibration rows still resemble new samples.
    trained = model.encoder.is_trained
    must_keep_split = (samples.counts > 1).any() or trained or model.config.recalibrated
    if not (must_keep_split and (samples.roles == Role.CALIBRATION).any()):
        if trained and model.calibration.kind == "held-out":
            raise OpensetError("no sample would be left to set the threshold; fit again")
        keeps_role = np.isin(samples.roles, (Role.UNKNOWN, Role.CORRECTION))
        roles = np.where(keeps_role, samples.roles, Role.NEW)
        samples = replace(samples, roles=roles.astype(np.int8))
    refitted = fit(samples, replace(model.config, clusters=None), executor, model.encoder)
    if message := threshold_move(model, refitted):
        warn(message)
    origins = None
    if model.origins:  # clusters are now classes like any other, but keep their folders of origin
        old_origins = dict(zip(model.classes, model.origins, strict=True))
        counts = Counter(refitted.known.label_names)
        origins = [old_origins.get(name, {str(name): counts[name]}) for name in refitted.classes]
    return replace(refitted, origins=origins, estimator=model.estimator)


def _resolve_class(model: Model, name: Label, *, may_be_new: bool) -> Label:
    """Find the class whose name reads the same as text, so that "3" finds the class 3.

    If there is none, the name is refused unless it may be new. A new name is given the type of the
    model's classes, and is refused if that cannot be done.
    """
    classes = model.classes
    for label in classes:
        if name_key(label) == name_key(name):
            return label
    if not may_be_new:
        raise OpensetError(f"the model has no class {name!r}; choose among {listed(classes, 20)}")
    if isinstance(classes[0], str):
        return str(name)
    if type(name) is type(classes[0]):
        return name
    if type(classes[0]) is int and str(name).removeprefix("-").isdecimal():
        return int(name)
    raise OpensetError(
        f"this model's classes are numbers, and {name!r} is not one like them; give a number of "
        "the same kind"
    )
