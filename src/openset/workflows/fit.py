"""From a sample table and a config to a model.

Each step returns the table with a column filled in, or with rows selected. The first half,
``prepare``, ends with a finished encoder. The second, ``calibrated_model``, learns from embeddings.
"""

from dataclasses import replace
from typing import Any

from openset.conformal.splits import bounded
from openset.conformal.strategies import calibration_of, choose_strategy
from openset.encoders.encoder import Encoder, encode
from openset.executors.executor import Executor
from openset.methods.plan import Plan, make_plan
from openset.model.config import Config
from openset.model.model import Model
from openset.samples.table import Role, Samples
from openset.scorers.adjustments.counterexamples import with_peaks
from openset.scorers.numerics.clusters import named_clusters
from openset.screening.near_copies import group_near_copies
from openset.screening.strays import removal_risk
from openset.workflows import fit_steps as steps
from openset.workflows.augmenting import wants_views, with_views
from openset.workflows.changed_copies import with_changed_copies
from openset.workflows.guarding.attaching import guard_encoder, guarded
from openset.workflows.rehearsing import outlook_of
from openset.workflows.tuning import tuned


def fit(
    samples: Samples,
    config: Config,
    executor: Executor,
    encoder: Encoder | None = None,
    classifier: Any = None,
) -> Model:
    """Encode the samples, fit a scorer, and calibrate it on samples that it did not see.

    If the samples have been encoded already, ``encoder`` is the one that did it. A ``classifier``
    is the user's own, which is to name the classes.
    """
    plan = make_plan(config, len(samples.classes))
    executor = executor.caching(pictures=config.thumbnails)
    if classifier is not None:
        inner = encoder or steps.untrained_encoder(samples, plan)
        encoder = guard_encoder(classifier, samples.parted()[0], inner, plan.config)
    prepared, encoder = prepare(samples, plan, executor, encoder)
    return calibrated_model(prepared, encoder, plan)


def prepare(
    samples: Samples, plan: Plan, executor: Executor, encoder: Encoder | None = None
) -> tuple[Samples, Encoder]:
    """Encode the samples, group their copies, choose those that calibrate, and train the encoder.

    Any scorer can be fitted on the table that this returns.
    """
    steps.check_enough(samples.parted()[0], plan)
    encoder = encoder or steps.untrained_encoder(samples, plan)
    thumbnails = plan.config.thumbnails or plan.settings.near_copies
    known, unknown = encode(samples, encoder, executor, thumbnails=thumbnails).parted()

    known = steps.without_copies(known, unknown, encoder, plan)
    encoder = steps.with_column_scales(encoder, known, plan)
    if plan.settings.near_copies:
        known = group_near_copies(known, encoder.modality, plan.config.seed)
    known = steps.with_roles(known, encoder, plan)
    if plan.config.tune and known.sources:  # a model that is being corrected keeps its encoder
        known, unknown, encoder = tuned(known, unknown, encoder, plan, executor)
    augment = wants_views(known, encoder, plan)

    if not plan.trains:
        known, encoder = plan.method.prepared(known, encoder, plan.config, executor)
    elif not encoder.tail:
        encoder = steps.trained_encoder(known, encoder, plan, executor)
        known = steps.through_tail(known, encoder, executor)
        unknown = steps.through_tail(unknown, encoder, executor)

    if encoder.is_trained and known.sources:
        known = replace(known, trained_on=known.having(Role.TRAIN, Role.CORRECTION).digests)

    samples = steps.rejoined(bounded(known, plan.config.seed), unknown)
    if augment:
        samples = with_views(samples, encoder, executor)
    return with_changed_copies(samples, encoder, plan.config, executor), encoder


def calibrated_model(samples: Samples, encoder: Encoder, plan: Plan) -> Model:
    """Set strays aside, fit the scorer, and calibrate it on known samples that it did not see."""
    config = plan.config
    # The model keeps the raw embeddings, while the scorer sees them rescaled and normalised.
    raw_known, raw_unknown = samples.parted()
    known = steps.as_scored(raw_known, encoder, config)
    unknown = steps.as_scored(raw_unknown, encoder, config)
    name = config.scorer or plan.method.scorer_for(known, encoder.modality, config)
    config = replace(config, chosen_scorer=name)

    known = steps.with_strays_set_aside(known, encoder, plan)
    learned = known[known.roles != Role.SET_ASIDE]
    recipe = plan.method.make_scorer(learned, unknown, encoder, config)
    strategy = choose_strategy(learned, uncalibrated=plan.settings.calibration == "uncalibrated")
    with steps.threads_for(recipe, learned):
        scored = strategy.fit(guarded(recipe, encoder, learned), learned, config.seed)
        outlook = outlook_of(learned, recipe, scored, encoder, config.seed)
    calibration = calibration_of(
        learned,
        scored,
        strategy.kind,
        per_class=plan.settings.per_class,
        removal_risk=removal_risk(known),
    )
    calibration = steps.capped_at_unrelated(calibration, recipe, encoder)
    scorer = with_peaks(scored.scorer, learned, unknown, calibration.scores)

    raw_known = replace(raw_known, roles=known.roles)
    origins = None
    if config.clusters:
        raw_known, origins = named_clusters(raw_known, steps.clusters_of(known, scored))
    samples = steps.kept(steps.rejoined(raw_known, raw_unknown), config, scorer)
    return Model(config, encoder, scorer, calibration, samples, origins, outlook=outlook)
