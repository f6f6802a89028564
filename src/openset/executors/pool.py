"""Sizing Ray's actors, each of which has to fit on one node."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Resources = Mapping[str, float]  # of one node, under Ray's names "CPU" and "GPU"

_CORES_FOR_A_GPU = 16  # more would decode pictures faster than a GPU takes them


@dataclass(frozen=True)
class Pool:
    actors: int  # that the nodes have room for
    cores: int  # of each actor
    gpus: int  # of each actor


def pool_on(nodes: Sequence[Resources], *, use_gpus: bool) -> Pool:
    """Plan an actor for each GPU, or else for each core.

    All actors are alike, so each gets as many cores as the tightest node has for one of its GPUs.
    """
    sizes = [(int(node.get("CPU", 0)), int(node.get("GPU", 0))) for node in nodes]
    with_gpus = [(cores, gpus) for cores, gpus in sizes if cores and gpus]
    if not (use_gpus and with_gpus):
        return Pool(actors=sum(cores for cores, _ in sizes), cores=1, gpus=0)
    tightest = min(cores // gpus for cores, gpus in with_gpus)
    each = max(1, min(tightest, _CORES_FOR_A_GPU))
    actors = sum(min(gpus, cores // each) for cores, gpus in with_gpus)
    return Pool(actors=actors, cores=each, gpus=1)
