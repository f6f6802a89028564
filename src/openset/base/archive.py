"""Reading and writing the zip files that hold models and cached networks, and their arrays."""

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

# A zip file is refused if it would unpack to more than this many times its size. Members are
# written uncompressed, and this limit still admits a file that a user has zipped again.
_MOST_GROWTH = 20
# A zip file names the system that made it. It always names Unix, so that Windows writes the same
# bytes.
_UNIX = 3
_FILE_PERMISSIONS = 0o644 << 16  # a zip entry keeps the Unix mode in its upper 16 bits


def write_archive(path: Path, members: Mapping[str, bytes]) -> None:
    """Write a zip file, which replaces any earlier one only once it is complete.

    Parameters
    ----------
    path : Path
        Where to write. A model replaces only an earlier model, unless the run is forced. Any
        other archive is taken for a file of openset's cache, and replaces whatever is there.
    members : mapping of str to bytes
        The content of each file in the archive, by its name.

    Raises
    ------
    OpensetError
        If the file cannot be written, or may not replace the one that is there.
    """
    is_model = members.keys() >= MODEL_MEMBERS
    with replacing(path, cached=not is_model) as file:
        write_members(file, members)


def write_members(file: BinaryIO, members: Mapping[str, bytes]) -> None:
    """Write a zip file that records no clock time, so that equal members give equal bytes.

    Parameters
    ----------
    file : binary file
        An open file to write to.
    members : mapping of str to bytes
        The content of each file in the archive, by its name. They are stored uncompressed.
    """
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in members.items():
            entry = zipfile.ZipInfo(name)
            entry.create_system = _UNIX
            entry.external_attr = _FILE_PERMISSIONS
            archive.writestr(entry, content)


def read_archive(path: Path) -> dict[str, bytes]:
    """Read every member of the zip file at a path into memory.

    Parameters
    ----------
    path : Path
        A file that ``write_archive`` wrote.

    Returns
    -------
    dict of str to bytes
        The content of each member, by its name.

    Raises
    ------
    OSError, zipfile.BadZipFile, ValueError
        If the file cannot be opened, or for the reasons that ``read_members`` gives.
    """
    with path.open("rb") as file:
        return read_members(file)


def read_members(file: BinaryIO) -> dict[str, bytes]:
    """Read every member of an open zip file into memory. Nothing is extracted to disk.

    Parameters
    ----------
    file : binary file
        A zip file that is open for reading, and can seek.

    Returns
    -------
    dict of str to bytes
        The content of each member, by its name.

    Raises
    ------
    zipfile.BadZipFile
        If it is not a zip file, or a member's checksum is wrong.
    ValueError
        If the members are far larger than the file, so that they might fill the memory.
    """
    size = file.seek(0, os.SEEK_END)
    with zipfile.ZipFile(file) as archive:
        entries = archive.infolist()
        if sum(entry.file_size for entry in entries) > _MOST_GROWTH * size:
            raise ValueError(f"it expands to over {_MOST_GROWTH} times its size")
        return {entry.filename: archive.read(entry) for entry in entries}


def pack_arrays(arrays: Mapping[str, Array]) -> bytes:
    """Store arrays as bytes, in the safetensors format.

    Parameters
    ----------
    arrays : mapping of str to ndarray
        Arrays of numbers or booleans, by name.

    Returns
    -------
    bytes
        The content of a safetensors file.

    Examples
    --------
    >>> unpack_arrays(pack_arrays({"means": np.array([1.0, 2.0])}))
    {'means': array([1., 2.])}
    """
    # safetensors silently scrambles an array that is not C-contiguous.
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    return safetensors.numpy.save(contiguous)


def unpack_arrays(content: bytes) -> dict[str, Array]:
    """Read the arrays that ``pack_arrays`` stored.

    Parameters
    ----------
    content : bytes
        The content of a safetensors file.

    Returns
    -------
    dict of str to ndarray
        The arrays, by name.
    """
    return safetensors.numpy.load(content)
