"""``fit --tune``: train the backbone's last blocks, if a trial shows that this helps.

Training finds differences that frozen features miss, such as the pose of a hand. It also forgets
what the known classes do not need, and unknown kinds may differ in just that. So some classes are
first hidden, to see whether blocks that are trained on the others reject them better. The trial
also chooses how far the tuned features are mixed with the frozen ones. No calibration sample takes
part in the trial or the training.
"""

from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from openset.base.errors import OpensetError
from openset.conformal.splits import assign_roles
from openset.encoders.choice import encoder_from
from openset.encoders.encoder import Encoder, TrainingLog
from openset.encoders.encoding import encode
from openset.executors.executor import Executor
from openset.methods.frozen import can_weigh_summaries
from openset.methods.plan import Plan
from openset.methods.tuning.settings import TuneSettings
from openset.samples.splits import subsample
from openset.samples.table import Role, Samples
from openset.workflows.prepare_steps import EncodedTables, join_tables, known_rows
from openset.workflows.tuning_trial import TrialResult, try_tuning

if TYPE_CHECKING:
    from openset.methods.tuning.tuner import Tuner

# The most pictures that the blocks are trained on. The training steps draw about this many in all.
_MOST_PICTURES = 1500


def tune_encoder(
    known: Samples, unknown: Samples, encoder: Encoder, plan: Plan, executor: Executor
) -> EncodedTables:
    """Fine-tune the backbone's last blocks if that helps, and encode the samples again.

    If the trial shows no gain, the tables stay as they are, and the encoder only gains a note that
    says why.

    Parameters
    ----------
    known : Samples
        The encoded and grouped pictures of the known classes.
    unknown : Samples
        The encoded examples of the unknown. They serve the trial, and are not trained on.
    encoder : Encoder
        The frozen encoder that made both tables' outputs.
    plan : Plan
        The user's choices for this fit, with every default filled in.
    executor : Executor
        Says on which device the training and the encoding run.

    Returns
    -------
    EncodedTables
        Both tables, and the encoder that made their outputs. After tuning, the known table's roles
        say which samples were held out from it.

    Raises
    ------
    OpensetError
        If there are too few pictures to tune on, or a file can no longer be read.
    """
    settings = TuneSettings.of(plan.config.resolved)
    seed = plan.config.seed
    requested = plan.settings.calibration
    calibration_kind = "held-out" if requested == "auto" else requested
    known_with_roles = assign_roles(known, calibration_kind, plan.false_alarm, seed)
    training = join_tables(known_with_roles.rows_with_roles(Role.TRAIN, Role.CORRECTION), unknown)
    # Examples of the unknown have the label -1, so adding 1 makes them a class of their own.
    training = training[subsample(training.labels + 1, np.random.default_rng(seed), _MOST_PICTURES)]

    @cache
    def get_tuner() -> "Tuner":
        """Start the tuner when it is first needed, since that takes a pass over the pictures."""
        from openset.methods.tuning.tuner import Tuner

        return Tuner(training, encoder, settings, seed, executor.for_training())

    if settings.mix:
        trial = TrialResult(settings.mix, "The tuned features are used as asked, with no trial.")
    else:
        trial = try_tuning(training, get_tuner, encoder, plan)
    if not trial.mix:
        return EncodedTables(
            known, unknown, encoder.with_log(TrainingLog({}, notes=[trial.reason]))
        )
    if not can_weigh_summaries(known_rows(training)):
        raise OpensetError("there are too few pictures to tune on; add some, or leave out --tune")

    branch, losses = get_tuner().train(training.labels >= 0, settings.steps, "tuning")
    trial_scores = (trial.rehearsal.known, trial.rehearsal.hidden)
    log = TrainingLog({"tuning": losses}, notes=[trial.reason], rehearsal=trial_scores)
    network = get_tuner().network_with(branch, trial.mix)
    tuned_encoder = encoder_from(encoder.modality, network).with_log(log)
    return EncodedTables(
        known=_encode_again(known_with_roles, tuned_encoder, executor),
        unknown=_encode_again(unknown, tuned_encoder, executor),
        encoder=tuned_encoder,
    )


def _encode_again(samples: Samples, encoder: Encoder, executor: Executor) -> Samples:
    """Replace the table's outputs with those of another encoder."""
    if not len(samples):
        return samples
    encoded = encode(replace(samples, outputs={}), encoder, executor)
    if unreadable := encoded.left_out.unreadable:
        name, why = next(iter(unreadable.items()))
        raise OpensetError(f"{name} changed during the fit ({why}); fit again")
    return replace(samples, outputs=encoded.outputs)
