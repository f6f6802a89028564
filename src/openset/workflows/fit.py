"""From a sample table and a config to a model.

samples -encode-> +embeddings -screen-> +groups, roles -train, fit, calibrate-> model
"""

from dataclasses import replace
from pkgutil import resolve_name

import numpy as np

from openset.base import progress
from openset.base.errors import OpensetError, counted, listed, warn
from openset.base.rows import stacked
from openset.calibration.clusters import named_clusters, unlabelled
from openset.calibration.conformal import Calibration, CalibrationKind
from openset.calibration.fitting import NOVELTY, fit_and_score
from openset.calibration.groups import merge_copies
from openset.calibration.roles import assign_roles, bounded
from openset.calibration.suspects import find_suspects
from openset.encoders.encoder import Encoder, encode
from openset.executors.executor import Executor
from openset.methods.registry import METHODS, check_suits, resolve
from openset.modalities.modality import Modality
from openset.modalities.registry import modality_named, modality_of
from openset.modalities.table.modality import Table
from openset.model.config import Config
from openset.model.model import Model, check_class_names
from openset.samples.outputs import EMBEDDING
from openset.samples.table import Role, Samples
from openset.scorers.geometry import unit_length
from openset.scorers.registry import SCORERS


def fit(
    samples: Samples, config: Config, executor: Executor, encoder: Encoder | None = None
) -> Model:
    """Make a model. Given the ``encoder`` that has encoded the samples, only the rest is made."""
    config = resolve(config, len(samples.classes))
    return calibrated_model(*prepare(samples, config, executor, encoder), config)


def prepare(
    samples: Samples, config: Config, executor: Executor, encoder: Encoder | None = None
) -> tuple[Samples, Encoder]:
    """Encode and screen the samples, and train the encoder. Any scorer can be fitted on this."""
    method = METHODS[config.method]
    _check(samples, config)
    encoder = encoder or method.make_encoder(samples, _modality(samples, config), config)
    samples = _screened(encode(samples, encoder, executor, thumbnails=config.thumbnails), config)
    if method.trainer:
        train = resolve_name(method.trainer)
        encoder = train(_training_rows(samples, config), encoder, config, executor)
        embeddings = encoder.run_tail(samples.outputs[EMBEDDING], executor)
        samples = samples.with_embeddings(
            stacked(progress.track(embeddings, "Encoding", len(samples)))
        )
    return bounded(samples, config.seed), encoder


def calibrated_model(samples: Samples, encoder: Encoder, config: Config) -> Model:
    """Fit the scorer, and calibrate it on known samples that it did not see."""
    name = config.scorer or METHODS[config.method].scorer_for(samples, encoder.modality, config)
    scorer, labels, scored = fit_and_score(
        _as_scored(samples, encoder, config),
        lambda rows, rng: SCORERS[name].fit(rows, SCORERS[name].settings.of(config.resolved), rng),
        kind := _calibration_kind(samples, config),
        config.clusters,
        config.seed,
    )
    samples, origins = named_clusters(samples, labels) if config.clusters else (samples, None)
    return Model(
        replace(config, chosen_scorer=name),
        encoder,
        scorer,
        Calibration(scored.outputs[NOVELTY].array, scored.labels, scored.groups, kind),
        _examples(samples),
        origins,
        suspects=find_suspects(samples, replace(scored, classes=samples.classes)),
    )


def _modality(samples: Samples, config: Config) -> type[Modality]:
    wanted = modality_named(config.resolved["inputs"])
    modality = Table if samples.outputs else modality_of(samples.sources, wanted)
    check_suits(modality, config)
    return modality


def _screened(samples: Samples, config: Config) -> Samples:
    """Merge the copies among the readable rows, number their groups, and give each a role."""
    _check(samples, config)
    present = samples.with_classes()
    if lost := sorted(set(samples.classes) - set(present.classes)):
        warn(f"left out classes with no readable file: {listed(lost)}")
    samples = merge_copies(unlabelled(present) if config.clusters else present)
    _check(samples, config)
    asked = config.resolved["calibration"]
    asked = "held-out" if asked == "auto" and METHODS[config.method].trainer else asked
    return assign_roles(samples, asked, config.false_alarm or 0, config.seed)


def _training_rows(samples: Samples, config: Config) -> Samples:
    if len(rows := samples[samples.roles == Role.TRAIN]) < 2:
        raise OpensetError(
            f"method {config.method} needs 2 samples to train on beside those held out; "
            "add samples, or use --method auto"
        )
    return rows


def _as_scored(samples: Samples, encoder: Encoder, config: Config) -> Samples:
    if config.normalizes(encoder.modality):
        return samples.with_embeddings(unit_length(samples.embeddings))
    return replace(samples, head=encoder.log.head if encoder.log else None)


def _calibration_kind(samples: Samples, config: Config) -> CalibrationKind:
    if (samples.roles == Role.CALIBRATION).any():
        return "held-out"
    uncalibrated = len(samples) == 1 or config.resolved["calibration"] == "uncalibrated"
    return "uncalibrated" if uncalibrated else "cross-fit"


def _examples(samples: Samples) -> Samples:
    """Keep what a model file keeps, in order of label, and nothing of the caller's arrays."""
    samples = samples[np.argsort(samples.labels, kind="stable")]
    column = samples.outputs[EMBEDDING]
    embeddings = np.take(np.asarray(column.store), column.places, axis=0)
    return replace(samples, sources=(), origins=(), outputs={}).with_embeddings(embeddings)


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
