"""The one training loop."""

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
from openset.encoders.pytorch.exactness import repeatable
from openset.executors.executor import Executor
from openset.training.checkpoints import Checkpoint, History, checkpoint_for

# One step's named losses, in passes. Each pass is back-propagated, and its activations are freed,
# before the next is computed. All of a step's chance comes from the generator.
Objective = Callable[[np.random.Generator], Iterator[dict[str, Tensor]]]

_WINDOW = 50  # steps between looks at the loss; a look makes a GPU wait
_SETTLED = 0.1  # of the first window's loss, gained by the last window
_WARM_SHARE = 0.05
_SECONDS_BETWEEN_CHECKPOINTS = 20
_SAVING = 0.02  # the most of the time that goes on checkpoints, which for VGG16 are 1 GB each


@dataclass(frozen=True, kw_only=True)
class Schedule:
    name: str
    steps: int
    seed: int
    learning_rate: float
    optimiser: Literal["adam", "sgd"] = "adam"
    weight_decay: float = 0
    anneal: bool = False  # the rate rises briefly, then falls in a line to zero
    settle: bool = False  # stop early once the loss has settled
    update_each_pass: bool = False

    def rate_at(self, step: int) -> float:
        rising = (step + 1) / (_WARM_SHARE * self.steps)
        falling = (1 - step / self.steps) / (1 - _WARM_SHARE)
        return self.learning_rate * min(1, rising, falling) if self.anneal else self.learning_rate


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Seed the drawing of first weights on the CPU, and leave the caller's generator as it was."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


def mixed_precision(device: torch.device) -> torch.autocast:
    fast = _has_bfloat16(device.type)
    return torch.autocast(device.type if fast else "cpu", torch.bfloat16, enabled=fast)


@cache
def _has_bfloat16(device: str) -> bool:
    """Tell whether the hardware has bfloat16. Emulated, it is slower than float32."""
    if device == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def train(
    module: nn.Module, objective: Objective, schedule: Schedule, executor: Executor, identity: bytes
) -> dict[str, Floats]:
    """Train, and give each loss at each step. ``identity`` stands for the data and the settings.

    With a cache, a run that was stopped goes on from its checkpoint to the same result, and one
    that was finished is only loaded.
    """
    optimiser = _optimiser(module, schedule)
    history: History = {}
    with ExitStack() as stack:
        checkpoint, done = None, 0
        # A checkpoint may hold a decoder, which turns a model's features back into pictures.
        if executor.cache and executor.caches_pictures:
            key = key_of(identity, schedule, executor.device, torch.__version__)
            checkpoint = stack.enter_context(checkpoint_for(executor.cache, key, module, optimiser))
            done = checkpoint.restore(history)
        if done < schedule.steps and not _settled(history, schedule):
            stack.enter_context(torch.enable_grad())
            stack.enter_context(repeatable())
            _run(objective, optimiser, schedule, range(done, schedule.steps), history, checkpoint)
    return {name: np.array(values, np.float32) for name, values in history.items()}


def _run(
    objective: Objective,
    optimiser: torch.optim.Optimizer,
    schedule: Schedule,
    steps: range,
    history: History,
    checkpoint: Checkpoint | None,
) -> None:
    recent: list[dict[str, Tensor]] = []
    due = time.monotonic() + _SECONDS_BETWEEN_CHECKPOINTS
    for step in progress.track(steps, schedule.name.capitalize()):
        recent.append(_step(objective, optimiser, schedule, step))
        if (step + 1) % _WINDOW and step + 1 < schedule.steps:
            continue
        for name in recent[0]:
            values = torch.stack([losses[name] for losses in recent]).tolist()
            history.setdefault(name, []).extend(values)
            if not np.isfinite(values).all():
                raise OpensetError(
                    f"training diverged: the {name} loss is not finite by step {step + 1}; "
                    f"lower --set rate={schedule.learning_rate:g}"
                )
        recent.clear()
        if _settled(history, schedule):
            break
        if checkpoint and (began := time.monotonic()) >= due:
            checkpoint.save(history)
            due = began + max(_SECONDS_BETWEEN_CHECKPOINTS, (time.monotonic() - began) / _SAVING)
    if checkpoint:
        optimiser.state.clear()
        checkpoint.save(history)


def _step(
    objective: Objective, optimiser: torch.optim.Optimizer, schedule: Schedule, step: int
) -> dict[str, Tensor]:
    optimiser.param_groups[0]["lr"] = schedule.rate_at(step)
    losses: dict[str, Tensor] = {}
    for part in objective(np.random.default_rng([schedule.seed, step, *schedule.name.encode()])):
        torch.stack(list(part.values())).sum().backward()
        losses |= {name: loss.detach() for name, loss in part.items()}
        if schedule.update_each_pass:
            optimiser.step()
            optimiser.zero_grad()
    if not schedule.update_each_pass:
        optimiser.step()
        optimiser.zero_grad()
    return losses


def _optimiser(module: nn.Module, schedule: Schedule) -> torch.optim.Optimizer:
    trained = [parameter for parameter in module.parameters() if parameter.requires_grad]
    learning_rate, decay = schedule.learning_rate, schedule.weight_decay
    if schedule.optimiser == "sgd":
        return torch.optim.SGD(trained, learning_rate, momentum=0.9, weight_decay=decay, fused=True)
    return torch.optim.AdamW(trained, learning_rate, weight_decay=decay, fused=True)


def _settled(history: History, schedule: Schedule) -> bool:
    total = np.sum(list(history.values()), axis=0)
    if not schedule.settle or total.size < 2 * _WINDOW:
        return False
    gain = total[-2 * _WINDOW : -_WINDOW].mean() - total[-_WINDOW:].mean()
    return bool(gain <= _SETTLED * total[:_WINDOW].mean())
