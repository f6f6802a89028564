"""The parts of a location's text, and how a web address spells the names in it."""

import re
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import quote, unquote

_PARTS = re.compile(r"(?P<root>[^:]+://[^/?#]*)(?P<path>[^?#]*)(?P<rest>.*)", re.DOTALL)
_ESCAPES = re.compile(r"(?:%[0-9a-fA-F]{2})+")
_STRAY_PERCENT = re.compile(r"%(?![0-9a-fA-F]{2})")
_ALLOWED = "!#$%&'()*+,/:;=?@[]"  # in an address, beside letters and digits
_SYNTAX = "%/\\?#"  # which would change the meaning of an address if they were spelled out


class WebAddress(NamedTuple):
    root: str  # the scheme, any user and password, and the host
    path: str
    rest: str  # the query and the fragment, with their marks

    @classmethod
    def of(cls, address: str) -> "WebAddress":
        parts = _PARTS.fullmatch(address)
        assert parts
        return cls(*parts.groups())


def is_web(name: str) -> bool:
    return name.startswith(("http://", "https://"))


def without_query(name: str) -> str:
    """Drop a web address's query. In other stores, a '?' may be part of a name."""
    return name.partition("?")[0] if is_web(name) else name


def own_name(step: str, location: str) -> str:
    """Give the name of the file or folder that one step of a location's path stands for."""
    return unquote(step, errors="surrogateescape") if is_web(location) else step


def stem_of(location: str) -> str:
    """Give a file's name without its suffix, wherever the file lies."""
    return own_name(PurePath(without_query(location)).stem, location)


def escaped(address: str) -> str:
    """Escape what no request may hold, such as spaces. All else stays, as signatures need."""
    root, path, rest = WebAddress.of(address)
    return root + quote(_STRAY_PERCENT.sub("%25", path) + rest, _ALLOWED, errors="surrogateescape")


def readable(path: str) -> str:
    """Spell out the escapes in a web address's path, except those that its meaning depends on."""

    def spelled(escapes: re.Match[str]) -> str:
        try:
            text = unquote(escapes[0], errors="strict")
        except UnicodeDecodeError:
            return escapes[0]
        return "".join(quote(c, "") if c in _SYNTAX or c < " " else c for c in text)

    return _ESCAPES.sub(spelled, path)
