"""Choosing the number and the size of Ray's actors, the worker processes that hold the model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

# What one node has, under Ray's names "CPU" and "GPU".
Resources = Mapping[str, float]

_CORES_FOR_A_GPU = 16  # more would decode pictures faster than a GPU takes them


@dataclass(frozen=True)
class Pool:
    """A plan for a set of equal actors, each of which fits on one node.

    Attributes
    ----------
    actors : int
        The number of actors that the nodes have room for.
    cores : int
        The CPU cores of each actor.
    gpus : int
        The GPUs of each actor, which is 0 or 1.
    """

    actors: int
    cores: int
    gpus: int


def pool_on(nodes: Sequence[Resources], *, use_gpus: bool) -> Pool:
    """Plan one actor for each GPU, or else one for each core.

    All actors are alike. So each GPU's actor gets as many cores as the node with the fewest cores a
    GPU can give it.

    Parameters
    ----------
    nodes : sequence of mapping of str to float
        The number of "CPU" cores and of "GPU" cards on each live node.
    use_gpus : bool
        Whether to plan for GPUs. If no node has both a GPU and a core, the cores are used anyway.

    Returns
    -------
    Pool
        The plan, which has no actors if the nodes have no cores.

    Examples
    --------
    >>> nodes = [{"CPU": 8, "GPU": 2}, {"CPU": 16}]
    >>> pool_on(nodes, use_gpus=True)
    Pool(actors=2, cores=4, gpus=1)
    >>> pool_on(nodes, use_gpus=False)
    Pool(actors=24, cores=1, gpus=0)
    """
    sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    with_gpus = [(cores, gpus) for cores, gpus in sizes if cores and gpus]
    if not (use_gpus and with_gpus):
        return Pool(actors=sum(cores for cores, _ in sizes), cores=1, gpus=0)
    fewest_cores_a_gpu = min(cores // gpus for cores, gpus in with_gpus)
    cores_an_actor = max(1, min(fewest_cores_a_gpu, _CORES_FOR_A_GPU))
    actors = sum(min(gpus, cores // cores_an_actor) for cores, gpus in with_gpus)
    return Pool(actors=actors, cores=cores_an_actor, gpus=1)
