"""Locations such as ``s3://bucket/photos``, through fsspec."""

import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

from openset.base.errors import OpensetError, UnreadableError, cause_of, lacking

T = TypeVar("T")

MAX_BYTES = 2**28

_LOCATION = re.compile(r"[a-z][a-z0-9]+://")
_PAUSES = (0.5, 2)  # seconds before each further try, beside the store's own client's tries
_LONGEST_PAUSE = 30  # that a server may ask for


def is_location(name: str) -> bool:
    return bool(_LOCATION.match(name))


def objects_under(location: str) -> list[str]:
    """List the objects' whole names, in order. The location of one object gives itself."""
    store, root = _store(location)
    try:
        keys = _patiently(location, lambda: store.find(root))
        if not keys and location.startswith("http"):  # a web server's refusal lists as nothing
            keys = _patiently(location, lambda: store.info(root) and (store.find(root) or [root]))
    except UnreadableError as error:
        raise OpensetError(f"cannot list {location}: {error}") from error
    start, root = location.rstrip("/"), root.rstrip("/")
    return sorted(start + key.removeprefix(root) for key in keys if not key.endswith("/"))


def content_of(name: str) -> bytes:
    store, key = _store(name)

    def read() -> bytes:
        with store.open(key, cache_type="none") as file:
            if (file.size or 0) > MAX_BYTES:
                raise UnreadableError(f"over {MAX_BYTES // 2**20} MiB; copy it here first")
            return bytes(file.read(file.size or MAX_BYTES))

    return _patiently(name, read)


def _store(location: str) -> tuple[Any, str]:
    import fsspec

    scheme, _, key = location.partition("://")
    try:
        # Not url_to_fs, which would take the '::' in a file's name for a chain of stores.
        store = fsspec.filesystem(scheme, use_listings_cache=False)
    except (ImportError, TypeError, ValueError) as error:
        if scheme == "s3" and isinstance(error, ImportError):
            raise lacking("s3://", "s3") from error
        raise OpensetError(f"cannot open {scheme}:// ({cause_of(error)}); check it") from error
    return store, location if scheme.startswith("http") else key


def _patiently(name: str, work: Callable[[], T]) -> T:
    """Retry the work. A missing object spoils its own row; a lost connection stops the run."""
    pauses = list(_PAUSES)
    while True:
        try:
            return work()
        except OpensetError:
            raise
        except Exception as error:  # each store's client fails in its own way
            # fsspec calls whatever goes wrong with a web address "not found".
            web = name.startswith("http") and isinstance(error, FileNotFoundError)
            cause = (error.__cause__ or error) if web else error
            status = getattr(cause, "status", None)
            if isinstance(cause, FileNotFoundError) or status in (404, 410):
                raise UnreadableError("no such object; check the path") from error
            if isinstance(cause, PermissionError) or status in (401, 403):
                raise UnreadableError("permission denied; check the credentials") from error
            if not pauses:
                why = f"the server answers {status}" if status else cause_of(cause)
                raise OpensetError(
                    f"cannot reach {name}: {why}; check the connection and credentials, or wait"
                ) from error
            asked = str((getattr(cause, "headers", None) or {}).get("Retry-After", ""))
        time.sleep(max(pauses.pop(0), min(int(asked), _LONGEST_PAUSE) if asked.isdecimal() else 0))
