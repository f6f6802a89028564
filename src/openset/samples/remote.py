"""Listing and downloading files at remote locations such as ``s3://bucket/photos``, with fsspec.

A "store" is whatever serves such a location: an object store, a web server or an FTP server.
"""

import ftplib
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar
from urllib.parse import quote, unquote

from openset.base.errors import OpensetError, UnreadableError, cause_of, missing_extra_error
from openset.samples.addresses import WebAddress, escape_address, is_web, unescape_path

T = TypeVar("T")

MAX_BYTES = 2**28  # the size of the largest object that is downloaded

_LOCATION = re.compile(r"[a-z][a-z0-9]+://")
_PAUSES = (0.5, 2)  # seconds before each retry; the store's client may retry by itself too
_LONGEST_PAUSE = 30  # seconds that a server may ask to be waited for
_FTP_NOT_LOGGED_IN = "530"

_SCHEME = r"[A-Za-z][A-Za-z0-9+.-]+://"
_URL = re.compile(rf"(?:\w+::)*{_SCHEME}")  # a chain may start with bare names, as 'simplecache::'
_CHAIN_LINK = re.compile(rf"::(?=(?:\w+::)*{_SCHEME})")
# A user, with any password. The first form has a password in which '/', '?' or '#' is not escaped.
_LOGIN = re.compile(r"\A(?:[^/?#@:\[]*:(?!\d*(?:[/?#]|\Z))[^@]*@(?:[^/?#]*@)?|[^/?#]*@)")
_AZURE_CONTAINER = re.compile(r"(?:abfs|wasb)s?://[^/:@]*@")  # its name stands in a user's place
_WEB_QUERY = re.compile(r"\?[^#]*")
# Only '?name=' and '#name=' count, since the marks also occur in names, as in 'why?.jpg' or the row
# 'table.npz#7'.
_PARAMETERS = re.compile(r"[?#][\w.&-]+=[^#]*")


def is_location(name: str) -> bool:
    """Tell whether a name is a remote location rather than a local path.

    Parameters
    ----------
    name : str
        A path or an address, as the user wrote it.

    Returns
    -------
    bool
        True if it starts with a scheme, such as ``s3://`` or ``https://``.
    """
    return bool(_LOCATION.match(name))


def without_secrets(location: str) -> str:
    """Remove the user, the password, the query and any fragment of parameters from a URL.

    Parameters
    ----------
    location : str
        A URL, or an fsspec chain of URLs joined by '::', of which each is cleaned.

    Returns
    -------
    str
        The location in a form that is safe to show and store. A string that is no URL is unchanged.

    Examples
    --------
    >>> without_secrets("https://ann:secret@example.org/1.jpg?token=abc")
    'https://example.org/1.jpg'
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
    """List the files at any depth below a remote location.

    Parameters
    ----------
    location : str
        A remote folder, or a single remote file.

    Returns
    -------
    list of str
        The files' full locations, sorted. A single file gives its own location.

    Raises
    ------
    OpensetError
        If the store cannot be reached, or refuses the listing.
    """
    lister = _list_web_folder if is_web(location) else _list_store
    try:
        return sorted(_with_retries(location, lambda: lister(location)))
    except UnreadableError as error:
        raise OpensetError(f"cannot list {without_secrets(location)}: {error}") from error


def _list_store(location: str) -> list[str]:
    store, root = _connect(location)
    keys = [key for key in store.find(root) if not key.endswith("/")]
    if len(keys) == 1 and store.isfile(root):  # FTP lists a file as a folder that holds it
        return [location.rstrip("/")]
    return [location.rstrip("/") + key.removeprefix(root.rstrip("/")) for key in keys]


def _list_web_folder(address: str) -> list[str]:
    """Follow the links of a web server's index pages. An address with a query names one file."""
    store, root = _connect(address)
    parts = WebAddress.of(address)
    query = parts.query_and_fragment
    if query and parts.path.endswith("/"):
        raise UnreadableError(
            "the part after '?' cannot be applied to the files in a folder; "
            "give a table that lists their full addresses"
        )
    links = [] if query else store.find(root)
    if not links:  # a refusal also gives an empty listing, but ``info`` raises an error for it
        store.info(root)
        links = [] if query else store.find(root)
    names = []
    for link in links:
        below, mark, own_query = link.removeprefix(root.rstrip("/")).partition("?")
        if not below.endswith("/"):  # or else it is a folder, or a link that sorts the index page
            names.append(address.rstrip("/") + unescape_path(below) + mark + own_query)
    if links:
        return names
    # With no links to follow, the address is that of a single file.
    return [address if query else address.rstrip("/")]


