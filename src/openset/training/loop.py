"""The training loop that every method shares.

A method supplies a module, an objective and a schedule. The loop takes the steps, shows progress,
stops on a loss that is not finite, and saves checkpoints from which a stopped run is resumed.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import torch
from torch import Tensor, nn

from openset.base import progress
from openset.base.arrays import Floats
from openset.base.cache import key_of
from openset.base.errors import OpensetError
from openset.encoders.pytorch.exactness import repeatable_cudnn
from openset.executors.executor import Executor
from openset.training.checkpoints import Checkpoint, History, checkpoint_for

# An objective computes the losses of one step, by name. It may yield them in several passes. Each
# pass is back-propagated, and its activations are freed, before the next is computed. All of a
# step's random draws must come from the generator that the objective is given.
Objective = Callable[[np.random.Generator], Iterator[dict[str, Tensor]]]

# The losses are read only once in a window of so many steps, since reading them makes a GPU wait.
_WINDOW = 50
# The loss has settled when its mean falls from one window to the next by no more than this share of
# its mean in the first window.
_SETTLED_GAIN = 0.1
# With annealing, the learning rate rises during this share of the steps.
_WARM_UP_SHARE = 0.05
_SECONDS_BETWEEN_CHECKPOINTS = 20
# Saving checkpoints may take at most this share of the time. Those of VGG16 are 1 GB each.
_MOST_TIME_SAVING = 0.02


@dataclass(frozen=True, kw_only=True)
class Schedule:
    """The length of one stage of training, and how its weights are updated.

    The ``repr`` of a schedule is part of the key of its checkpoint.

    Attributes
    ----------
    name : str
        The stage's name, such as "fine-tuning". It labels the progress bar, and is part of each
        step's seed.
    steps : int
        The number of steps, unless training stops early.
    seed : int
        The seed from which each step's random draws follow.
    learning_rate : float
        The learning rate, or its peak if it is annealed.
    optimiser : {"adam", "sgd"}, default="adam"
        AdamW, or stochastic gradient descent with a momentum of 0.9.
    weight_decay : float, default=0
        The optimiser's weight decay.
    anneal : bool, default=False
        Whether the learning rate rises briefly, and then falls in a straight line towards zero.
    settle : bool, default=False
        Whether to stop early once the total loss has stopped falling much.
    update_each_pass : bool, default=False
        Whether the weights are updated after each pass of the objective, and not once a step.
    """

    name: str
    steps: int
    seed: int
    learning_rate: float
    optimiser: Literal["adam", "sgd"] = "adam"
    weight_decay: float = 0
    anneal: bool = False
    settle: bool = False
    update_each_pass: bool = False

    def rate_at(self, step: int) -> float:
        """Give the learning rate of one step.

        Parameters
        ----------
        step : int
            The step's number, counted from 0.

        Returns
        -------
        float
            The rate, which is at most ``learning_rate``.
        """
        rising = (step + 1) / (_WARM_UP_SHARE * self.steps)
        falling = (1 - step / self.steps) / (1 - _WARM_UP_SHARE)
        return self.learning_rate * min(1, rising, falling) if self.anneal else self.learning_rate


@contextmanager
def seed_initial_weights(seed: int) -> Iterator[None]:
    """Seed PyTorch's CPU generator within a ``with`` block, and restore the caller's afterwards.

    Parameters
    ----------
    seed : int
        It decides the initial weights of the modules that are built within the block.
    """
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def mixed_precision(device: torch.device) -> torch.autocast:
    """Make a context in which a forward pass runs in bfloat16, if the hardware is faster in it.

    Parameters
    ----------
    device : torch.device
        The device that the forward pass runs on.

    Returns
    -------
    torch.autocast
        The context manager. It is disabled on hardware without bfloat16.
    """
    is_fast = _has_bfloat16(device.type)
    return torch.autocast(device.type if is_fast else "cpu", torch.bfloat16, enabled=is_fast)


@cache
def _has_bfloat16(device: str) -> bool:
    """Tell whether the hardware has bfloat16. Emulated, it is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def train(
    module: nn.Module, objective: Objective, schedule: Schedule, executor: Executor, identity: bytes
) -> dict[str, Floats]:
    """Train a module in place.

    With a cache, a run that was stopped goes on from its checkpoint to the same result, and a run
    that was finished is only loaded.

    Parameters
    ----------
    module : torch.nn.Module
        The network, on its device already. The parameters that require a gradient are trained.
    objective : callable
        It takes a step's random generator, and yields dictionaries of scalar losses by name. Their
        sum is minimised.
    schedule : Schedule
        The number of steps, the optimiser and the learning rate.
    executor : Executor
        It gives the cache for checkpoints. None are kept unless it may cache pictures.
    identity : bytes
        A hash of the data and of the objective's settings, which tells this run's checkpoint from
        those of other runs.

    Returns
    -------
    dict of str to ndarray of shape (n_steps,)
        The value of each loss at each step that was taken.

    Raises
    ------
    OpensetError
        If a loss becomes infinite or NaN.

    Examples
    --------
    >>> from openset.executors.executor import LocalExecutor
    >>> with seed_initial_weights(0):
    ...     line = nn.Linear(1, 1)
    >>> def objective(rng):
    ...     x = torch.tensor(rng.normal(size=(16, 1)), dtype=torch.float32)
    ...     yield {"error": (line(x) - 2 * x).square().mean()}
    >>> schedule = Schedule(name="fitting", steps=50, seed=0, learning_rate=0.1)
    >>> losses = train(line, objective, schedule, LocalExecutor(), b"a line")
    >>> bool(losses["error"][-1] < losses["error"][0] / 10)
    True
    """
    optimiser = _make_optimiser(module, schedule)
    history: History = {}
    with ExitStack() as stack:
        checkpoint = None
        steps_done = 0
        # A checkpoint may hold a decoder, which turns a model's features back into pictures. So it
        # is kept only where pictures may be cached.
        if executor.cache and executor.caches_pictures:
            key = key_of(identity, schedule, executor.device, torch.__version__)
            checkpoint = stack.enter_context(checkpoint_for(executor.cache, key, module, optimiser))
            steps_done = checkpoint.restore(history)
        if steps_done < schedule.steps and not _has_settled(history, schedule):
            stack.enter_context(torch.enable_grad())  # the caller may have turned gradients off
            stack.enter_context(repeatable_cudnn())
            _run(
                objective,
                optimiser,
                schedule,
                range(steps_done, schedule.steps),
                history,
                checkpoint,
            )
    return {name: np.array(values, np.float32) for name, values in history.items()}


