"""``fit --tune``: train the backbone's last blocks, if a check shows that this helps.

Training finds differences that frozen features miss, such as the pose of a hand. It also forgets
what the known classes do not need, and unknown kinds may differ in just that. So some classes are
first hidden, to see whether blocks that are trained on the others reject them better. The check
also chooses how far the tuned features are mixed with the frozen ones. No calibration sample takes
part in the check or the training.
"""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from openset.base.errors import OpensetError
from openset.conformal.calibration import CalibrationKind
from openset.conformal.splits import assign_roles
from openset.encoders.choice import encoder_from
from openset.encoders.encoder import Encoder, TrainingLog, encode
from openset.executors.executor import Executor
from openset.methods.plan import Plan
from openset.methods.tuning.settings import TuneSettings
from openset.model.outlook import Rehearsal
from openset.samples.hiding import LEAST_CLASSES, Round, hiding_rounds
from openset.samples.outputs import TUNED, Output
from openset.samples.splits import subsample
from openset.samples.table import Role, Samples
from openset.scorers.tuned_support import TunedSupport
from openset.workflows import fit_steps as steps
from openset.workflows.metrics import Roc
from openset.workflows.rehearsing import fitted_in, pooled, tried_on

if TYPE_CHECKING:
    from openset.methods.tuning.tuner import Tuner

_ROUNDS = 3
_SHARE_OF_STEPS = 0.5  # in a round, which has under half of the pictures
_MIXES = (0.5, 0.75, 0.9, 1.0)
# A mix is taken if it gains so much AUROC on average, and loses no more than this in any round.
_LEAST_GAIN = 0.02
_MOST_LOSS = 0.005
# The blocks are trained on at most so many pictures, which is about as many as the steps draw.
_MOST_PICTURES = 1500

_NO_CHECK = (
    f"It was not tuned, since it takes {LEAST_CLASSES} classes of several pictures, or --unknown "
    "examples, to check that tuning helps. --set mix=0.5 tunes without a check."
)


@dataclass(frozen=True)
class Finding:
    """The tuned features' share, which is 0 where they are not to be used, and the reason."""

    mix: float
    reason: str
    rehearsal: Rehearsal | None = None


def tuned(
    known: Samples, unknown: Samples, encoder: Encoder, plan: Plan, executor: Executor
) -> tuple[Samples, Samples, Encoder]:
    """Give both tables as the tuned encoder encodes them, and that encoder.

    Where tuning does not help, the tables stay as they are, and the encoder only gains a note.
    """
    from openset.methods.tuning.tuner import Tuner

    settings = TuneSettings.of(plan.config.resolved)
    rng = np.random.default_rng(plan.config.seed)
    parted = assign_roles(known, _calibration_kind(plan), plan.false_alarm, plan.config.seed)
    table = steps.rejoined(parted.having(Role.TRAIN, Role.CORRECTION), unknown)
    table = table[subsample(table.labels + 1, rng, _MOST_PICTURES)]
    rounds = hiding_rounds(table, _ROUNDS, rng)
    rounds = [each for each in rounds if each.learned.sum() > 1]
    if not (rounds or settings.mix):
        return known, unknown, encoder.with_log(TrainingLog({}, notes=[_NO_CHECK]))
    if (table.labels >= 0).sum() < 2:
        raise OpensetError("--tune needs 2 pictures to train on beside those held out; add some")

    tuner = Tuner(table, encoder, settings, plan.config.seed, executor.for_training())
    if settings.mix:
        finding = Finding(settings.mix, "The tuned features are used as asked, with no check.")
    else:
        finding = _checked(table, rounds, tuner, encoder, plan)
    if not finding.mix:
        return known, unknown, encoder.with_log(TrainingLog({}, notes=[finding.reason]))

    branch, losses = tuner.train(table.labels >= 0, settings.steps, "tuning")
    trunk = tuner.network_with(branch, finding.mix)
    scores = finding.rehearsal and (finding.rehearsal.known, finding.rehearsal.hidden)
    log = TrainingLog({"tuning": losses}, notes=[finding.reason], rehearsal=scores)
    encoder = encoder_from(encoder.modality, trunk).with_log(log)
    return _anew(parted, encoder, executor), _anew(unknown, encoder, executor), encoder


def _calibration_kind(plan: Plan) -> CalibrationKind:
    return "uncalibrated" if plan.settings.calibration == "uncalibrated" else "held-out"


def _checked(
    table: Samples, rounds: list[Round], tuner: "Tuner", encoder: Encoder, plan: Plan
) -> Finding:
    """Try each mix in each round, and stop as soon as none of them can be taken any more."""
    rng = np.random.default_rng(plan.config.seed)
    count = math.ceil(_SHARE_OF_STEPS * TuneSettings.of(plan.config.resolved).steps)
    table = steps.as_scored(table, encoder, plan.config)
    known, unknown = table.parted()
    recipe = plan.method.make_scorer(known, unknown[np.zeros(0, int)], encoder, plan.config)
    scorers = [fitted_in(table, each, recipe, rng) for each in rounds]
    frozen = [_auroc(tried_on(table, *each)) for each in zip(rounds, scorers, strict=True)]
    hidden = "hidden classes" if table.class_count >= LEAST_CLASSES else "your unknown examples"
    if np.mean(frozen) > 1 - _LEAST_GAIN:
        return Finding(0, f"It was not tuned, since it tells {hidden} from known ones already.")

    trials: dict[float, list[Rehearsal]] = {mix: [] for mix in _MIXES}
    for number, (turn, scorer) in enumerate(zip(rounds, scorers, strict=True)):
        name = f"trying whether tuning helps, round {number + 1} of {len(rounds)}"
        features = tuner.features(tuner.train(turn.learned, count, name).branch)
        rows = replace(table, outputs={**table.outputs, TUNED: Output.of(features)})
        mixed = TunedSupport.around(scorer, rows[turn.learned].with_classes(), 1, rng)
        for mix, results in trials.items():
            results.append(tried_on(rows, turn, replace(mixed, mix=np.array(mix))))
        least = frozen[number] - _MOST_LOSS
        trials = {mix: each for mix, each in trials.items() if _auroc(each[-1]) >= least}
        if not trials:
            break
    means = {mix: float(np.mean([*map(_auroc, each)])) for mix, each in trials.items()}
    best = max(means, key=means.__getitem__, default=0)
    if not best or means[best] < np.mean(frozen) + _LEAST_GAIN:
        return Finding(
            0, f"It was not tuned, since in a trial that did not help to reject {hidden}."
        )
    reason = (
        f"In a trial, tuning helped to reject {hidden} (AUROC {np.mean(frozen):.2f} before, and "
        f"{means[best]:.2f} after), so the tuned features count for {best:.0%}."
    )
    return Finding(
        best, reason, pooled(trials[best]) if table.class_count >= LEAST_CLASSES else None
    )


def _auroc(rehearsal: Rehearsal) -> float:
    return Roc(rehearsal.known, rehearsal.hidden).area()


def _anew(samples: Samples, encoder: Encoder, executor: Executor) -> Samples:
    """Replace the table's outputs with those of another encoder."""
    if not len(samples):
        return samples
    encoded = encode(replace(samples, outputs={}), encoder, executor)
    for name, why in encoded.left_out.unreadable.items():
        raise OpensetError(f"{name} changed during the fit ({why}); fit again")
    return replace(samples, outputs=encoded.outputs)
