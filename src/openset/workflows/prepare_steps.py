"""These are the steps of ``prepare``, the half of a fit that ends with a finished encoder.

Most of them take the table of samples, and return it with a column filled in or with rows selected.
"""

from dataclasses import replace
from pkgutil import resolve_name
from typing import NamedTuple

from openset.base import progress
from openset.base.errors import OpensetError, check_full_install, counted, listed, warn
from openset.base.rows import stacked
from openset.conformal.splits import assign_roles, most_examples
from openset.encoders.encoder import Encoder
from openset.executors.executor import Executor
from openset.methods.plan import Plan
from openset.methods.registry import check_suits
from openset.modalities.registry import modality_named, modality_of
from openset.modalities.table.modality import Table
from openset.model.verdict import check_class_names
from openset.samples.outputs import EMBEDDING, SUMMARIES
from openset.samples.table import Role, Samples
from openset.scorers.numerics.clusters import drop_labels
from openset.scorers.registry import STORED_SCORERS
from openset.screening.copies import copies_among, merge_copies


class EncodedTables(NamedTuple):
    """The two tables of a fit, together with the encoder that made their embeddings.

    Attributes
    ----------
    known : Samples
        The samples of the known classes.
    unknown : Samples
        The examples of the unknown. The table may be empty.
    encoder : Encoder
        The encoder whose outputs both tables hold.
    """

    known: Samples
    unknown: Samples
    encoder: Encoder


def known_rows(samples: Samples) -> Samples:
    """Select the samples of the known classes.

    Parameters
    ----------
    samples : Samples
        A table that may also hold examples of the unknown.

    Returns
    -------
    Samples
        The table without those examples.
    """
    known, _ = samples.known_and_unknown()
    return known


def check_enough_samples(known: Samples, plan: Plan) -> None:
    """Check that there are enough samples to fit on, and that their classes can be used.

    Parameters
    ----------
    known : Samples
        The samples of the known classes.
    plan : Plan
        The user's choices for this fit, with every default filled in.

    Raises
    ------
    OpensetError
        If there are too few samples for the method or for the number of clusters, or if a class has
        the name that stands for unknown.
    """
    clusters = plan.config.clusters
    if not clusters:
        check_class_names(known.classes, plan.false_alarm)
    causes = [f"{name}: {why}" for name, why in known.left_out.unreadable.items()]
    if causes and not len(known):
        raise OpensetError(f"nothing is left to learn from; cannot read {causes[0]}")
    if len(known) < plan.method.fewest_samples:
        first_cause = f" ({causes[0]})" if causes else ""
        raise OpensetError(
            f"only {counted(len(known), 'sample')} to learn from{first_cause}; give at "
            "least 2 different, readable ones, and 19 for a 5% false-alarm rate"
        )
    if isinstance(clusters, int) and clusters > len(known):
        raise OpensetError(
            f"{clusters} clusters cannot be found in {len(known)} samples; ask for fewer"
        )


def make_untrained_encoder(samples: Samples, plan: Plan) -> Encoder:
    """Recognise the kind of input, and make the method's encoder for it, before any training.

    Parameters
    ----------
    samples : Samples
        The samples to be fitted on. If they have outputs already, they count as the rows of a
        table.
    plan : Plan
        The user's choices for this fit, with every default filled in.

    Returns
    -------
    Encoder
        The preprocessing and any pretrained network, with no trained tail.

    Raises
    ------
    OpensetError
        If the method does not suit this kind of input, if the backbone cannot be tuned as was
        asked, or if training needs a package that is not installed.
    """
    if plan.method.trainer:
        check_full_install(f"method {plan.config.method}")
    if plan.config.tune:
        check_full_install("--tune")
    wanted = modality_named(plan.settings.inputs)
    modality = Table if samples.outputs else modality_of(samples.sources, wanted)
    check_suits(modality, plan.config)
    encoder = plan.method.make_encoder(known_rows(samples), modality, plan.config)
    if plan.config.tune and SUMMARIES not in encoder.outputs:
        raise OpensetError(
            "--tune works only with one plain vision transformer that has a class token, such as "
            "the default backbone; use --backbone dinov2-base for a larger one, or else --method "
            "doc or fd"
        )
    return encoder


def drop_copies(known: Samples, unknown: Samples, encoder: Encoder, plan: Plan) -> Samples:
    """Keep each distinct known sample once, unless it was also given as unknown.

    Classes with no readable sample are dropped with a warning. If clusters are to be found, the
    labels are dropped too.

    Parameters
    ----------
    known : Samples
        The encoded samples of the known classes.
    unknown : Samples
        The encoded examples of the unknown.
    encoder : Encoder
        Its modality says whether independent samples can be equal, as a table's rows can.
    plan : Plan
        The user's choices for this fit, with every default filled in.

    Returns
    -------
    Samples
        The distinct known samples, with their groups numbered.

    Raises
    ------
    OpensetError
        If too few samples are left.
    """
    if len(unknown):
        given_twice = copies_among(known, unknown)
        if given_twice.any():
            names = listed(known[given_twice].ids, 3)
            warn(f"these were given both as known and as unknown, and count as unknown: {names}")
            known = known[~given_twice].with_classes()
    check_enough_samples(known, plan)
    readable = known.with_classes()
    if empty_classes := sorted(set(known.classes) - set(readable.classes)):
        warn(f"left out classes with no readable file: {listed(empty_classes)}")
    if plan.config.clusters:
        readable = drop_labels(readable)
    distinct = merge_copies(readable, repeats=encoder.modality.repeats)
    check_enough_samples(distinct, plan)
    return distinct


