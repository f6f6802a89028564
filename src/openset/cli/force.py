"""The flag ``--force``, which every command that writes a file takes."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any

from typer import Option

from openset.base.forcing import forced

_Force = Annotated[
    bool,
    Option(
        "--force",
        help="Let an output replace a file that this command did not write. "
        "Inputs and folders are never replaced, and sorting replaces nothing.",
    ),
]


def with_force(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the flag ``--force``, which then holds for every file that it writes.

    Parameters
    ----------
    command : callable
        The function of a command, which has no parameter ``force`` of its own.

    Returns
    -------
    callable
        The same command, with that flag after its others.
    """

    @wraps(command)
    def run(*, force: bool, **arguments: Any) -> None:
        with forced(force):
            command(**arguments)

    # Typer makes a command's flags from its signature.
    flag = inspect.Parameter(
        "force", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=_Force
    )
    parameters = [*inspect.signature(command).parameters.values(), flag]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return run
