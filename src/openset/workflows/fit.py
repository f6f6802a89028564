"""From a sample table and a config to a model.

samples -encode-> +embeddings -screen-> +groups, roles -train, fit, calibrate-> model
"""

from dataclasses import replace
from functools import partial
from pkgutil import resolve_name

import numpy as np

from openset.base import progress
from openset.base.errors import OpensetError, check_full_install, counted, listed, warn
from openset.base.rows import stacked
from openset.calibration.calibrating import Calibrating
from openset.calibration.roles import assign_roles, bounded, most_examples
from openset.calibration.suspects import find_suspects
from openset.encoders.encoder import Encoder, encode
from openset.executors.executor import Executor
from openset.methods.registry import METHODS, check_suits, resolve
from openset.modalities.modality import Modality
from openset.modalities.registry import modality_named, modality_of
from openset.modalities.table.modality import Table
from openset.model.config import Config
from openset.model.model import Model, check_class_names
from openset.samples.outputs import EMBEDDING, VIEWS, Output
from openset.samples.table import Role, Samples
from openset.scorers.clusters import named_clusters, unlabelled
from openset.scorers.registry import SCORERS
from openset.scorers.scorer import Scorer
from openset.screening.copies import copies_among, merge_copies
from openset.screening.near_copies import group_near_copies
from openset.workflows.augmenting import wants_views, with_views


def fit(
    samples: Samples, config: Config, executor: Executor, encoder: Encoder | None = None
) -> Model:
    """Make a model. Given the ``encoder`` that has encoded the samples, only the rest is made."""
    config = resolve(config, len(samples.classes))
    model = calibrated_model(*prepare(samples, config, executor, encoder), config)
    return replace(model, feature_names=samples.feature_names)


def encoder_for(samples: Samples, config: Config) -> tuple[Encoder, Config]:
    """Make the untrained part of the encoder that a fit would, and give the resolved config."""
    config, known = resolve(config, len(samples.classes)), samples.parted()[0]
    if METHODS[config.method].trainer:
        check_full_install(f"method {config.method}")
    return METHODS[config.method].make_encoder(known, _modality(samples, config), config), config


def prepare(
    samples: Samples, config: Config, executor: Executor, encoder: Encoder | None = None
) -> tuple[Samples, Encoder]:
    """Encode and screen the samples, and train the encoder. Any scorer can be fitted on this."""
    method = METHODS[config.method]
    _check(samples.parted()[0], config)
    encoder = encoder or encoder_for(samples, config)[0]
    thumbnails = config.thumbnails or config.resolved["near_copies"]
    samples, unknown = encode(samples, encoder, executor, thumbnails=thumbnails).parted()
    samples = _distinct(samples, unknown, encoder, config)
    settings = encoder.modality.settings.of(config.resolved)
    encoder = encoder.with_modality(encoder.modality.fitted_to(samples, settings))
    samples = _with_roles(samples, encoder, config)
    augment = wants_views(samples, encoder, config)
    if not method.trains(config):
        samples, encoder = method.prepared(samples, encoder, config, executor)
    elif method.trainer and not encoder.tail:
        train = resolve_name(method.trainer)
        encoder = train(_training_rows(samples, config), encoder, config, executor.for_training())
        samples, unknown = (_through_tail(each, encoder, executor) for each in (samples, unknown))
    samples = _rejoined(bounded(samples, config.seed), unknown)
    return with_views(samples, encoder, executor) if augment else samples, encoder


def calibrated_model(samples: Samples, encoder: Encoder, config: Config) -> Model:
    """Set strays aside, fit the scorer, and calibrate it on known samples that it did not see."""
    samples, unknown = samples.parted()
    name = config.scorer or METHODS[config.method].scorer_for(samples, encoder.modality, config)
    calibrating = Calibrating(
        partial(METHODS[config.method].fit_scorer, SCORERS[name], config),
        false_alarm=config.false_alarm or 0,
        clusters=config.clusters,
        seed=config.seed,
        uncalibrated=config.resolved["calibration"] == "uncalibrated",
        per_class=config.resolved["per_class"],
        # An encoder that was trained on strays has drawn them into their class already.
        keep_suspects=config.resolved["keep_suspects"] or bool(encoder.tail),
    )
    scorer, calibration, judged, scored = calibrating.run(
        *(_as_scored(each, encoder, config) for each in (samples, unknown))
    )
    samples, origins = replace(samples, roles=judged.roles), None
    if config.clusters:
        samples, origins = named_clusters(samples, judged.labels)
    judged, scored = (replace(each, classes=samples.classes) for each in (judged, scored))
    suspects = find_suspects(judged, scored, scorer, calibration)
    config = replace(config, chosen_scorer=name)
    samples = kept(_rejoined(samples, unknown), config, scorer)
    return Model(config, encoder, scorer, calibration, samples, origins, suspects=suspects)


