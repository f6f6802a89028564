"""The errors that openset raises, the warnings that it gives, and helpers to word them."""

import re
import warnings
from collections.abc import Iterable
from importlib.util import find_spec

from pydantic import ValidationError

# This matches a secret in a URL: the password before the host, or one of the query's parameters.
_SECRET = re.compile(r"(://[^\s/:@]*:)[^\s/]+(?=@)|([?&;](?:pass\w*|pwd|token|key)=)[^\s&]+", re.I)
_LONGEST_CAUSE = 200  # characters of another library's message that are quoted


def _without_secrets(message: str) -> str:
    return _SECRET.sub(r"\1\2***", message)


class OpensetError(ValueError):
    """The error that openset raises when it cannot do what was asked.

    It means that something about the request can be put right: a file is missing or damaged, a
    setting is out of range, or the samples do not suit the model. The message is one line, which
    names the cause and then the remedy, so it can be shown to a user as it is. It is a
    ``ValueError``, so code that catches scikit-learn's errors for bad input catches this too.

    Parameters
    ----------
    *args : object
        The message, as for any exception. A password or token in a URL is replaced by ``***``.

    See Also
    --------
    OpensetWarning : Given when the work can go on.

    Examples
    --------
    >>> import openset
    >>> try:
    ...     openset.load("missing.openset")
    ... except openset.OpensetError as error:
    ...     print(error)
    the model missing.openset does not exist; give a file made by 'openset fit'
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*(_without_secrets(arg) if isinstance(arg, str) else arg for arg in args))


class UnreadableError(OpensetError):
    """The error for one input that cannot be read. The work can go on with the other inputs.

    The message leaves out the input's name, which the caller shows beside it. It becomes the
    ``error`` of that input's verdict.
    """


class OpensetWarning(UserWarning):
    """The warning that openset gives when it goes on, but the result may not be what was meant.

    For example, some training files could not be read, or there are too few samples to keep the
    false-alarm rate that was asked for. The message is one line. It is a ``UserWarning``, so
    Python's ``warnings`` module can silence it, or turn it into an error.

    See Also
    --------
    OpensetError : Raised when the work cannot go on.

    Examples
    --------
    Nine samples are too few for a false-alarm rate of 5%. Here that warning is turned into an
    error. To silence it, write "ignore" in place of "error".

    >>> import warnings
    >>> import numpy as np
    >>> from openset import OneClassDetector, OpensetWarning
    >>> X = np.random.default_rng(0).normal(size=(9, 2))
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", OpensetWarning)
    ...     try:
    ...         OneClassDetector(false_alarm=0.05).fit(X)
    ...     except OpensetWarning as warning:
    ...         print(warning)
    with only 9 samples to set the threshold by, the lowest false-alarm rate is ...
    """


def warn(message: str) -> None:
    """Give an ``OpensetWarning``.

    Parameters
    ----------
    message : str
        One line that starts in lower case and has no full stop. Secrets in URLs are hidden.
    """
    warnings.warn(_without_secrets(message), OpensetWarning, stacklevel=2)


def missing_extra_error(what: str, extra: str) -> OpensetError:
    """Make the error for a feature whose optional packages are not installed.

    Parameters
    ----------
    what : str
        The feature, as the subject of the message, such as "Parquet" or "--ray".
    extra : str
        The name of the extra in ``pyproject.toml`` that installs the packages.

    Returns
    -------
    OpensetError
        The error, for the caller to raise.
    """
    install = "." if find_spec("torch") else "./lite"  # the full install, or the light one
    return OpensetError(
        f"{what} needs the [{extra}] extra; "
        f'in your copy of openset\'s source, run pip install "{install}[{extra}]"'
    )


def check_full_install(what: str, package: str = "torch") -> None:
    """Refuse a feature that needs a package which the light install leaves out.

    Parameters
    ----------
    what : str
        The feature, as the subject of the message.
    package : str, default="torch"
        The name by which the package is imported. It is looked for, but not imported.

    Raises
    ------
    OpensetError
        If the package is not installed.
    """
    if not find_spec(package):
        name = "PyTorch" if package == "torch" else package
        raise OpensetError(
            f"{what} needs {name}, which the light install leaves out; "
            "in your copy of openset's source, run pip install ."
        )


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Write a count with its noun, in the singular or the plural.

    Parameters
    ----------
    count : int
        How many there are.
    noun : str
        The singular.
    plural : str, optional
        The plural, if it is not the singular with an "s".

    Returns
    -------
    str
        The count, with commas between the thousands, and the noun.

    Examples
    --------
    >>> counted(1, "image"), counted(1200, "class", "classes")
    ('1 image', '1,200 classes')
    """
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {plural or noun + 's'}"


def listed(names: Iterable[object], most: int = 8) -> str:
    """Join names for a one-line message, and cut the list short if it is long.

    Parameters
    ----------
    names : iterable
        The things to name, in order. Each is written with ``str``.
    most : int, default=8
        How many are named before the rest are only counted.

    Returns
    -------
    str
        The names with commas between them.

    Examples
    --------
    >>> listed(["cat", "dog", "fox", "hen"], most=2)
    'cat, dog and 2 more'
    """
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def sentence(message: str) -> str:
    """Turn a message into a sentence that can stand alone.

    Parameters
    ----------
    message : str
        A message that is not empty, worded as errors and warnings are.

    Returns
    -------
    str
        The message with a capital letter and a full stop.
    """
    return f"{message[0].upper()}{message[1:]}."


def cause_of(error: BaseException) -> str:
    """Word another library's exception so that it fits inside a one-line message.

    Parameters
    ----------
    error : BaseException
        The exception that was caught.

    Returns
    -------
    str
        The system's reason for an ``OSError``, the first complaint of a pydantic error, or else
        the start of the exception's first line. An exception without a message gives its type.

    Examples
    --------
    >>> cause_of(OSError(28, "No space left on device"))
    'no space left on device'
    """
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        place = ".".join(str(part) for part in first["loc"])
        text = first["msg"].removeprefix("Value error, ")
        return f"{place}: {text}" if place else text
    lines = str(error).strip().splitlines()
    return lines[0][:_LONGEST_CAUSE].rstrip(".:") if lines else type(error).__name__
