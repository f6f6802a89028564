"""The steps that ``fit`` takes, in the order in which it takes them."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pkgutil import resolve_name

import numpy as np

from openset.base import progress
from openset.base.arrays import Ints
from openset.base.errors import OpensetError, check_full_install, counted, listed, warn
from openset.base.rows import stacked
from openset.base.streams import one_blas_thread
from openset.conformal.calibration import Calibration
from openset.conformal.splits import assign_roles, most_examples
from openset.conformal.strategies import Scored
from openset.encoders.encoder import Encoder
from openset.executors.executor import Executor
from openset.methods.plan import Plan
from openset.methods.registry import check_suits
from openset.modalities.registry import modality_named, modality_of
from openset.modalities.table.modality import Table
from openset.model.config import Config
from openset.model.model import check_class_names
from openset.samples.outputs import EMBEDDING, KEPT_WHOLE, SUMMARIES, VIEWS, Output
from openset.samples.remote import without_secrets
from openset.samples.table import Role, Samples
from openset.scorers.numerics.clusters import unlabelled
from openset.scorers.recipe import Recipe
from openset.scorers.registry import STORED_SCORERS
from openset.scorers.scorer import Scorer
from openset.screening.copies import copies_among, merge_copies
from openset.screening.strays import find_strays

# With no more numbers than this in a table, several BLAS threads would only wait for each other.
_MOST_ON_ONE_THREAD = 2**20
_USUAL_RATE = 0.05


def check_enough(known: Samples, plan: Plan) -> None:
    """Refuse class names that mean unknown, and too few samples for the method or the clusters."""
    clusters = plan.config.clusters
    if not clusters:
        check_class_names(known.classes, plan.false_alarm)
    if len(known) < plan.method.least:
        lost = [f" ({name}: {why})" for name, why in known.left_out.unreadable.items()]
        raise OpensetError(
            f"only {counted(len(known), 'sample')} to learn from{''.join(lost[:1])}; give at "
            "least 2 different, readable ones, and 19 for a 5% false-alarm rate"
        )
    if isinstance(clusters, int) and clusters > len(known):
        raise OpensetError(
            f"{clusters} clusters cannot be found in {len(known)} samples; ask for fewer"
        )


def untrained_encoder(samples: Samples, plan: Plan) -> Encoder:
    """Make the part of the encoder that is not trained, for the kind of input that this is."""
    if plan.method.trainer:
        check_full_install(f"method {plan.config.method}")
    if plan.config.tune:
        check_full_install("--tune")
    wanted = modality_named(plan.settings.inputs)
    modality = Table if samples.outputs else modality_of(samples.sources, wanted)
    check_suits(modality, plan.config)
    encoder = plan.method.make_encoder(samples.parted()[0], modality, plan.config)
    if plan.config.tune and SUMMARIES not in encoder.outputs:
        raise OpensetError(
            "--tune takes one plain vision transformer with a class token, such as the default; "
            "use --backbone dinov2-base for a larger one, or else --method doc or fd"
        )
    return encoder


def without_copies(known: Samples, unknown: Samples, encoder: Encoder, plan: Plan) -> Samples:
    """Keep each distinct known sample once, unless it was also given as unknown."""
    if len(unknown) and (twice := copies_among(known, unknown)).any():
        warn(f"took as unknown what was also given as known: {listed(known[twice].ids, 3)}")
        known = known[~twice].with_classes()
    check_enough(known, plan)
    readable = known.with_classes()
    if lost := sorted(set(known.classes) - set(readable.classes)):
        warn(f"left out classes with no readable file: {listed(lost)}")
    if plan.config.clusters:
        readable = unlabelled(readable)
    distinct = merge_copies(readable, repeats=encoder.modality.repeats)
    check_enough(distinct, plan)
    return distinct


def with_column_scales(encoder: Encoder, known: Samples, plan: Plan) -> Encoder:
    """Let the modality choose any rescaling that the embeddings call for, as a table's may."""
    settings = encoder.modality.settings.of(plan.config.resolved)
    normalized = plan.config.normalizes(encoder.modality)
    return encoder.with_modality(encoder.modality.fitted_to(known, settings, normalized=normalized))


def with_roles(known: Samples, encoder: Encoder, plan: Plan) -> Samples:
    """Choose the rows that are held out to calibrate, if any have to be."""
    asked = plan.settings.calibration
    scorer = STORED_SCORERS[plan.config.chosen_scorer]
    if plan.config.recalibrated or (asked == "auto" and (plan.trains or encoder.is_trained)):
        asked = "held-out"
    elif asked == "auto" and scorer.cross_fits and len(known) <= most_examples(known):
        asked = "cross-fit"
    return assign_roles(known, asked, plan.false_alarm, plan.config.seed)


