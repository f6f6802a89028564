"""A call graph as arrays, and the builder that every reader fills."""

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
    """It holds each call once, between functions numbered from 0 that all take part in a call."""

    callers: Ints
    callees: Ints
    size: int
    externals: Mapping[int, str] = field(default_factory=dict)  # the names of library functions
    opcodes: Mapping[int, list[str]] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        pairs: Ints,
        externals: Mapping[int, str] | None = None,
        opcodes: Mapping[int, list[str]] | None = None,
    ) -> Self:
        """Make a graph from (calls, 2) numbers of any kind, which the two mappings use too."""
        if not len(pairs):
            raise UnreadableError("the graph has no calls; export it again")
        if len(pairs) > MAX_CALLS:
            raise UnreadableError(TOO_MANY_CALLS)
        given, numbers = np.unique(pairs.ravel(), return_inverse=True)
        calls = np.sort(numbers[::2] * len(given) + numbers[1::2])
        callers, callees = np.divmod(calls[np.diff(calls, prepend=-1) > 0], len(given))
        kept = list(enumerate(given.tolist())) if externals or opcodes else []
        return cls(
            callers,
            callees,
            len(given),
            {new: externals[old] for new, old in kept if externals and old in externals},
            {new: opcodes[old] for new, old in kept if opcodes and old in opcodes},
        )


class Builder:
    """Functions are known by the ids that their file gives them."""

    def __init__(self) -> None:
        self._numbers: dict[Hashable, int] = {}
        self._ends = array("i")
        self._externals: dict[int, str] = {}
        self._opcodes: dict[int, list[str]] = {}
        self._undirected = False

    def call(self, caller: Hashable, callee: Hashable, *, directed: bool = True) -> None:
        numbers = self._numbers
        ends = numbers.setdefault(caller, len(numbers)), numbers.setdefault(callee, len(numbers))
        self._ends.extend(ends if directed else ends + ends[::-1])
        self._undirected |= not directed
        if len(self._ends) > 2 * MAX_CALLS:
            raise UnreadableError(TOO_MANY_CALLS)

    def function(self, key: Hashable, attributes: Mapping[str, object]) -> None:
        """Note a function. Only ``external``, ``name`` or ``label``, and ``opcodes`` count."""
        number = self._numbers.setdefault(key, len(self._numbers))
        if number > MAX_CALLS:
            raise UnreadableError(TOO_MANY_CALLS)
        given: dict[str, Any] = {str(name).lower(): value for name, value in attributes.items()}
        if str(given.get("external")).strip().lower() in _TRUE:
            self._externals[number] = str(given.get("name") or given.get("label") or key)
        elif (opcodes := given.get("opcodes")) is not None:
            several = isinstance(opcodes, list | tuple | np.ndarray)
            if codes := _OPCODE.findall(" ".join(map(str, opcodes if several else [opcodes]))):
                self._opcodes[number] = codes

    def graph(self) -> Graph:
        if self._undirected:
            warn("some graphs are undirected, so each of their edges counts as a call both ways")
        pairs = np.frombuffer(self._ends, np.intc).reshape(-1, 2)
        return Graph.of(pairs, self._externals, self._opcodes)


def fault_on(line: int, cause: str, remedy: str = "export it again") -> UnreadableError:
    return UnreadableError(f"{cause} on line {line}; {remedy}")
