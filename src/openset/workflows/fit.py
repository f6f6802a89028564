"""Fitting a model: from a table of samples and the user's choices to a calibrated ``Model``.

A fit has two halves. ``prepare`` encodes the samples and does any training of the encoder.
``fit_and_calibrate`` then fits a scorer on the embeddings and calibrates it. They are separate so
that a benchmark can try several scorers on one encoder. The single steps of the two halves are in
``prepare_steps`` and ``scorer_steps``.
"""

from dataclasses import replace
from typing import Any, NamedTuple

from openset.conformal.splits import subsample_training_rows
from openset.conformal.strategies import calibration_of, choose_strategy
from openset.encoders.encoder import Encoder
from openset.encoders.encoding import encode
from openset.executors.executor import Executor
from openset.methods.plan import Plan, make_plan
from openset.model.config import Config
from openset.model.model import Model
from openset.samples.table import Role, Samples
from openset.scorers.adjustments.counterexamples import with_peaks
from openset.scorers.numerics.clusters import named_clusters
from openset.screening.near_copies import group_near_copies
from openset.screening.strays import removal_risk
from openset.workflows import prepare_steps, scorer_steps
from openset.workflows.augmenting import add_views, wants_views
from openset.workflows.changed_copies import add_changed_copies
from openset.workflows.guarding.attaching import attach_classifier, guard_recipe
from openset.workflows.rehearsing import estimate_outlook
from openset.workflows.tuning import tune_encoder


class Prepared(NamedTuple):
    """The result of the first half of a fit, on which any scorer can be fitted.

    Attributes
    ----------
    samples : Samples
        The encoded samples with their groups and roles. Examples of the unknown come last.
    encoder : Encoder
        The finished encoder, which made the samples' embeddings.
    """

    samples: Samples
    encoder: Encoder


def fit(
    samples: Samples,
    config: Config,
    executor: Executor,
    encoder: Encoder | None = None,
    classifier: Any = None,
) -> Model:
    """Encode the samples, fit a scorer, and calibrate it on samples that it did not see.

    Parameters
    ----------
    samples : Samples
        The labelled samples of the known classes, and any examples of the unknown.
    config : Config
        The user's choices. Whatever is left open is taken from the method's preset.
    executor : Executor
        Says where the encoding and training run: on which device, and with which feature cache.
    encoder : Encoder, optional
        The encoder to use instead of the method's own. If the samples have been encoded already, it
        must be the one that encoded them.
    classifier : path, torch.nn.Module or scikit-learn classifier, optional
        The user's own classifier. It then names the classes, and openset decides what is unknown.

    Returns
    -------
    Model
        The fitted and calibrated model.

    Raises
    ------
    OpensetError
        If the choices are invalid or do not suit the samples, if there are too few readable
        samples, or if the classifier fails its accuracy check.

    Examples
    --------
    >>> import numpy as np
    >>> from openset.executors.executor import LocalExecutor
    >>> rows = np.random.default_rng(0).normal(size=(40, 2))
    >>> rows[20:] += 10
    >>> samples = Samples.of(rows, ["bolt"] * 20 + ["nut"] * 20)
    >>> model = fit(samples, Config(), LocalExecutor())
    >>> model.classes
    ['bolt', 'nut']
    >>> model.calibration.kind
    'cross-fit'
    """
    plan = make_plan(config, len(samples.classes))
    executor = executor.with_picture_caching(pictures=config.thumbnails)
    if classifier is not None:
        encoder = encoder or prepare_steps.make_untrained_encoder(samples, plan)
        encoder = attach_classifier(
            classifier, prepare_steps.known_rows(samples), encoder, plan.config
        )
    prepared = prepare(samples, plan, executor, encoder)
    return fit_and_calibrate(prepared.samples, prepared.encoder, plan)


