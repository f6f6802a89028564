"""Opening and parsing an annotation file, and wording what goes wrong with it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

from openset.base.errors import OpensetError, cause_of
from openset.samples.files import open_file

MAX_BYTES = 2**30  # the size of the largest annotation file that is read

_OUTLINES = ("segmentation", "keypoints", "points", "rle")  # these would fill the memory


@contextmanager
def reading(file: str, kind: str) -> Iterator[bytes]:
    """Read an annotation file, and turn any error in the ``with`` block into a refusal.

    Parameters
    ----------
    file : str
        The file's path or remote location.
    kind : str
        What the file is expected to be, for the message, such as "JSON".

    Yields
    ------
    bytes
        The file's whole content.

    Raises
    ------
    OpensetError
        If the file cannot be read, is larger than ``MAX_BYTES``, or the block raises any exception.
    """
    try:
        with open_file(file) as stream:
            if stream.seek(0, os.SEEK_END) > MAX_BYTES:
                raise ValueError(f"it is over {MAX_BYTES // 2**30} GiB")
            stream.seek(0)
            content = stream.read()
        yield content
    except Exception as error:  # any shape of JSON or YAML may stand where a list is expected
        raise unreadable_error(file, kind, error) from error


def unreadable_error(file: str, kind: str, error: Exception) -> OpensetError:
    """Make the refusal for an annotation file that makes no sense.

    Parameters
    ----------
    file : str
        The file's path or remote location.
    kind : str
        What the file was expected to be.
    error : Exception
        What went wrong in reading it. A ``KeyError`` is worded as a missing field.

    Returns
    -------
    OpensetError
        The error, for the caller to raise.
    """
    cause = f"it lacks {error}" if isinstance(error, KeyError) else cause_of(error)
    return OpensetError(f"cannot read {file} as {kind}: {cause}; export it again")


def parse_json(content: bytes) -> Any:
    """Parse JSON, but drop the outlines of objects, which are large and give no class.

    Parameters
    ----------
    content : bytes
        The file's content.

    Returns
    -------
    object
        The document, without keys such as 'segmentation' and 'keypoints' at any depth.
    """

    def without_outlines(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in _OUTLINES}

    return json.loads(content, object_hook=without_outlines)


def parse_xml(content: bytes) -> ElementTree.Element:
    """Parse XML that may not be trustworthy.

    Parameters
    ----------
    content : bytes
        The file's content.

    Returns
    -------
    xml.etree.ElementTree.Element
        The root element.

    Raises
    ------
    ValueError
        If it has a DOCTYPE, whose entities could fill the memory.
    """
    return ElementTree.fromstring(content, ElementTree.XMLParser(target=_BuilderWithoutDoctype()))


class _BuilderWithoutDoctype(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("it has a DOCTYPE, whose entities could expand without bound")
