"""Saving a training run's weights, optimiser and losses so far as one entry of the cache."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from openset.base.cache import Cache, key_of

# The value of each loss at each step so far, by the name of the loss.
History = dict[str, list[float]]


@dataclass(frozen=True)
class Checkpoint:
    """The place where one training run saves its state, and the objects whose state that is.

    Attributes
    ----------
    cache : Cache
        The open cache of checkpoints.
    key : bytes
        The key of this run's entry.
    module : torch.nn.Module
        The network that is being trained.
    optimiser : torch.optim.Optimizer
        The optimiser that trains it.
    """

    cache: Cache
    key: bytes
    module: nn.Module
    optimiser: torch.optim.Optimizer

    def save(self, history: History) -> None:
        """Write the present state to the cache, in place of this run's earlier checkpoint.

        Parameters
        ----------
        history : dict of str to list of float
            The value of each loss at each step so far.
        """
        tensors = {f"module/{name}": tensor for name, tensor in self.module.state_dict().items()}
        for number, state in self.optimiser.state_dict()["state"].items():
            tensors |= {f"{number}/{name}": tensor for name, tensor in state.items()}
        for place, (name, values) in enumerate(history.items()):
            tensors[f"loss/{place} {name}"] = torch.tensor(values)
        on_cpu = {name: tensor.contiguous().cpu() for name, tensor in tensors.items()}
        self.cache.put(self.key, safetensors.torch.save(on_cpu))
        self.cache.flush()

    def restore(self, history: History) -> int:
        """Load the saved state into the module and the optimiser, if there is one.

        Parameters
        ----------
        history : dict of str to list of float
            The saved losses are put into this dictionary.

        Returns
        -------
        int
            The number of steps that were done, which is 0 if there is no checkpoint.
        """
        content = self.cache.get(self.key)
        if not content:
            return 0
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for path, tensor in sorted(safetensors.torch.load(content).items()):
            part, name = path.split("/")
            parts[part][name] = tensor
        self.module.load_state_dict(parts.pop("module"))
        # Each loss is stored under its place and its name, which keeps the losses in order.
        for place_and_name, values in parts.pop("loss").items():
            history[place_and_name.split(" ", 1)[1]] = values.tolist()
        # What is left is the optimiser's state, under the number of each parameter.
        state = {int(number): tensors for number, tensors in parts.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        # A fused update pairs a weight with its moments by their place in memory, so the moments
        # must be given the weight's memory layout.
        for weight, moments in self.optimiser.state.items():
            for name in moments.keys() - {"step"}:
                moments[name] = torch.empty_like(weight).copy_(moments[name])
        return max(map(len, history.values()))


@contextmanager
def checkpoint_for(
    folder: Path, key: bytes, module: nn.Module, optimiser: torch.optim.Optimizer
) -> Iterator[Checkpoint]:
    """Open a training run's checkpoint for the length of a ``with`` block.

    Parameters
    ----------
    folder : Path
        The folder of the cache.
    key : bytes
        A hash of the run's data and settings.
    module : torch.nn.Module
        The network before training. Its present weights become part of the key.
    optimiser : torch.optim.Optimizer
        The optimiser that will train it.

    Yields
    ------
    Checkpoint
        The checkpoint, from which nothing has been restored yet.
    """
    first_weights = (tensor.cpu().numpy() for tensor in module.state_dict().values())
    with closing(Cache(folder, name="checkpoints")) as cache:
        yield Checkpoint(cache, key_of(key, *first_weights), module, optimiser)
