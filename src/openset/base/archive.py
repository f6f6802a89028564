"""The zip container of model files and cached exports, and the arrays inside it."""

import os
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import BinaryIO

import numpy as np
import safetensors.numpy

from openset.base.arrays import Array
from openset.base.atomic import replacing
from openset.base.file_kinds import MODEL_MEMBERS

# Members are written uncompressed. This much growth still admits a file that was zipped again.
_MOST_GROWTH = 20
_UNIX = 3  # a zip names the system that made it, and Windows is to write the same bytes


def write_archive(path: Path, members: Mapping[str, bytes]) -> None:
    """Replace ``path`` with a zip file of these members, once it is whole."""
    with replacing(path, cached=not members.keys() >= MODEL_MEMBERS) as file:
        zip_into(file, members)


def zip_into(file: BinaryIO, members: Mapping[str, bytes]) -> None:
    """Write a zip file that records no clock time, so that equal members give equal bytes."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = _UNIX
            entry.external_attr = 0o644 << 16
            archive.writestr(entry, content)


def read_archive(path: Path) -> dict[str, bytes]:
    with path.open("rb") as file:
        return members_in(file)


def members_in(file: BinaryIO) -> dict[str, bytes]:
    """Read every member of a zip file, and check its checksum. Nothing is extracted to disk."""
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > _MOST_GROWTH * size:
            raise ValueError(f"it expands to over {_MOST_GROWTH} times its size")
        return {entry.filename: archive.read(entry) for entry in entries}


def pack_arrays(arrays: Mapping[str, Array]) -> bytes:
    # safetensors silently scrambles an array that is not C-contiguous.
    return safetensors.numpy.save({k: np.asarray(v, order="C") for k, v in arrays.items()})


def unpack_arrays(content: bytes) -> dict[str, Array]:
    return safetensors.numpy.load(content)
