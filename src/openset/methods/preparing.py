"""The first half of a fit: from samples to an encoder and the features of the distinct ones."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from openset.base import progress
from openset.base.arrays import Ints, Mask
from openset.base.errors import OpensetError, counted
from openset.base.rows import stacked
from openset.data.kinds import kind_of
from openset.encoding.encoder import Encoder, Runtime
from openset.methods.calibrating import hold_out
from openset.methods.copies import distinct_rows
from openset.methods.frozen import frozen_encoder
from openset.methods.graphs import graph_encoder
from openset.methods.lesson import Lesson, Trained
from openset.methods.plan import Plan
from openset.methods.reading import Read, read_samples
from openset.methods.recipe import Recipe
from openset.methods.table import method_named
from openset.model.model import Samples, check_class_names
from openset.model.verdict import Label
from openset.scoring.kernel import some_rows
from openset.scoring.scorer import Known

MOST_EXAMPLES = 100_000
_MOST_EXAMPLE_BYTES = 2**28


@dataclass(frozen=True)
class Prepared:
    """Any scorer can be fitted on this."""

    encoder: Encoder | None
    known: Known
    classes: list[Label]  # none where clusters are to be found
    read: Read  # row by row, where ``known`` came from
    copies: int  # samples left out as copies of another in the same class
    surplus: int = 0  # and those left out to bound the examples
    held_out: Mask | None = None  # the rows that a trained encoder did not see
    trained: Trained | None = None


def prepare(
    samples: Samples,
    labels: Sequence[Label],
    plan: Plan,
    runtime: Runtime,
    groups: Sequence[Hashable | None] | None = None,
) -> Prepared:
    """With ``clusters`` the labels only say where each sample came from."""
    recipe, encoder = plan.recipe, None
    if recipe.clusters is None:
        check_class_names(sorted(set(labels)), plan.false_alarm)
    _check_enough(len(samples), recipe)
    if not isinstance(samples, np.ndarray):
        inputs = plan.settings.inputs
        if kind_of(samples, None if inputs == "auto" else inputs) == "graphs":
            encoder = graph_encoder(samples, plan)
        else:
            encoder = plan.method.encoder(samples, recipe, plan.settings)
    elif plan.method.encoder is not frozen_encoder:
        raise OpensetError(
            f"method {recipe.method} needs images or graphs, and a 2-D array counts as ready "
            "features; give those, or use method auto"
        )
    thumbnails = recipe.thumbnails and encoder is not None and encoder.kind == "images"
    read = read_samples(encoder, samples, labels, groups, runtime, thumbnails)
    prepared = prepared_from(read, encoder, plan)
    return _train(prepared, plan, runtime) if plan.method.train else prepared


def prepared_from(read: Read, encoder: Encoder | None, plan: Plan) -> Prepared:
    _check_enough(len(read.names), plan.recipe, read.unreadable)
    classes = sorted(set(read.labels)) if plan.recipe.clusters is None else []
    number = {name: index for index, name in enumerate(classes)}
    numbers = np.array([number.get(label, 0) for label in read.labels])
    kept, groups = distinct_rows([read.features[i] for i in read.twins()], numbers, read.groups)
    _check_enough(len(kept), plan.recipe, read.unreadable)
    some: Ints = np.arange(len(kept))
    if not plan.method.train:  # training can use them all
        some = _examples(numbers[kept], read.features[0].nbytes, plan)
    chosen = read.only(kept[some])
    known = Known(chosen.features, numbers[kept[some]], groups[some], patches=chosen.patches)
    copies, surplus = len(read.names) - len(kept), len(kept) - len(some)
    return Prepared(encoder, known, classes, chosen, copies, surplus)


def _examples(labels: Ints, row_bytes: int, plan: Plan) -> Ints:
    """A bounded draw, so that no later step grows with the samples."""
    most = min(MOST_EXAMPLES, _MOST_EXAMPLE_BYTES // row_bytes)
    return some_rows(labels, np.random.default_rng(plan.recipe.seed), most)


def _train(prepared: Prepared, plan: Plan, runtime: Runtime) -> Prepared:
    assert plan.method.train
    assert prepared.encoder
    known, sources = prepared.known, prepared.read.sources
    held_out = np.zeros(len(sources), bool)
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
        [sources[row] for row in taught.tolist()],
        stacked(known.features[row] for row in taught),
        known.labels[taught],
        prepared.classes,
        plan.recipe,
        runtime,
    )
    trained = plan.method.train(lesson, plan.settings)
    finished = trained.encoder.finish(known.features, runtime)
    features = stacked(progress.track(finished, "Encoding", len(sources)))
    some = np.union1d(
        np.flatnonzero(held_out), taught[_examples(lesson.labels, features[0].nbytes, plan)]
    )
    read = replace(prepared.read, features=features).only(some)
    return replace(
        prepared,
        encoder=trained.encoder,
        known=Known(read.features, known.labels[some], known.groups[some]),
        read=read,
        surplus=len(sources) - len(some),
        held_out=held_out[some],
        trained=trained,
    )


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
