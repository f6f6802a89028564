"""Long loops report here. Nothing is shown unless a front end listens."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# Given a description and a number of steps (None if not known), opens a task that is advanced
# one step a call.
Listener = Callable[[str, int | None], AbstractContextManager[Callable[[], None]]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def task(description: str, total: int | None = None) -> AbstractContextManager[Callable[[], None]]:
    listener = _listener.get()
    return listener(description, total) if listener else nullcontext(lambda: None)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    with task(description, len(items) if isinstance(items, Collection) else total) as advance:
        for item in items:
            yield item
            advance()
