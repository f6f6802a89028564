"""From samples and a recipe to a model."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

import numpy as np

from openset.base import progress
from openset.base.arrays import Floats, Ints
from openset.base.errors import OpensetError, counted, listed, warn
from openset.data.images import Source
from openset.encoding.encoder import Encoder, Runtime
from openset.methods.calibrating import fit_calibrated
from openset.methods.copies import distinct_rows
from openset.methods.recipe import Recipe
from openset.methods.table import method_named
from openset.model.description import Description
from openset.model.model import Examples, Model, Samples, check_class_names
from openset.model.verdict import Label
from openset.scoring.geometry import unit_length
from openset.scoring.scorer import Known
from openset.scoring.table import scorer_named


@dataclass(frozen=True)
class Fitted:
    model: Model
    copies: int  # samples left out as copies of another in the same class
    unreadable: dict[str, str]  # why, by name


@dataclass(frozen=True)
class _Read:
    """The samples that could be read."""

    features: Floats
    rows: Ints  # where each lay among all the samples
    thumbnails: list[bytes] = field(default_factory=list)
    errors: dict[int, str] = field(default_factory=dict)


def fit_model(
    samples: Samples,
    labels: Sequence[Label],
    recipe: Recipe,
    runtime: Runtime,
    groups: Sequence[Hashable | None] | None = None,
) -> Fitted:
    """With ``recipe.clusters`` the labels only say where each sample came from."""
    clustered, method = recipe.clusters is not None, method_named(recipe.method)
    scorer_name = recipe.scorer or method.scorer_for(None if clustered else len(set(labels)))
    scorer = scorer_named(scorer_name)
    settings, scorer_settings = recipe.split_settings(method.settings, scorer.settings)
    if not clustered:
        check_class_names(sorted(set(labels)), recipe.false_alarm)
    _check_enough(len(samples), recipe)

    names = [s if isinstance(s, str) else f"#{row}" for row, s in enumerate(samples)]
    if isinstance(samples, np.ndarray):
        encoder, read = None, _Read(samples, np.arange(len(samples)))
    else:
        encoder = method.encoder(samples, recipe, settings)
        read = _encode(encoder, samples, runtime, thumbnails=recipe.thumbnails)
    unreadable = {names[row]: error for row, error in read.errors.items()}
    _check_enough(len(read.rows), recipe, unreadable)

    classes, numbers = _numbered(labels, read.rows, clustered=clustered)
    kept, group_numbers = distinct_rows(
        read.features, numbers, [None if groups is None else groups[row] for row in read.rows]
    )
    _check_enough(len(kept), recipe, unreadable)
    normalize = encoder is not None if settings.normalize is None else settings.normalize
    features = read.features[kept]
    known = Known(unit_length(features) if normalize else features, numbers[kept], group_numbers)
    result = fit_calibrated(
        known,
        scorer,
        scorer_settings,
        kind=settings.calibration,
        clusters=recipe.clusters,
        seed=recipe.seed,
    )

    origins = None
    if clustered:
        origins = _origins(result.labels, [str(labels[row]) for row in read.rows[kept]])
        classes = [f"cluster-{n + 1:0{len(str(len(origins)))}}" for n in range(len(origins))]
    description = Description(
        method=recipe.method,
        scorer=scorer_name,
        settings=settings.model_dump(mode="json") | scorer_settings.model_dump(mode="json"),
        seed=int(recipe.seed),
        false_alarm=float(recipe.false_alarm),
        classes=classes,
        normalize=normalize,
        calibration=result.kind,
        clusters=origins,
    )
    order = np.argsort(result.labels, kind="stable")
    model = Model(
        description,
        encoder,
        result.scorer,
        result.calibration,
        Examples(
            features[order], result.labels[order], known.groups[order], result.held_out[order]
        ),
        [names[row] for row in read.rows[kept[order]]],
        [read.thumbnails[row] for row in kept[order]] if read.thumbnails else [],
    )
    return Fitted(model, len(read.rows) - len(kept), unreadable)


def _encode(
    encoder: Encoder, sources: Sequence[Source], runtime: Runtime, *, thumbnails: bool
) -> _Read:
    features, rows, pictures, errors = [], [], [], {}
    by_content: dict[bytes, Floats] = {}  # a GPU may round copies differently from batch to batch
    stream = encoder.encode(sources, runtime, digests=True, thumbnails=thumbnails)
    for row, encoded in enumerate(progress.track(stream, "Encoding", len(sources))):
        if encoded.features is None:
            errors[row] = str(encoded.error)
        else:
            features.append(by_content.setdefault(encoded.digest, encoded.features))
            rows.append(row)
            pictures.append(encoded.thumbnail)
    return _Read(np.array(features), np.array(rows), pictures if thumbnails else [], errors)


def _check_enough(count: int, recipe: Recipe, unreadable: dict[str, str] | None = None) -> None:
    if count < 2:
        lost = "".join(f" ({name}: {why})" for name, why in list((unreadable or {}).items())[:1])
        raise OpensetError(
            f"only {counted(count, 'sample')} to learn from{lost}; give at least 2 different, "
            "readable ones, and 19 for a 5% false-alarm rate"
        )
    if not isinstance(recipe.clusters, str | None) and recipe.clusters > count:
        raise OpensetError(
            f"{recipe.clusters} clusters cannot be found in {count} samples; ask for fewer"
        )


def _numbered(labels: Sequence[Label], rows: Ints, *, clustered: bool) -> tuple[list[Label], Ints]:
    """The classes that have a readable sample, and each of those samples' class number."""
    if clustered:
        return [], np.zeros(len(rows), np.int64)
    classes = sorted({labels[row] for row in rows})
    if lost := sorted(set(labels) - set(classes)):
        warn(f"left out classes with no readable image: {listed(lost)}")
    number = {name: index for index, name in enumerate(classes)}
    return classes, np.array([number[labels[row]] for row in rows])


def _origins(clusters: Ints, folders: list[str]) -> list[dict[str, int]]:
    counts: list[Counter[str]] = [Counter() for _ in range(clusters.max() + 1)]
    for number, folder in zip(clusters, folders, strict=True):
        counts[number][folder] += 1
    return [dict(sorted(count.items())) for count in counts]
