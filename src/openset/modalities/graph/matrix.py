"""Turning a call graph of any size into a matrix that no renumbering of its functions changes.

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

# What tells functions apart: only their numbers of calls, also the names of library functions, or
# also the opcodes of the program's own. A function that lacks a detail goes by its calls.
Functions = Literal["structure", "names", "opcodes"]

SIDE = 64  # the number of clusters
# Where library functions have names, 6 x 6 clusters are left for the program's own functions.
_OWN_LEVELS = 6  # the levels of out-degree, and likewise of in-degree


def call_matrix(graph: Graph, functions: Functions) -> Floats:
    """Count the calls between clusters of functions, which gives a graph's embedding.

    Parameters
    ----------
    graph : Graph
        The call graph.
    functions : {"structure", "names", "opcodes"}
        What puts a function in its cluster. With "structure" it is how many functions it calls
        and is called by. With "names", library functions go by their names instead. With
        "opcodes", the program's own functions also go by their instructions.

    Returns
    -------
    ndarray of float32, of shape (SIDE * SIDE,)
        The flattened matrix, with the callers' clusters as its rows.

    Raises
    ------
    UnreadableError
        If the graph lacks the names or the opcodes that ``functions`` asks for.

    Examples
    --------
    >>> one = Graph.of(np.array([[0, 1], [0, 2], [2, 1]]))
    >>> renumbered = Graph.of(np.array([[9, 5], [9, 7], [7, 5]]))
    >>> np.array_equal(call_matrix(one, "structure"), call_matrix(renumbered, "structure"))
    True
    """
    clusters = _cluster_functions(graph, functions)
    cells = clusters[graph.callers] * SIDE + clusters[graph.callees]
    return np.log1p(np.bincount(cells, minlength=SIDE**2)).astype(np.float32)


def _cluster_functions(graph: Graph, functions: Functions) -> Ints:
    """Give each function the number of its cluster, in the way that ``call_matrix`` describes."""
    if functions == "structure":
        return _cluster_by_degrees(graph, math.isqrt(SIDE))
    if functions not in details_of(graph):
        lacked = "opcodes" if functions == "opcodes" else "function marked external"
        raise UnreadableError(
            f"it has no {lacked}, unlike the training graphs; export it as they were, or fit "
            "with --set functions=structure"
        )
    clusters = _cluster_by_degrees(graph, _OWN_LEVELS)
    own_clusters = _OWN_LEVELS**2
    for number, name in graph.externals.items():
        clusters[number] = own_clusters + _hash(name) % (SIDE - own_clusters)
    if functions == "opcodes":
        for number, opcodes in graph.opcodes.items():
            clusters[number] = min_hash(opcodes) % own_clusters
    return clusters


def details_of(graph: Graph) -> set[Functions]:
    """Tell which details of its functions a graph has, beyond their calls.

    Parameters
    ----------
    graph : Graph
        The call graph.

    Returns
    -------
    set of str
        "names" if it has a library function, and "opcodes" if a function has opcodes.
    """
    present: dict[Functions, object] = {"names": graph.externals, "opcodes": graph.opcodes}
    return {kind for kind, marks in present.items() if marks}


def min_hash(opcodes: list[str]) -> int:
    """Hash a function's instructions so that similar functions are likely to get one value.

    This is MinHash over the pairs of consecutive opcodes. The chance that two functions agree is
    the Jaccard overlap of their sets of pairs.

    Parameters
    ----------
    opcodes : list of str
        At least one opcode, in the order of the code. Capitals make no difference.

    Returns
    -------
    int
        A hash of 64 bits.
    """
    # The empty start gives even a single opcode a pair.
    return min(map(_pair_hash, pairwise(["", *opcodes])))


def _cluster_by_degrees(graph: Graph, levels: int) -> Ints:
    """Cluster functions by out-degree and in-degree, each as 0, 1, 2 to 3, 4 to 7 and so on."""
    degrees = (np.bincount(ends, minlength=graph.size) for ends in (graph.callers, graph.callees))
    # The exponent that frexp gives for a whole number is its count of binary digits.
    out_level, in_level = (np.minimum(np.frexp(degree)[1], levels - 1) for degree in degrees)
    clusters: Ints = (out_level * levels + in_level).astype(np.int64)
    return clusters


@lru_cache(maxsize=2**16)
def _pair_hash(pair: tuple[str, str]) -> int:
    return _hash(" ".join(pair).lower())


def _hash(text: str) -> int:
    """Hash text to the same value in every process, which Python's ``hash`` does not do."""
    return int.from_bytes(hashlib.sha256(text.encode(errors="backslashreplace")).digest()[:8])
