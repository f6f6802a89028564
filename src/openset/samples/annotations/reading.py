"""Opening an annotation file, and wording what goes wrong with it."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

from openset.base.errors import OpensetError, cause_of
from openset.samples.files import open_file

MAX_BYTES = 2**30

_OUTLINES = ("segmentation", "keypoints", "points", "rle")  # these would fill the memory


@contextmanager
def reading(file: str, kind: str) -> Iterator[bytes]:
    """Give a file's content. Any failure to make sense of it becomes a refusal that names it."""
    try:
        with open_file(file) as stream:
            if stream.seek(0, os.SEEK_END) > MAX_BYTES:
                raise ValueError(f"it is over {MAX_BYTES // 2**30} GiB")
            stream.seek(0)
            content = stream.read()
        yield content
    except Exception as error:  # any shape of JSON or YAML may stand where a list is expected
        raise unreadable(file, kind, error) from error


def unreadable(file: str, kind: str, error: Exception) -> OpensetError:
    cause = f"it lacks {error}" if isinstance(error, KeyError) else cause_of(error)
    return OpensetError(f"cannot read {file} as {kind}: {cause}; export it again")


def parse_json(content: bytes) -> Any:
    def without_outlines(fields: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in _OUTLINES}

    return json.loads(content, object_hook=without_outlines)


def parse_xml(content: bytes) -> ElementTree.Element:
    return ElementTree.fromstring(content, ElementTree.XMLParser(target=_Builder()))


class _Builder(ElementTree.TreeBuilder):
    def doctype(self, *_: object) -> None:
        raise ValueError("it has a DOCTYPE, whose entities could expand without bound")