def _run(
    objective: Objective,
    optimiser: torch.optim.Optimizer,
    schedule: Schedule,
    steps: range,
    history: History,
    checkpoint: Checkpoint | None,
) -> None:
    """Take the steps, add their losses to ``history``, and save checkpoints when they are due."""
    recent_losses: list[dict[str, Tensor]] = []
    checkpoint_due = time.monotonic() + _SECONDS_BETWEEN_CHECKPOINTS
    for step in progress.track(steps, schedule.name.capitalize()):
        recent_losses.append(_step(objective, optimiser, schedule, step))
        ends_window = (step + 1) % _WINDOW == 0
        if not ends_window and step + 1 < schedule.steps:
            continue
        for name in recent_losses[0]:
            values = torch.stack([losses[name] for losses in recent_losses]).tolist()
            history.setdefault(name, []).extend(values)
            if not np.isfinite(values).all():
                raise OpensetError(
                    f"training diverged: the {name} loss is not finite by step {step + 1}; "
                    f"lower --set rate, the learning rate, which is now {schedule.learning_rate:g}"
                )
        recent_losses.clear()
        if _has_settled(history, schedule):
            break
        now = time.monotonic()
        if checkpoint and now >= checkpoint_due:
            checkpoint.save(history)
            seconds_saving = time.monotonic() - now
            checkpoint_due = now + max(
                _SECONDS_BETWEEN_CHECKPOINTS, seconds_saving / _MOST_TIME_SAVING
            )
    if checkpoint:
        optimiser.state.clear()  # a finished run needs only its weights and its losses
        checkpoint.save(history)


def _step(
    objective: Objective, optimiser: torch.optim.Optimizer, schedule: Schedule, step: int
) -> dict[str, Tensor]:
    """Take one step of the optimiser. The losses that are returned stay on the device."""
    optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
    losses: dict[str, Tensor] = {}
    # Each step has a generator of its own, so a run that is resumed draws the same batches.
    rng = np.random.default_rng([schedule.seed, step, *schedule.name.encode()])
    for pass_losses in objective(rng):
        torch.stack(list(pass_losses.values())).sum().backward()
        losses |= {name: loss.detach() for name, loss in pass_losses.items()}
        if schedule.update_each_pass:
            optimiser.step()
            optimiser.zero_grad()
    if not schedule.update_each_pass:
        optimiser.step()
        optimiser.zero_grad()
    return losses


def _make_optimiser(module: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    learning_rate = schedule.learning_rate
    decay = schedule.weight_decay
    if schedule.optimiser == "sgd":
        return torch.optim.SGD(trained, learning_rate, momentum=0.9, weight_decay=decay, fused=True)
    return torch.optim.AdamW(trained, learning_rate, weight_decay=decay, fused=True)


def _has_settled(history: History, schedule: Schedule) -> bool:
    """Tell whether the schedule allows an early stop, and the total loss now falls only slowly."""
    total = np.sum(list(history.values()), axis=0)
    if not schedule.settle or total.size < 2 * _WINDOW:
        return False
    gain = total[-2 * _WINDOW : -_WINDOW].mean() - total[-_WINDOW:].mean()
    return bool(gain <= _SETTLED_GAIN * total[:_WINDOW].mean())
