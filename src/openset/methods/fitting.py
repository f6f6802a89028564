"""From samples and a recipe to a model."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from openset.base.arrays import Ints
from openset.encoding.encoder import Runtime
from openset.methods.calibrating import fit_calibrated
from openset.methods.plan import Plan, plan_of
from openset.methods.preparing import Prepared, prepare
from openset.methods.recipe import Recipe
from openset.methods.suspects import Suspect, conflicting_copies, misfits
from openset.model.description import Description
from openset.model.model import Examples, Model, Samples
from openset.model.verdict import Label
from openset.scoring.geometry import unit_length


@dataclass(frozen=True)
class Fitted:
    model: Model
    prepared: Prepared
    suspects: list[Suspect]


def fit_model(
    samples: Samples,
    labels: Sequence[Label],
    recipe: Recipe,
    runtime: Runtime,
    groups: Sequence[Hashable | None] | None = None,
) -> Fitted:
    plan = plan_of(recipe, len(set(labels)))
    return finish_fit(prepare(samples, labels, plan, runtime, groups), plan)


def finish_fit(prepared: Prepared, plan: Plan) -> Fitted:
    """The second half of a fit: the scorer and its calibration."""
    known, settings, recipe = prepared.known, plan.settings, plan.recipe
    read = prepared.read
    normalize = prepared.encoder is not None if settings.normalize is None else settings.normalize
    graphs = prepared.encoder is not None and prepared.encoder.kind == "graphs"
    plan = plan.suited_to(known, embeddings=normalize and not graphs)
    if normalize:
        known = replace(known, features=unit_length(known.features))
    elif prepared.trained:
        known = replace(known, head=prepared.trained.head)
    result = fit_calibrated(known, plan, prepared.held_out)

    classes, origins = prepared.classes, None
    if recipe.clusters is not None:
        origins = _origins(result.labels, [*map(str, read.labels)])
        classes = [f"cluster-{n + 1:0{len(str(len(origins)))}}" for n in range(len(origins))]
    description = Description(
        method=recipe.method,
        preset=recipe.preset,
        scorer=plan.scorer_name,
        scorer_was_named=recipe.scorer is not None,
        settings=settings.model_dump(mode="json", by_alias=True)
        | plan.scorer_settings.model_dump(mode="json"),
        seed=int(recipe.seed),
        false_alarm=plan.false_alarm,
        classes=classes,
        normalize=normalize,
        calibration=result.kind,
        clusters=origins,
    )
    order = np.argsort(result.labels, kind="stable")
    examples = Examples(
        prepared.known.features[order],
        result.labels[order],
        known.groups[order],
        result.held_out[order],
        read.digests[order],
    )
    model = Model(
        description,
        prepared.encoder,
        result.scorer,
        result.calibration,
        examples,
        [read.names[row] for row in order],
        [read.thumbnails[row] for row in order] if read.thumbnails else [],
    )
    words = read.names, [*map(str, classes)]
    suspects = conflicting_copies(prepared.known, *words)
    paths = {suspect.path for suspect in suspects}
    others = misfits(result.unseen, result.labels, result.scored, *words)
    return Fitted(model, prepared, suspects + [each for each in others if each.path not in paths])


def _origins(clusters: Ints, folders: list[str]) -> list[dict[str, int]]:
    counts: list[Counter[str]] = [Counter() for _ in range(clusters.max() + 1)]
    for number, folder in zip(clusters, folders, strict=True):
        counts[number][folder] += 1
    return [dict(sorted(count.items())) for count in counts]
