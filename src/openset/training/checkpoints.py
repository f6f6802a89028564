"""A training run's weights, optimiser and losses so far, as one entry of the cache."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from openset.base.cache import Cache, key_of

History = dict[str, list[float]]  # each loss at each step


@dataclass(frozen=True)
class Checkpoint:
    cache: Cache
    key: bytes
    module: nn.Module
    optimiser: torch.optim.Optimizer

    def save(self, history: History) -> None:
        tensors = {f"module/{name}": each for name, each in self.module.state_dict().items()}
        for number, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": each for name, each in state.items()}
        for place, (name, values) in enumerate(history.items()):
            tensors[f"loss/{place} {name}"] = torch.tensor(values)
        plain = {name: each.contiguous().cpu() for name, each in tensors.items()}
        self.cache.put(self.key, safetensors.torch.save(plain))
        self.cache.flush()

    def restore(self, history: History) -> int:
        """Load the checkpoint if there is one, and give the number of steps that were done."""
        if not (content := self.cache.get(self.key)):
            return 0
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for path, tensor in sorted(safetensors.torch.load(content).items()):
            part, name = path.split("/")
            parts[part][name] = tensor
        self.module.load_state_dict(parts.pop("module"))
        history |= {
            name.split(" ", 1)[1]: each.tolist() for name, each in parts.pop("loss").items()
        }
        state = {int(number): each for number, each in parts.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        # A fused update pairs a weight with its moments by their place in memory.
        for weight, moments in self.optimiser.state.items():
            for name in moments.keys() - {"step"}:
                moments[name] = torch.empty_like(weight).copy_(moments[name])
        return max(map(len, history.values()))


@contextmanager
def checkpoint_for(
    folder: Path, key: bytes, module: nn.Module, optimiser: torch.optim.Optimizer
) -> Iterator[Checkpoint]:
    """Open the checkpoint of the run ``key`` that starts from the module's present weights."""
    start = (each.cpu().numpy() for each in module.state_dict().values())
    with closing(Cache(folder, name="checkpoints")) as cache:
        yield Checkpoint(cache, key_of(key, *start), module, optimiser)
