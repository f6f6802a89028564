"""Locations such as ``s3://bucket/photos``, through fsspec."""

import ftplib
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from openset.base.errors import OpensetError, UnreadableError, cause_of, lacking
from openset.samples.addresses import WebAddress, escaped, is_web, readable

T = TypeVar("T")

MAX_BYTES = 2**28

_LOCATION = re.compile(r"[a-z][a-z0-9]+://")
_PAUSES = (0.5, 2)  # seconds before each further try, beside the store's own client's tries
_LONGEST_PAUSE = 30  # that a server may ask for
_FTP_NOT_LOGGED_IN = "530"

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+://"
_URL = re.compile(rf"(?:\w+::)*{_SCHEME}")  # a chain may start with bare names, as 'simplecache::'
_CHAIN_LINK = re.compile(rf"::(?=(?:\w+::)*{_SCHEME})")
# A user, with any password. The first form has a password in which '/', '?' or '#' is not escaped.
_LOGIN = re.compile(r"\A(?:[^/?#@:\[]*:(?!\d*(?:[/?#]|\Z))[^@]*@(?:[^/?#]*@)?|[^/?#]*@)")
_AZURE_CONTAINER = re.compile(r"(?:abfs|wasb)s?://[^/:@]*@")  # which stands where a user would
_WEB_QUERY = re.compile(r"\?[^#]*")
# Elsewhere these marks also occur in names, as in 'why?.jpg' or the row 'table.npz#7'.
_PARAMETERS = re.compile(r"[?#][\w.&-]+=[^#]*")


def is_location(name: str) -> bool:
    return bool(_LOCATION.match(name))


def without_secrets(location: str) -> str:
    """Remove the user, the password, the query and any fragment of parameters from a URL.

    Each URL of an fsspec chain is treated so. A string that is no URL stays as it is.
    """
    if not _URL.match(location):
        return location
    links = []
    for link in _CHAIN_LINK.split(location):
        scheme, separator, rest = link.partition("://")
        if not _AZURE_CONTAINER.match(link):
            rest = _LOGIN.sub("", rest)
        if is_web(link.lower()):
            rest = _WEB_QUERY.sub("", rest)
        links.append(scheme + separator + _PARAMETERS.sub("", rest))
    return "::".join(links)


def objects_under(location: str) -> list[str]:
    """List the objects' whole names, in order. The location of one object gives itself."""
    lister = _linked_from if is_web(location) else _stored_under
    try:
        return sorted(_patiently(location, lambda: lister(location)))
    except UnreadableError as error:
        raise OpensetError(f"cannot list {without_secrets(location)}: {error}") from error


def _stored_under(location: str) -> list[str]:
    store, root = _store(location)
    keys = [key for key in store.find(root) if not key.endswith("/")]
    if len(keys) == 1 and store.isfile(root):  # FTP lists a file as a folder that holds it
        return [location.rstrip("/")]
    return [location.rstrip("/") + key.removeprefix(root.rstrip("/")) for key in keys]


def _linked_from(address: str) -> list[str]:
    """Follow the links of a web server's index pages. An address with a query names one file."""
    store, root = _store(address)
    _, path, query = WebAddress.of(address)
    if query and path.endswith("/"):
        raise UnreadableError(
            "a query does not carry over to a folder's files; give a list of them"
        )
    links = [] if query else store.find(root)
    if not links:  # a web server's refusal lists as nothing
        store.info(root)
        links = [] if query else store.find(root)
    names = []
    for link in links:
        below, mark, own_query = link.removeprefix(root.rstrip("/")).partition("?")
        if not below.endswith("/"):  # nor is a link that sorts the index page a file
            names.append(address.rstrip("/") + readable(below) + mark + own_query)
    return names if links else [address if query else address.rstrip("/")]


def content_of(name: str) -> bytes:
    def read() -> bytes:
        store, key = _store(name)
        if name.startswith("ftp://"):
            return _retrieved(store.ftp, key)
        with store.open(key, cache_type="none") as file:
            _check_size(file.size or 0)
            return bytes(file.read(file.size or MAX_BYTES))

    return _patiently(name, read)