def choose_column_scales(encoder: Encoder, known: Samples, plan: Plan) -> Encoder:
    """Let the modality choose how to rescale the embeddings, as a table's columns may need.

    Parameters
    ----------
    encoder : Encoder
        The encoder that made the embeddings.
    known : Samples
        The encoded samples from which the scales are measured.
    plan : Plan
        The user's choices for this fit, with every default filled in.

    Returns
    -------
    Encoder
        A copy of the encoder whose modality holds the scales.
    """
    settings = encoder.modality.settings.of(plan.config.resolved)
    normalized = plan.config.normalizes(encoder.modality)
    return encoder.with_modality(encoder.modality.fitted_to(known, settings, normalized=normalized))


def choose_roles(known: Samples, encoder: Encoder, plan: Plan) -> Samples:
    """Decide which samples train, and which are held out to calibrate.

    By default some are held out whenever the encoder is trained, because cross-fitting would have
    to train it again for each fold. A recalibrated model always holds some out.

    Parameters
    ----------
    known : Samples
        The encoded and grouped samples of the known classes.
    encoder : Encoder
        The encoder, which may have been trained by an earlier fit.
    plan : Plan
        The user's choices for this fit, with every default filled in.

    Returns
    -------
    Samples
        The same samples, with ``roles`` filled in.

    Raises
    ------
    OpensetError
        If samples must be held out, and no class has two independent ones.
    """
    calibration_kind = plan.settings.calibration
    scorer = STORED_SCORERS[plan.config.chosen_scorer]
    encoder_learns = plan.trains or encoder.is_trained
    if plan.config.recalibrated or (calibration_kind == "auto" and encoder_learns):
        calibration_kind = "held-out"
    elif calibration_kind == "auto" and scorer.cross_fits and len(known) <= most_examples(known):
        # Such a scorer cross-fits itself in a single fit, so even many rows need not be held out.
        calibration_kind = "cross-fit"
    return assign_roles(known, calibration_kind, plan.false_alarm, plan.config.seed)


def finish_encoder(
    known: Samples, unknown: Samples, encoder: Encoder, plan: Plan, executor: Executor
) -> EncodedTables:
    """Train the encoder's tail, if the method trains one and that has not been done yet.

    A method that trains nothing gets the chance to add what its scorer needs to the table, such as
    DOC's reference set.

    Parameters
    ----------
    known : Samples
        The encoded samples of the known classes, with their roles.
    unknown : Samples
        The encoded examples of the unknown.
    encoder : Encoder
        The encoder that made both tables' outputs.
    plan : Plan
        The user's choices for this fit, with every default filled in.
    executor : Executor
        Says on which device the training runs.

    Returns
    -------
    EncodedTables
        Both tables with their final embeddings, and the finished encoder.

    Raises
    ------
    OpensetError
        If fewer than two samples are left to train on.
    """
    if not plan.trains:
        known, encoder = plan.method.prepare_samples(known, encoder, plan.config, executor)
    elif not encoder.tail:
        encoder = _train_tail(known, encoder, plan, executor)
        known = _run_tail(known, encoder, executor)
        unknown = _run_tail(unknown, encoder, executor)
    return EncodedTables(known, unknown, encoder)


def _train_tail(known: Samples, encoder: Encoder, plan: Plan, executor: Executor) -> Encoder:
    """Train the encoder's tail on the rows that do not calibrate."""
    training = known.rows_with_roles(Role.TRAIN, Role.CORRECTION)
    if len(training) < 2:
        raise OpensetError(
            f"method {plan.config.method} needs 2 samples to train on, besides those that set the "
            "threshold; add samples, or use --method auto"
        )
    # The trainer may read further files, and must pass over any copies of the calibration rows.
    training = training.with_left_out(
        held_out=known.rows_with_roles(Role.CALIBRATION).digests.tolist()
    )
    assert plan.method.trainer
    train = resolve_name(plan.method.trainer)  # it is named as text, so PyTorch loads only now
    trained: Encoder = train(training, encoder, plan.config, executor.for_training())
    return trained


def _run_tail(samples: Samples, encoder: Encoder, executor: Executor) -> Samples:
    """Replace the trunk's outputs with the embeddings that the trained tail makes of them."""
    if not len(samples):
        return samples
    embeddings = encoder.run_tail(samples.outputs[EMBEDDING], executor)
    return samples.with_embeddings(stacked(progress.track(embeddings, "Encoding", len(samples))))


def record_trained_rows(known: Samples, encoder: Encoder) -> Samples:
    """Record which samples the encoder has learned from, so that they never calibrate later.

    Parameters
    ----------
    known : Samples
        The known samples, with their roles. A table from a model file has no sources, and keeps the
        record that it has.
    encoder : Encoder
        The finished encoder. If it is not trained, nothing is recorded.

    Returns
    -------
    Samples
        The same samples, with the digests of the training rows in ``trained_on``.
    """
    if encoder.is_trained and known.sources:
        return replace(known, trained_on=known.rows_with_roles(Role.TRAIN, Role.CORRECTION).digests)
    return known


def join_tables(known: Samples, unknown: Samples) -> Samples:
    """Put the known samples and the examples of the unknown back into one table.

    Parameters
    ----------
    known : Samples
        The samples of the known classes, which come first.
    unknown : Samples
        The examples of the unknown.

    Returns
    -------
    Samples
        One table, with the known table's account of what was left out.
    """
    # Joining keeps the column ``origins`` only if both tables have it.
    unknown = replace(unknown, origins=[""] * len(unknown))
    return replace(known.joined(unknown), left_out=known.left_out)
