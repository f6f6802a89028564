"""Reading a zip's directory: how many members it has, and what they are called."""

import os
import re
import struct
import sys
import zipfile
import zlib
from collections.abc import Sequence
from typing import IO, NamedTuple

ENCODING_VARIABLE = "OPENSET_ZIP_ENCODING"

# Windows writes names in its own code page, and the zip does not say which that was. On Windows,
# the system's own is assumed. Elsewhere it is Western Europe's, which has all the accented letters
# of the American one too.
_USUAL_CODE_PAGE = "oem" if sys.platform == "win32" else "cp850"
_UTF8_FLAG = 0x800
_FIELD_HEADER = struct.Struct("<HH")  # an extra field starts with its tag and the size of its data
_UNICODE_PATH = 0x7075  # the tag of Info-ZIP's extra field, which repeats a name in UTF-8
_ENTRY_MARK = b"PK\x01\x02"  # starts each entry of the directory
_ZIP64_END_BYTES = 76  # may lie between the directory and the record that ends the zip
_CHUNK_BYTES = 2**22
# In the code pages of East Asia, a letter's second byte may be that of a backslash.
_SPLIT_LETTER = re.compile(r"[^\0-\x7f]\\")
_REMEDY = f"set {ENCODING_VARIABLE} to the code page that wrote it, such as cp932, gbk or cp866"


class MemberNames(NamedTuple):
    """The decoded names of a zip's members.

    Attributes
    ----------
    names : list of str
        One name for each member, in the directory's order.
    warning : str or None
        If a code page had to be assumed, what to tell the user after the zip's name.
    """

    names: list[str]
    warning: str | None = None


class UnknownEncodingError(ValueError):
    """A zip does not say how its names are encoded, and the assumed encoding does not fit."""

    def __init__(self) -> None:
        super().__init__(f"it does not say how its names are encoded; {_REMEDY}")


def holds_more_than(file: IO[bytes], most: int) -> bool:
    """Tell quickly whether a zip has too many members.

    This only counts the directory's entries, since parsing them takes a hundred times as long.
    The count that a zip states is of no use, since some programs let it wrap around at 65,536.

    Parameters
    ----------
    file : binary file
        The open zip. Its position is moved.
    most : int
        The largest number of members that is allowed.

    Returns
    -------
    bool
        True if there are more. A file that is no zip gives False.
    """
    end = zipfile._EndRecData(file)  # type: ignore[attr-defined]
    if not end:
        return False
    size = end[zipfile._ECD_SIZE] + _ZIP64_END_BYTES  # type: ignore[attr-defined]
    stop = end[zipfile._ECD_LOCATION]  # type: ignore[attr-defined]
    count = 0
    for start in range(max(0, stop - size), stop, _CHUNK_BYTES):
        file.seek(start)
        count += file.read(min(_CHUNK_BYTES, stop - start)).count(_ENTRY_MARK)
        if count > most:
            return True
    return False


def names_of(members: Sequence[zipfile.ZipInfo]) -> MemberNames:
    """Decode the names of a zip's members.

    All the names with no stated encoding are read in the same one. That is UTF-8 if it fits, or
    else the code page in ``OPENSET_ZIP_ENCODING``, or else the usual one.

    Parameters
    ----------
    members : sequence of zipfile.ZipInfo
        The entries of the zip's directory.

    Returns
    -------
    MemberNames
        The names, with a warning if their encoding was assumed.

    Raises
    ------
    UnknownEncodingError
        If the chosen or assumed code page does not fit the names.
    """
    stated = [_stated_name(member) for member in members]

    def read_as(encoding: str) -> list[str]:
        pairs = zip(stated, members, strict=True)
        return [name or _stored_name(member).decode(encoding) for name, member in pairs]

    try:
        return MemberNames(read_as("utf-8"))  # as macOS and Linux write them
    except UnicodeDecodeError:
        chosen = os.environ.get(ENCODING_VARIABLE)
    try:
        names = read_as(chosen or _USUAL_CODE_PAGE)
    except (UnicodeDecodeError, LookupError) as error:
        raise UnknownEncodingError from error
    if chosen:
        return MemberNames(names)
    assumed = [name for name, utf8_name in zip(names, stated, strict=True) if not utf8_name]
    if any(map(_SPLIT_LETTER.search, assumed)):
        raise UnknownEncodingError
    example = next(name for name in assumed if not name.isascii())
    warning = f"does not say how its names are encoded; if {example!r} is misspelled, {_REMEDY}"
    return MemberNames(names, warning)


def _stored_name(member: zipfile.ZipInfo) -> bytes:
    """Get back the bytes of a name without the UTF-8 flag, which ``zipfile`` read as cp437."""
    return member.orig_filename.encode("cp437")


def _stated_name(member: zipfile.ZipInfo) -> str | None:
    """Give the name if the zip says that it is UTF-8, by the flag or in an extra field."""
    if member.flag_bits & _UTF8_FLAG:
        return member.orig_filename
    extra = member.extra
    while len(extra) >= _FIELD_HEADER.size:
        tag, size = _FIELD_HEADER.unpack_from(extra)
        end = _FIELD_HEADER.size + size
        if tag == _UNICODE_PATH:
            # Its data is the version 1, the CRC-32 of the stored name, and the name in UTF-8.
            # Another CRC means that the member has been renamed since, so the field is ignored.
            data = extra[_FIELD_HEADER.size : end]
            prefix = struct.pack("<BI", 1, zlib.crc32(_stored_name(member)))
            if data.startswith(prefix):
                return data.removeprefix(prefix).decode()
        extra = extra[end:]
    return None