def prepare(
    samples: Samples, plan: Plan, executor: Executor, encoder: Encoder | None = None
) -> Prepared:
    """Encode the samples, group their copies, choose those that calibrate, and train the encoder.

    Parameters
    ----------
    samples : Samples
        The labelled samples of the known classes, and any examples of the unknown.
    plan : Plan
        The user's choices for this fit, with every default filled in.
    executor : Executor
        Says where the encoding and training run: on which device, and with which feature cache.
    encoder : Encoder, optional
        The encoder to start from. By default the method makes one.

    Returns
    -------
    Prepared
        The encoded samples and the finished encoder.

    Raises
    ------
    OpensetError
        If the method does not suit the samples, or there are too few readable ones.
    """
    prepare_steps.check_enough_samples(prepare_steps.known_rows(samples), plan)

    # Encode the samples, and separate the known ones from any examples of the unknown.
    encoder = encoder or prepare_steps.make_untrained_encoder(samples, plan)
    # Near-copies are compared by their thumbnails, even if the model is to keep none.
    thumbnails = plan.config.thumbnails or plan.settings.near_copies
    known, unknown = encode(samples, encoder, executor, thumbnails=thumbnails).known_and_unknown()

    # Copies are not independent, so they are dealt with before any sample is held out.
    known = prepare_steps.drop_copies(known, unknown, encoder, plan)
    encoder = prepare_steps.choose_column_scales(encoder, known, plan)
    if plan.settings.near_copies:
        known = group_near_copies(known, encoder.modality, plan.config.seed)
    known = prepare_steps.choose_roles(known, encoder, plan)

    # Train the encoder. A model that is being corrected has no sources, and is not tuned again.
    if plan.config.tune and known.sources:
        known, unknown, encoder = tune_encoder(known, unknown, encoder, plan, executor)
    needs_views = wants_views(known, encoder, plan)
    known, unknown, encoder = prepare_steps.finish_encoder(known, unknown, encoder, plan, executor)
    known = prepare_steps.record_trained_rows(known, encoder)

    # Limit the number of samples, and then add the altered pictures that some models learn too.
    samples = prepare_steps.join_tables(subsample_training_rows(known, plan.config.seed), unknown)
    if needs_views:
        samples = add_views(samples, encoder, executor)
    samples = add_changed_copies(samples, encoder, plan.config, executor)
    return Prepared(samples, encoder)


def fit_and_calibrate(samples: Samples, encoder: Encoder, plan: Plan) -> Model:
    """Set strays aside, fit the scorer, and calibrate it on known samples that it did not see.

    Parameters
    ----------
    samples : Samples
        The encoded samples, as ``prepare`` returns them.
    encoder : Encoder
        The finished encoder, which made the samples' embeddings.
    plan : Plan
        The user's choices for this fit, with every default filled in.

    Returns
    -------
    Model
        The fitted and calibrated model.

    Raises
    ------
    OpensetError
        If no sample can be held out, or the classes are not those of a guarded classifier.
    """
    # The model keeps the raw embeddings, while the scorer sees them rescaled and normalised.
    raw_known, raw_unknown = samples.known_and_unknown()
    known = scorer_steps.normalize_for_scorer(raw_known, encoder, plan.config)
    unknown = scorer_steps.normalize_for_scorer(raw_unknown, encoder, plan.config)
    config = scorer_steps.choose_scorer(known, encoder, plan)

    # Strays are neither learned nor counted in the threshold.
    known = scorer_steps.set_strays_aside(known, encoder, plan)
    learned = known[known.roles != Role.SET_ASIDE]

    # Fit the scorer. The strategy, a held-out split or cross-fitting, also scores the samples.
    recipe = plan.method.make_scorer(learned, unknown, encoder, config)
    strategy = choose_strategy(learned, uncalibrated=plan.settings.calibration == "uncalibrated")
    with scorer_steps.limit_threads(recipe, learned):
        scored = strategy.fit(guard_recipe(recipe, encoder, learned), learned, config.seed)
        outlook = estimate_outlook(learned, recipe, scored, encoder, config.seed)

    # Calibrate on those scores, and then lift the examples of the unknown above them all.
    calibration = calibration_of(
        learned,
        scored,
        strategy.kind,
        per_class=plan.settings.per_class,
        removal_risk=removal_risk(known),
    )
    calibration = scorer_steps.cap_threshold(calibration, recipe, encoder)
    scorer = with_peaks(scored.scorer, learned, unknown, calibration.scores)

    # The model keeps its samples, so that it can be corrected without the files.
    raw_known = replace(raw_known, roles=known.roles)
    origins = None
    if config.clusters:
        raw_known, origins = named_clusters(raw_known, scorer_steps.assign_clusters(known, scored))
    samples = scorer_steps.trim_for_storage(
        prepare_steps.join_tables(raw_known, raw_unknown), config, scorer
    )
    return Model(config, encoder, scorer, calibration, samples, origins, outlook=outlook)