def _retrieved(connection: ftplib.FTP, path: str) -> bytes:
    """Download a file. To open it, fsspec would first list its whole folder, for every file."""
    content = bytearray()

    def keep(block: bytes) -> None:
        content.extend(block)
        _check_size(len(content))

    with connection:
        connection.retrbinary(f"RETR {path}", keep)
    return bytes(content)


def _check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise UnreadableError(f"over {MAX_BYTES // 2**20} MiB; copy it here first")


def _store(location: str) -> tuple[Any, str]:
    """Connect to a location's store, and give the location's key there."""
    import fsspec

    scheme = location.partition("://")[0]
    try:
        # Not url_to_fs, which would take the '::' in a file's name for a chain of stores.
        kind = fsspec.get_filesystem_class(scheme)
        options, key = _web_request(location) if is_web(location) else _request(kind, location)
        return kind(use_listings_cache=False, **options), key
    except (ImportError, TypeError, ValueError) as error:
        if scheme == "s3" and isinstance(error, ImportError):
            raise lacking("s3://", "s3") from error
        raise OpensetError(f"cannot open {scheme}:// ({_cause(error)}); check it") from error


def _web_request(address: str) -> tuple[dict[str, Any], str]:
    """Keep the client from respelling a query, whether it is given or comes in a redirection."""
    options = {"encoded": "?" in address, "client_kwargs": {"requote_redirect_url": False}}
    return options, escaped(address)


def _request(kind: Any, location: str) -> tuple[dict[str, Any], str]:
    """Part a location into the options of its kind of store, such as the host, and the key."""
    scheme, _, rest = location.partition("://")
    authority, _, path = rest.partition("/")
    root = f"{scheme}://{authority}/"
    if not (options := kind._get_kwargs_from_urls(root)):
        return {}, kind._strip_protocol(location)
    options |= {
        name: unquote(options[name]) for name in ("username", "password") if name in options
    }
    # While it is escaped, a '?' or '#' in a file's name cannot be taken for the end of the path.
    key = kind._strip_protocol(root + quote(path, errors="surrogateescape"))
    return options, unquote(key, errors="surrogateescape")


def _patiently(name: str, work: Callable[[], T]) -> T:
    """Retry the work. A missing object spoils its own row; a lost connection stops the run."""
    pauses = list(_PAUSES)
    while True:
        try:
            return work()
        except OpensetError:
            raise
        except Exception as error:  # each store's client fails in its own way
            cause = _real_cause(error, name)
            status = getattr(cause, "status", None)
            if isinstance(cause, FileNotFoundError) or status in (404, 410):
                raise UnreadableError("no such object; check the path") from error
            if isinstance(cause, PermissionError) or status in (401, 403):
                raise UnreadableError("permission denied; check the credentials") from error
            if not pauses:
                why = f"the server answers {status}" if status else _cause(cause)
                raise OpensetError(
                    f"cannot reach {without_secrets(name)}: {why}; "
                    "check the connection and credentials, or wait"
                ) from error
            asked = str((getattr(cause, "headers", None) or {}).get("Retry-After", ""))
        time.sleep(max(pauses.pop(0), min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else 0))


def _real_cause(error: Exception, name: str) -> BaseException:
    if isinstance(error, ftplib.error_perm):
        is_login = str(error).startswith(_FTP_NOT_LOGGED_IN)
        return PermissionError() if is_login else FileNotFoundError()
    # fsspec calls whatever goes wrong with a web address "not found".
    if is_web(name) and isinstance(error, FileNotFoundError):
        return error.__cause__ or error
    return error


def _cause(error: BaseException) -> str:
    """Word a client's error, which may quote the location."""
    whole = re.sub(rf"{_SCHEME}\S+", lambda url: without_secrets(url[0]), str(error))
    return cause_of(error if whole == str(error) else ValueError(whole))