def _modality(samples: Samples, config: Config) -> type[Modality]:
    wanted = modality_named(config.resolved["inputs"])
    modality = Table if samples.outputs else modality_of(samples.sources, wanted)
    check_suits(modality, config)
    return modality


def _distinct(samples: Samples, unknown: Samples, encoder: Encoder, config: Config) -> Samples:
    """Merge the copies among the readable rows, and number their groups."""
    if len(unknown) and (twice := copies_among(samples, unknown)).any():
        warn(f"took as unknown what was also given as known: {listed(samples[twice].ids, 3)}")
        samples = samples[~twice].with_classes()
    _check(samples, config)
    present = samples.with_classes()
    if lost := sorted(set(samples.classes) - set(present.classes)):
        warn(f"left out classes with no readable file: {listed(lost)}")
    present = unlabelled(present) if config.clusters else present
    _check(samples := merge_copies(present, repeats=encoder.modality.repeats), config)
    return samples


def _with_roles(samples: Samples, encoder: Encoder, config: Config) -> Samples:
    """Group the near-copies, and then choose the groups that are held out."""
    if config.resolved["near_copies"]:
        samples = group_near_copies(samples, encoder.modality, config.seed)
    asked = config.resolved["calibration"]
    asked = "held-out" if asked == "auto" and METHODS[config.method].trains(config) else asked
    own = asked == "auto" and SCORERS[config.chosen_scorer].cross_fits
    asked = "cross-fit" if own and len(samples) <= most_examples(samples) else asked
    asked = "held-out" if config.recalibrated else asked
    return assign_roles(samples, asked, config.false_alarm or 0, config.seed)


def _training_rows(samples: Samples, config: Config) -> Samples:
    if len(rows := samples.having(Role.TRAIN)) < 2:
        raise OpensetError(
            f"method {config.method} needs 2 samples to train on beside those held out; "
            "add samples, or use --method auto"
        )
    return rows.leaving_out(held_out=samples.having(Role.CALIBRATION).digests.tolist())


def _through_tail(samples: Samples, encoder: Encoder, executor: Executor) -> Samples:
    if not len(samples):
        return samples
    embeddings = encoder.run_tail(samples.outputs[EMBEDDING], executor)
    return samples.with_embeddings(stacked(progress.track(embeddings, "Encoding", len(samples))))


def _rejoined(samples: Samples, unknown: Samples) -> Samples:
    unknown = replace(unknown, origins=[""] * len(unknown))
    return replace(samples.joined(unknown), left_out=samples.left_out)


def _as_scored(samples: Samples, encoder: Encoder, config: Config) -> Samples:
    if not len(samples):
        return samples
    samples = samples.with_embeddings(config.normalized(encoder.modality, samples.embeddings))
    if stored := samples.outputs.get(VIEWS):
        views = stored.array[:, : 1 if config.recalibrated else None]  # fresh rows need no changes
        views = np.stack([config.normalized(encoder.modality, v) for v in views.swapaxes(0, 1)], 1)
        samples = replace(samples, outputs={**samples.outputs, VIEWS: Output.of(views)})
    if encoder.log and not config.normalizes(encoder.modality):
        return replace(samples, head=encoder.log.head)
    return samples


def kept(samples: Samples, config: Config, scorer: Scorer) -> Samples:
    """Keep what a model file keeps, in order of label, and nothing of the caller's arrays."""
    samples = samples[np.argsort(samples.labels, kind="stable")]
    column, thumbnails = samples.outputs[EMBEDDING], samples.thumbnails if config.thumbnails else ()
    embeddings = np.take(np.asarray(column.store), column.places, axis=0)
    outputs = scorer.outputs_to_keep(samples)
    if views := samples.outputs.get(VIEWS):
        outputs[VIEWS] = Output.of(views.array)
    bare = replace(samples, sources=(), origins=(), outputs=outputs, thumbnails=thumbnails)
    return bare.with_embeddings(embeddings)


def _check(samples: Samples, config: Config) -> None:
    if not config.clusters:
        check_class_names(samples.classes, config.false_alarm)
    if len(samples) < METHODS[config.method].least:
        lost = [f" ({name}: {why})" for name, why in samples.left_out.unreadable.items()]
        raise OpensetError(
            f"only {counted(len(samples), 'sample')} to learn from{''.join(lost[:1])}; give at "
            "least 2 different, readable ones, and 19 for a 5% false-alarm rate"
        )
    if isinstance(config.clusters, int) and config.clusters > len(samples):
        raise OpensetError(
            f"{config.clusters} clusters cannot be found in {len(samples)} samples; ask for fewer"
        )