def content_of(name: str) -> bytes:
    """Download a remote file, trying again if the connection fails.

    Parameters
    ----------
    name : str
        The file's full location.

    Returns
    -------
    bytes
        Its whole content.

    Raises
    ------
    UnreadableError
        If the file is missing, may not be read, or is larger than ``MAX_BYTES``.
    OpensetError
        If the store cannot be reached.
    """

    def read() -> bytes:
        store, key = _connect(name)
        if name.startswith("ftp://"):
            return _download_by_ftp(store.ftp, key)
        with store.open(key, cache_type="none") as file:
            _check_size(file.size or 0)
            return bytes(file.read(file.size or MAX_BYTES))

    return _with_retries(name, read)


def _download_by_ftp(connection: ftplib.FTP, path: str) -> bytes:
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


def _connect(location: str) -> tuple[Any, str]:
    """Connect to a location's store. Return the file system, and the location's key in it."""
    import fsspec

    scheme = location.partition("://")[0]
    try:
        # Not url_to_fs, which would take the '::' in a file's name for a chain of stores.
        store_class = fsspec.get_filesystem_class(scheme)
        options, key = (
            _web_request(location) if is_web(location) else _store_request(store_class, location)
        )
        return store_class(use_listings_cache=False, **options), key
    except (ImportError, TypeError, ValueError) as error:
        if scheme == "s3" and isinstance(error, ImportError):
            raise missing_extra_error("s3://", "s3") from error
        raise OpensetError(
            f"cannot open {scheme}:// ({_cause_without_secrets(error)}); check it"
        ) from error


def _web_request(address: str) -> tuple[dict[str, Any], str]:
    """Find the client's options for a web address, and the address to request.

    The options keep the client from re-escaping a query, whether it is given or comes in a
    redirection.
    """
    options = {"encoded": "?" in address, "client_kwargs": {"requote_redirect_url": False}}
    return options, escape_address(address)


def _store_request(store_class: Any, location: str) -> tuple[dict[str, Any], str]:
    """Split a location into the options for its store, such as the host, and the key there."""
    scheme, _, rest = location.partition("://")
    authority, _, path = rest.partition("/")
    root = f"{scheme}://{authority}/"
    if not (options := store_class._get_kwargs_from_urls(root)):
        return {}, store_class._strip_protocol(location)
    options |= {
        name: unquote(options[name]) for name in ("username", "password") if name in options
    }
    # While it is escaped, a '?' or '#' in a file's name cannot be taken for the end of the path.
    key = store_class._strip_protocol(root + quote(path, errors="surrogateescape"))
    return options, unquote(key, errors="surrogateescape")


def _with_retries(name: str, work: Callable[[], T]) -> T:
    """Run ``work``, and retry it after a failure that may pass.

    A missing or forbidden object raises ``UnreadableError``, which affects only that sample. A lost
    connection raises ``OpensetError``, which stops the run.
    """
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
                why = f"the server answers {status}" if status else _cause_without_secrets(cause)
                raise OpensetError(
                    f"cannot reach {without_secrets(name)}: {why}; "
                    "check the connection and credentials, or wait"
                ) from error
            retry_after = str((getattr(cause, "headers", None) or {}).get("Retry-After", ""))
        requested_pause = min(int(retry_after), _LONGEST_PAUSE) if retry_after.isdecimal() else 0
        time.sleep(max(pauses.pop(0), requested_pause))


def _real_cause(error: Exception, name: str) -> BaseException:
    """Translate the errors of FTP and web clients into ones that tell what went wrong."""
    if isinstance(error, ftplib.error_perm):
        is_login = str(error).startswith(_FTP_NOT_LOGGED_IN)
        return PermissionError() if is_login else FileNotFoundError()
    # fsspec calls whatever goes wrong with a web address "not found".
    if is_web(name) and isinstance(error, FileNotFoundError):
        return error.__cause__ or error
    return error


def _cause_without_secrets(error: BaseException) -> str:
    """Describe a client's error, and remove the secrets from any location that it quotes."""
    cleaned = re.sub(rf"{_SCHEME}\S+", lambda url: without_secrets(url[0]), str(error))
    return cause_of(error if cleaned == str(error) else ValueError(cleaned))
