"""What openset raises and warns."""

import re
import warnings
from collections.abc import Iterable
from importlib.util import find_spec

from pydantic import ValidationError

# In an address: the password before the host, or a secret among the parameters.
_SECRET = re.compile(r"(://[^\s/:@]*:)[^\s/]+(?=@)|([?&;](?:pass\w*|pwd|token|key)=)[^\s&]+", re.I)


def _without_secrets(message: str) -> str:
    return _SECRET.sub(r"\1\2***", message)


class OpensetError(ValueError):
    """A request was refused. The message names the cause and the remedy."""

    def __init__(self, *args: object) -> None:
        super().__init__(*(_without_secrets(a) if isinstance(a, str) else a for a in args))


class UnreadableError(OpensetError):
    """One input cannot be read; the others can go on."""


class OpensetWarning(UserWarning):
    """The work went on, but the result may not be what the user meant."""


def warn(message: str) -> None:
    warnings.warn(_without_secrets(message), OpensetWarning, stacklevel=2)


def lacking(what: str, extra: str) -> OpensetError:
    return OpensetError(
        f'{what} needs the [{extra}] extra; in a clone, run pip install ".[{extra}]"'
    )


def check_full_install(what: str, package: str = "torch") -> None:
    if not find_spec(package):
        raise OpensetError(
            f"{what} needs {'PyTorch' if package == 'torch' else package}, which the light install "
            "leaves out; in a clone, run pip install ."
        )


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(names: Iterable[object], most: int = 8) -> str:
    """Join names for a one-line message, cut short when there are many."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def sentence(message: str) -> str:
    return f"{message[0].upper()}{message[1:]}."


def cause_of(error: BaseException) -> str:
    """Word another library's exception as a clause of a one-line message."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"])
        text = first["msg"].removeprefix("Value error, ")
        return f"{place}: {text}" if place else text
    lines = str(error).strip().splitlines()
    return lines[0][:200].rstrip(".:") if lines else type(error).__name__
