"""Taking web addresses apart, and escaping and unescaping the names of the files in them."""

import re
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import quote, unquote

_PARTS = re.compile(r"(?P<root>[^:]+://[^/?#]*)(?P<path>[^?#]*)(?P<rest>.*)", re.DOTALL)
_ESCAPES = re.compile(r"(?:%[0-9a-fA-F]{2})+")
_STRAY_PERCENT = re.compile(r"%(?![0-9a-fA-F]{2})")
_ALLOWED_IN_ADDRESS = "!#$%&'()*+,/:;=?@[]"  # beside letters and digits
_SYNTAX_CHARACTERS = "%/\\?#"  # unescaping these would change the meaning of an address


class WebAddress(NamedTuple):
    """The three parts of a web address, which give the address back when they are joined.

    Attributes
    ----------
    root : str
        The scheme, any user and password, and the host.
    path : str
        The path from its first slash on, or "".
    query_and_fragment : str
        Everything from the first '?' or '#' on, or "".
    """

    root: str
    path: str
    query_and_fragment: str

    @classmethod
    def of(cls, address: str) -> "WebAddress":
        """Split an address, without changing any character.

        Parameters
        ----------
        address : str
            An address that starts with a scheme, such as ``https://``.

        Returns
        -------
        WebAddress
            Its three parts.
        """
        parts = _PARTS.fullmatch(address)
        assert parts
        return cls(*parts.groups())


def is_web(name: str) -> bool:
    """Tell whether a name is a web address.

    Parameters
    ----------
    name : str
        A path, or a remote location of any kind.

    Returns
    -------
    bool
        True if it starts with ``http://`` or ``https://``.
    """
    return name.startswith(("http://", "https://"))


def without_query(name: str) -> str:
    """Drop the query from a web address.

    Parameters
    ----------
    name : str
        A path, or a remote location of any kind.

    Returns
    -------
    str
        A web address up to its '?'. Anything else is unchanged, since a '?' may there be part of a
        file's name.
    """
    return name.partition("?")[0] if is_web(name) else name


def unescape_name(step: str, location: str) -> str:
    """Find the name of the file or folder that one step of a path stands for.

    Parameters
    ----------
    step : str
        The text between two separators of the path.
    location : str
        The whole path or its start, which shows whether it is a web address.

    Returns
    -------
    str
        The step with escapes such as ``%20`` decoded. Outside a web address it is unchanged.
    """
    return unquote(step, errors="surrogateescape") if is_web(location) else step


def stem_of(location: str) -> str:
    """Find a file's name without its suffix, wherever the file lies.

    Parameters
    ----------
    location : str
        The file's path or remote location.

    Returns
    -------
    str
        The bare name, such as 'my parts' for ``https://host/my%20parts.csv?v=2``.
    """
    return unescape_name(PurePath(without_query(location)).stem, location)


def escape_address(address: str) -> str:
    """Escape the characters that a web request may not hold, such as spaces.

    Parameters
    ----------
    address : str
        A web address, which may already be escaped in whole or in part.

    Returns
    -------
    str
        The address to request. Existing escapes stay as they are, since a signature may depend on
        them.
    """
    root, path, query_and_fragment = WebAddress.of(address)
    return root + quote(
        _STRAY_PERCENT.sub("%25", path) + query_and_fragment,
        _ALLOWED_IN_ADDRESS,
        errors="surrogateescape",
    )


def unescape_path(path: str) -> str:
    """Decode the escapes in the path of a web address, so that people can read it.

    Parameters
    ----------
    path : str
        The path, without any query.

    Returns
    -------
    str
        The decoded path. Control characters, characters such as '/' and '?' that would change its
        meaning, and bytes that are not UTF-8 stay escaped.
    """

    def unescape(escapes: re.Match[str]) -> str:
        """Decode a run of escapes together, since one letter may take several."""
        try:
            text = unquote(escapes[0], errors="strict")
        except UnicodeDecodeError:
            return escapes[0]
        return "".join(
            quote(char, "") if char in _SYNTAX_CHARACTERS or char < " " else char for char in text
        )

    return _ESCAPES.sub(unescape, path)