def trained_encoder(known: Samples, encoder: Encoder, plan: Plan, executor: Executor) -> Encoder:
    """Train the encoder's tail on the rows that do not calibrate."""
    training = known.having(Role.TRAIN, Role.CORRECTION)
    if len(training) < 2:
        raise OpensetError(
            f"method {plan.config.method} needs 2 samples to train on beside those held out; "
            "add samples, or use --method auto"
        )
    training = training.leaving_out(held_out=known.having(Role.CALIBRATION).digests.tolist())
    assert plan.method.trainer
    train = resolve_name(plan.method.trainer)
    trained: Encoder = train(training, encoder, plan.config, executor.for_training())
    return trained


def through_tail(samples: Samples, encoder: Encoder, executor: Executor) -> Samples:
    """Replace the trunk's outputs with the embeddings that the trained tail makes of them."""
    if not len(samples):
        return samples
    embeddings = encoder.run_tail(samples.outputs[EMBEDDING], executor)
    return samples.with_embeddings(stacked(progress.track(embeddings, "Encoding", len(samples))))


def rejoined(known: Samples, unknown: Samples) -> Samples:
    """Put the examples of the unknown back below the known rows."""
    unknown = replace(unknown, origins=[""] * len(unknown))
    return replace(known.joined(unknown), left_out=known.left_out)


def as_scored(samples: Samples, encoder: Encoder, config: Config) -> Samples:
    """Bring the embeddings, and those of any views, to the form that the scorer sees."""
    if not len(samples):
        return samples
    samples = samples.with_embeddings(config.normalized(encoder.modality, samples.embeddings))
    if stored := samples.outputs.get(VIEWS):
        # Fresh calibration samples show the real changes, so only the mirror images are kept.
        views = stored.array[:, :1] if config.recalibrated else stored.array
        by_view = [config.normalized(encoder.modality, view) for view in views.swapaxes(0, 1)]
        outputs = {**samples.outputs, VIEWS: Output.of(np.stack(by_view, axis=1))}
        samples = replace(samples, outputs=outputs)
    if encoder.log and not config.normalizes(encoder.modality):
        return replace(samples, head=encoder.log.head)
    return samples


def with_strays_set_aside(known: Samples, encoder: Encoder, plan: Plan) -> Samples:
    """Give the strays their role, where a low cosine similarity is evidence enough.

    That is so for a pretrained network's embeddings, and for a user's own at unit length.
    """
    own_embeddings = encoder.modality.ready and plan.config.normalizes(encoder.modality)
    if plan.settings.keep_suspects or not (_is_pretrained(encoder) or own_embeddings):
        return known
    strays = find_strays(known, plan.false_alarm, np.random.default_rng(plan.config.seed))
    return replace(known, roles=np.where(strays, Role.SET_ASIDE, known.roles).astype(np.int8))


def threads_for(recipe: Recipe, samples: Samples) -> AbstractContextManager[object]:
    """Keep BLAS to one thread if the scorer has only a few embeddings to work on."""
    light = recipe.kind.needs == (EMBEDDING,) and samples.embeddings.size <= _MOST_ON_ONE_THREAD
    return one_blas_thread() if light else nullcontext()


def capped_at_unrelated(calibration: Calibration, recipe: Recipe, encoder: Encoder) -> Calibration:
    """With under 19 calibration scores, cap the threshold at an unrelated photograph's novelty."""
    unrelated = recipe.kind.unrelated_novelty
    if unrelated and _is_pretrained(encoder) and calibration.missing(_USUAL_RATE):
        return calibration.flagging_from(unrelated)
    return calibration


def _is_pretrained(encoder: Encoder) -> bool:
    """Tell whether pictures are encoded by a pretrained network as it is."""
    return encoder.modality.pixels and not encoder.tail


def clusters_of(known: Samples, scored: Scored) -> Ints:
    """Give each row's cluster. A stray, which was not clustered, joins the closest one."""
    strays = known.roles == Role.SET_ASIDE
    labels = np.empty_like(known.labels)
    labels[~strays] = scored.labels
    if strays.any():
        labels[strays] = scored.scorer.score_outputs(known[strays].outputs).closest
    return labels


def kept(samples: Samples, config: Config, scorer: Scorer) -> Samples:
    """Keep what a model file keeps, in order of label.

    That is nothing of the caller's arrays, and no password or signature in an address.
    """
    samples = samples[np.argsort(samples.labels, kind="stable")]
    column = samples.outputs[EMBEDDING]
    embeddings = np.take(np.asarray(column.store), column.places, axis=0)
    outputs = scorer.outputs_to_keep(samples)
    for name in samples.outputs.keys() & KEPT_WHOLE:
        outputs[name] = Output.of(samples.outputs[name].array)
    thumbnails = samples.thumbnails if config.thumbnails else ()
    ids = [without_secrets(name) for name in samples.ids]
    bare = replace(samples, ids=ids, sources=(), origins=(), outputs=outputs, thumbnails=thumbnails)
    return bare.with_embeddings(embeddings)
