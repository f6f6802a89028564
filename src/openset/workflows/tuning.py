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
from openset.encoders.encoder import Encoder, TrainingLog, encode
from openset.executors.executor import Executor
from openset.methods.frozen import can_weigh_summaries
from openset.methods.plan import Plan
from openset.methods.tuning.settings import TuneSettings
from openset.samples.splits import subsample
from openset.samples.table import Role, Samples
from openset.workflows.fit_steps import rejoined
from openset.workflows.tuning_trial import Finding, try_tuning

if TYPE_CHECKING:
    from openset.methods.tuning.tuner import Tuner

# The blocks are trained on at most so many pictures, which is about as many as the steps draw.
_MOST_PICTURES = 1500


def tuned(
    known: Samples, unknown: Samples, encoder: Encoder, plan: Plan, executor: Executor
) -> tuple[Samples, Samples, Encoder]:
    """Give both tables as the tuned encoder encodes them, and that encoder.

    Where tuning does not help, the tables stay as they are, and the encoder only gains a note.
    """
    settings = TuneSettings.of(plan.config.resolved)
    seed = plan.config.seed
    asked = plan.settings.calibration
    parted = assign_roles(known, "held-out" if asked == "auto" else asked, plan.false_alarm, seed)
    table = rejoined(parted.having(Role.TRAIN, Role.CORRECTION), unknown)
    # One more than the label makes the examples of the unknown a class of their own.
    table = table[subsample(table.labels + 1, np.random.default_rng(seed), _MOST_PICTURES)]

    @cache
    def tuner() -> "Tuner":
        """Start the tuner on first need, since that takes a pass over the pictures."""
        from openset.methods.tuning.tuner import Tuner

        return Tuner(table, encoder, settings, seed, executor.for_training())

    if settings.mix:
        finding = Finding(settings.mix, "The tuned features are used as asked, with no trial.")
    else:
        finding = try_tuning(table, tuner, encoder, plan)
    if not finding.mix:
        return known, unknown, encoder.with_log(TrainingLog({}, notes=[finding.reason]))
    if not can_weigh_summaries(table.parted()[0]):
        raise OpensetError("there are too few pictures to tune on; add some, or leave out --tune")

    branch, losses = tuner().train(table.labels >= 0, settings.steps, "tuning")
    scores = (finding.rehearsal.known, finding.rehearsal.hidden)
    log = TrainingLog({"tuning": losses}, notes=[finding.reason], rehearsal=scores)
    result = encoder_from(encoder.modality, tuner().network_with(branch, finding.mix)).with_log(log)
    return _anew(parted, result, executor), _anew(unknown, result, executor), result


def _anew(samples: Samples, encoder: Encoder, executor: Executor) -> Samples:
    """Replace the table's outputs with those of another encoder."""
    if not len(samples):
        return samples
    encoded = encode(replace(samples, outputs={}), encoder, executor)
    if unreadable := encoded.left_out.unreadable:
        name, why = next(iter(unreadable.items()))
        raise OpensetError(f"{name} changed during the fit ({why}); fit again")
    return replace(samples, outputs=encoded.outputs)
