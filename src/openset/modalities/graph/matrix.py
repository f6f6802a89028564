"""From a graph of any size to a matrix that no renumbering of its functions changes.

The functions are put in clusters, and cell (a, b) is log(1 + the calls from cluster a to b).
"""

import hashlib
import math
from functools import lru_cache
from itertools import pairwise
from typing import Literal

import numpy as np

from openset.base.arrays import Floats, Ints
from openset.base.errors import UnreadableError
from openset.modalities.graph.graph import Graph

# What tells functions apart. Each kind falls back on those before it.
Functions = Literal["structure", "names", "opcodes"]

SIDE = 64
_OWN_LEVELS = 6  # where functions have names, 6 x 6 clusters are left for the program's own


def call_matrix(graph: Graph, functions: Functions) -> Floats:
    """Make the matrix, flattened."""
    clusters = _clusters(graph, functions)
    cells = clusters[graph.callers] * SIDE + clusters[graph.callees]
    return np.log1p(np.bincount(cells, minlength=SIDE**2)).astype(np.float32)


def _clusters(graph: Graph, functions: Functions) -> Ints:
    if functions == "structure":
        return _by_degrees(graph, math.isqrt(SIDE))
    if functions not in kinds_of(graph):
        lacked = "opcodes" if functions == "opcodes" else "function marked external"
        raise UnreadableError(
            f"it has no {lacked}, unlike the training graphs; export it as they were, or fit "
            "with --set functions=structure"
        )
    clusters, own = _by_degrees(graph, _OWN_LEVELS), _OWN_LEVELS**2
    for number, name in graph.externals.items():
        clusters[number] = own + _hash(name) % (SIDE - own)
    for number, opcodes in graph.opcodes.items() if functions == "opcodes" else ():
        clusters[number] = min_hash(opcodes) % own
    return clusters


def kinds_of(graph: Graph) -> set[Functions]:
    present: dict[Functions, object] = {"names": graph.externals, "opcodes": graph.opcodes}
    return {kind for kind, marks in present.items() if marks}


def min_hash(opcodes: list[str]) -> int:
    """Hash opcodes so that two functions agree as often as their pairs overlap (Jaccard)."""
    return min(map(_pair_hash, pairwise(["", *opcodes])))


def _by_degrees(graph: Graph, levels: int) -> Ints:
    """Cluster functions by out-degree and in-degree, each as 0, 1, 2 to 3, 4 to 7 and so on."""
    degrees = (np.bincount(ends, minlength=graph.size) for ends in (graph.callers, graph.callees))
    made, received = (np.minimum(np.frexp(each)[1], levels - 1) for each in degrees)
    clusters: Ints = (made * levels + received).astype(np.int64)
    return clusters


@lru_cache(maxsize=2**16)
def _pair_hash(pair: tuple[str, str]) -> int:
    return _hash(" ".join(pair).lower())


def _hash(text: str) -> int:
    """Hash text alike in every process, which ``hash`` does not."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="backslashreplace")).digest()[:8])
