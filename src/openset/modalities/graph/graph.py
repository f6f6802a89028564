"""A call graph as arrays, and the builder that the reader of every format fills."""

import re
from array import array
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from openset.base.arrays import Ints
from openset.base.errors import UnreadableError, warn

MAX_CALLS = 5_000_000
TOO_MANY_CALLS = f"over {MAX_CALLS:,} calls or functions, the limit for one graph; split it"

_TRUE = ("1", "true", "yes")
_OPCODE = re.compile(r"[^\s,;'\"\[\]]+")


@dataclass(frozen=True)
class Graph:
    """A program's functions, and which of them call which.

    The functions are numbered from 0, and all of them take part in a call. Each pair of a caller
    and a callee is held once.

    Attributes
    ----------
    callers : ndarray of int, of shape (n_calls,)
        The calling function of each call, in ascending order.
    callees : ndarray of int, of shape (n_calls,)
        The called function of each call.
    size : int
        The number of functions.
    externals : mapping of int to str
        The names of the library functions, by their numbers, if the file marks any.
    opcodes : mapping of int to list of str
        The instructions of the program's own functions, by their numbers, if the file has any.
    """

    callers: Ints
    callees: Ints
    size: int
    externals: Mapping[int, str] = field(default_factory=dict)
    opcodes: Mapping[int, list[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        pairs: Ints,
        externals: Mapping[int, str] | None = None,
        opcodes: Mapping[int, list[str]] | None = None,
    ) -> Self:
        """Make a graph from calls between functions that have any integers as their ids.

        Parameters
        ----------
        pairs : ndarray of int, of shape (n_calls, 2)
            The ids of each call's caller and callee. A call may be repeated.
        externals : mapping of int to str, optional
            The names of the library functions, by their ids.
        opcodes : mapping of int to list of str, optional
            The instructions of the other functions, by their ids.

        Returns
        -------
        Graph
            The graph, with its functions numbered in the order of their ids.

        Raises
        ------
        UnreadableError
            If there are no calls, or more than ``MAX_CALLS``.

        Examples
        --------
        >>> graph = Graph.of(np.array([[10, 30], [10, 20], [10, 30]]))
        >>> graph.size, graph.callers.tolist(), graph.callees.tolist()
        (3, [0, 0], [1, 2])
        """
        if not len(pairs):
            raise UnreadableError("the graph has no calls; export it again")
        if len(pairs) > MAX_CALLS:
            raise UnreadableError(TOO_MANY_CALLS)
        ids, numbers = np.unique(pairs.ravel(), return_inverse=True)
        # Each call is coded as one integer, so that sorting brings its repeats together.
        calls = np.sort(numbers[::2] * len(ids) + numbers[1::2])
        distinct = calls[np.diff(calls, prepend=-1) > 0]
        callers, callees = np.divmod(distinct, len(ids))
        renumbered = list(enumerate(ids.tolist())) if externals or opcodes else []
        return cls(
            callers,
            callees,
            len(ids),
            {new: externals[old] for new, old in renumbered if externals and old in externals},
            {new: opcodes[old] for new, old in renumbered if opcodes and old in opcodes},
        )


class CallGraphBuilder:
    """A call graph that is being read. Functions are known by the ids that their file uses."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._ends = array("i")  # caller, callee, caller, callee and so on
        self._externals: dict[int, str] = {}
        self._opcodes: dict[int, list[str]] = {}
        self._undirected = False

    def add_call(self, caller: Hashable, callee: Hashable, *, directed: bool = True) -> None:
        """Add a call. Its two functions need not have been added.

        Parameters
        ----------
        caller : hashable
            The id of the calling function.
        callee : hashable
            The id of the called function.
        directed : bool, default=True
            Whether the edge has a direction. If not, it counts as a call both ways.

        Raises
        ------
        UnreadableError
            If the graph now has more than ``MAX_CALLS`` calls.
        """
        numbers = self._numbers
        ends = numbers.setdefault(caller, len(numbers)), numbers.setdefault(callee, len(numbers))
        self._ends.extend(ends if directed else ends + ends[::-1])
        self._undirected |= not directed
        if len(self._ends) > 2 * MAX_CALLS:
            raise UnreadableError(TOO_MANY_CALLS)

    def add_function(self, key: Hashable, attributes: Mapping[str, object]) -> None:
        """Note what a file says about a function. One that takes part in no call is dropped later.

        Parameters
        ----------
        key : hashable
            The function's id.
        attributes : mapping of str to object
            Its attributes, whose names may be in capitals. If ``external`` is true, it is a library
            function, and its ``name``, ``label`` or id is kept. Otherwise its ``opcodes`` are kept.

        Raises
        ------
        UnreadableError
            If the graph has too many functions.
        """
        number = self._numbers.setdefault(key, len(self._numbers))
        if number > MAX_CALLS:
            raise UnreadableError(TOO_MANY_CALLS)
        values: dict[str, Any] = {str(name).lower(): value for name, value in attributes.items()}
        if str(values.get("external")).strip().lower() in _TRUE:
            self._externals[number] = str(values.get("name") or values.get("label") or key)
        elif values.get("opcodes") is not None:
            opcodes = _split_opcodes(values["opcodes"])
            if opcodes:
                self._opcodes[number] = opcodes

    def graph(self) -> Graph:
        """Finish the graph, with a warning if any edge was undirected.

        Returns
        -------
        Graph
            The functions and calls that were added.

        Raises
        ------
        UnreadableError
            If no call was added.
        """
        if self._undirected:
            warn("some graphs are undirected, so each of their edges counts as a call both ways")
        pairs = np.frombuffer(self._ends, np.intc).reshape(-1, 2)
        return Graph.of(pairs, self._externals, self._opcodes)


def _split_opcodes(value: object) -> list[str]:
    """List the opcodes in an attribute, which is a list or else text with separators."""
    parts = value if isinstance(value, list | tuple | np.ndarray) else [value]
    return _OPCODE.findall(" ".join(map(str, parts)))


def error_on_line(line: int, cause: str, remedy: str = "export it again") -> UnreadableError:
    """Make the error for a graph's file that goes wrong at a certain line.

    Parameters
    ----------
    line : int
        The line's number, counted from 1.
    cause : str
        What was found there, such as "truncated XML".
    remedy : str, default="export it again"
        What the user can do.

    Returns
    -------
    UnreadableError
        The error, for the caller to raise.
    """
    return UnreadableError(f"{cause} on line {line}; {remedy}")
