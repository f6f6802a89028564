"""The first half of a fit: from samples to an encoder and the features of the distinct ones."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from openset.base import progress
from openset.base.arrays import Array, Ints, Mask
from openset.base.errors import OpensetError, counted, listed, warn
from openset.base.rows import Shelf, stacked
from openset.data.images import Source
from openset.data.kinds import kind_of
from openset.encoding.encoder import Encoder, Runtime
from openset.methods.calibrating import hold_out
from openset.methods.copies import distinct_rows
from openset.methods.frozen import frozen_encoder
from openset.methods.graphs import graph_encoder
from openset.methods.lesson import Lesson, Trained
from openset.methods.plan import Plan
from openset.methods.recipe import Recipe
from openset.methods.table import method_named
from openset.model.model import Samples, check_class_names
from openset.model.verdict import Label
from openset.scoring.scorer import Known


@dataclass(frozen=True)
class Prepared:
    """Any scorer can be fitted on this."""

    encoder: Encoder | None
    known: Known
    classes: list[Label]  # none where clusters are to be found
    names: list[str]
    folders: list[str]
    thumbnails: list[bytes]
    copies: int  # samples left out as copies of another in the same class
    unreadable: dict[str, str]  # why, by name
    held_out: Mask | None = None  # the rows that a trained encoder did not see
    trained: Trained | None = None


@dataclass
class _Read:
    """The samples that could be read."""

    features: Array
    rows: list[int] = field(default_factory=list)  # where each lay among all the samples
    twins: list[int] = field(default_factory=list)  # the first of them with the same content
    thumbnails: list[bytes] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)
    patches: Shelf = field(default_factory=Shelf)


def prepare(
    samples: Samples,
    labels: Sequence[Label],
    plan: Plan,
    runtime: Runtime,
    groups: Sequence[Hashable | None] | None = None,
) -> Prepared:
    """With ``clusters`` the labels only say where each sample came from."""
    recipe, clustered = plan.recipe, plan.recipe.clusters is not None
    if not clustered:
        check_class_names(sorted(set(labels)), plan.false_alarm)
    _check_enough(len(samples), recipe)

    names = [str(s) if isinstance(s, str) else f"#{row}" for row, s in enumerate(samples)]
    if not isinstance(samples, np.ndarray):
        inputs = plan.settings.inputs
        if kind_of(samples, None if inputs == "auto" else inputs) == "graphs":
            encoder, thumbnails = graph_encoder(samples, plan), False
        else:
            encoder = plan.method.encoder(samples, recipe, plan.settings)
            thumbnails = recipe.thumbnails
        read = _encode(encoder, samples, runtime, thumbnails=thumbnails)
    elif plan.method.encoder is not frozen_encoder:
        raise OpensetError(
            f"method {recipe.method} needs images or graphs, and a 2-D array counts as ready "
            "features; give those, or use method auto"
        )
    else:
        encoder, read = None, _Read(samples, list(range(len(samples))), list(range(len(samples))))
    unreadable = {names[row]: error for row, error in read.errors.items()}
    _check_enough(len(read.rows), recipe, unreadable)

    classes, numbers = _numbered(labels, read.rows, clustered=clustered)
    members = [None if groups is None else groups[row] for row in read.rows]
    kept, group_numbers = distinct_rows([read.features[i] for i in read.twins], numbers, members)
    _check_enough(len(kept), recipe, unreadable)
    rows = [read.rows[i] for i in kept]
    originals = np.array(read.twins)[kept]
    features = stacked(read.features[row] for row in originals)
    patches = read.patches[originals] if read.patches else None
    prepared = Prepared(
        encoder,
        Known(features, numbers[kept], group_numbers, patches=patches),
        classes,
        [names[row] for row in rows],
        [str(labels[row]) for row in rows],
        [read.thumbnails[i] for i in kept] if read.thumbnails else [],
        len(read.rows) - len(kept),
        unreadable,
    )
    if not plan.method.train:
        return prepared
    return _train(prepared, [samples[row] for row in rows], plan, runtime)


def _train(prepared: Prepared, sources: list[Source], plan: Plan, runtime: Runtime) -> Prepared:
    assert plan.method.train
    assert prepared.encoder
    known, held_out = prepared.known, np.zeros(len(sources), bool)
    if plan.settings.calibration != "uncalibrated":
        held_out = hold_out(known, plan.recipe.seed)
    taught = np.flatnonzero(~held_out)
    if len(taught) < 2:
        raise OpensetError(
            f"method {plan.recipe.method} needs 2 samples to train on beside those held out; "
            "add samples, or use --method auto"
        )
    lesson = Lesson(
        prepared.encoder,
        [sources[row] for row in taught],
        stacked(known.features[row] for row in taught),
        known.labels[taught],
        prepared.classes,
        plan.recipe,
        runtime,
    )
    trained = plan.method.train(lesson, plan.settings)
    finished = trained.encoder.finish(known.features, runtime)
    features = stacked(progress.track(finished, "Encoding", len(sources)))
    return replace(
        prepared,
        encoder=trained.encoder,
        known=replace(known, features=features),
        held_out=held_out,
        trained=trained,
    )


def _encode(
    encoder: Encoder, sources: Sequence[Source], runtime: Runtime, *, thumbnails: bool
) -> _Read:
    read = _Read(np.empty(0))
    firsts: dict[bytes, int] = {}  # a GPU may round copies differently from batch to batch

    def features() -> Iterator[Array]:
        stream = encoder.encode(sources, runtime, digests=True, thumbnails=thumbnails)
        words = "Encoding" if encoder.trunk else "Reading"
        for row, encoded in enumerate(progress.track(stream, words, len(sources))):
            if encoded.features is None:
                read.errors[row] = str(encoded.error)
                continue
            read.twins.append(firsts.setdefault(encoded.digest, len(read.rows)))
            read.rows.append(row)
            if thumbnails:
                read.thumbnails.append(encoded.thumbnail)
            if encoded.patches is not None:
                read.patches.append(encoded.patches)
            yield encoded.features

    read.features = stacked(features())
    return read


def _check_enough(count: int, recipe: Recipe, unreadable: dict[str, str] | None = None) -> None:
    if count < method_named(recipe.method).least:
        lost = "".join(f" ({name}: {why})" for name, why in list((unreadable or {}).items())[:1])
        raise OpensetError(
            f"only {counted(count, 'sample')} to learn from{lost}; give at least 2 different, "
            "readable ones, and 19 for a 5% false-alarm rate"
        )
    if not isinstance(recipe.clusters, str | None) and recipe.clusters > count:
        raise OpensetError(
            f"{recipe.clusters} clusters cannot be found in {count} samples; ask for fewer"
        )


def _numbered(
    labels: Sequence[Label], rows: list[int], *, clustered: bool
) -> tuple[list[Label], Ints]:
    """The classes that have a readable sample, and each of those samples' class number."""
    if clustered:
        return [], np.zeros(len(rows), np.int64)
    classes = sorted({labels[row] for row in rows})
    if lost := sorted(set(labels) - set(classes)):
        warn(f"left out classes with no readable file: {listed(lost)}")
    number = {name: index for index, name in enumerate(classes)}
    return classes, np.array([number[labels[row]] for row in rows])
