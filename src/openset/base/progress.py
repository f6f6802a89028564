"""Reporting the progress of long loops. Nothing is shown unless a front end listens."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

# A listener shows progress. It takes a description and a number of steps (None if that is not
# known), and returns a context manager, whose value is a function to call after each step.
Listener = Callable[[str, int | None], AbstractContextManager[Callable[[], None]]]

_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


@contextmanager
def listening(listener: Listener | None) -> Iterator[None]:
    """Send the progress of all work inside the ``with`` block to a listener.

    Parameters
    ----------
    listener : Listener or None
        The function that shows each task, such as by a progress bar. None shows nothing.
    """
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def task(description: str, total: int | None = None) -> AbstractContextManager[Callable[[], None]]:
    """Announce a piece of work that lasts as long as a ``with`` block.

    Parameters
    ----------
    description : str
        What is being done, such as "Encoding".
    total : int, optional
        The number of steps, if it is known.

    Returns
    -------
    context manager
        It gives a function without arguments, which the caller calls after each step.
    """
    listener = _listener.get()
    return listener(description, total) if listener else nullcontext(lambda: None)


def track(items: Iterable[T], description: str, total: int | None = None) -> Iterator[T]:
    """Loop over items, and report one step of progress for each.

    Parameters
    ----------
    items : iterable
        What to loop over.
    description : str
        What is being done, such as "Encoding".
    total : int, optional
        The number of items. It is used only if ``items`` has no length.

    Yields
    ------
    object
        Each item, in order. It counts as done when the next one is asked for.
    """
    with task(description, len(items) if isinstance(items, Collection) else total) as advance:
        for item in items:
            yield item
            advance()
