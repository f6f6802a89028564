"""Telling which files are images, and what is wrong with a file that cannot be opened as one."""

from pathlib import Path
from typing import BinaryIO

import pillow_heif
from PIL import Image, ImageFile

from openset.samples.other_media import embedding_advice, medium_of_content

pillow_heif.register_heif_opener()

# Only these decoders see users' files, since some of Pillow's others start outside programs.
_DECODERS = ("JPEG", "PNG", "TIFF", "WEBP", "AVIF", "HEIF", "BMP", "GIF", "PPM", "JPEG2000")
_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".tif", ".tiff", ".webp", ".avif", ".heic"}
    | {".heif", ".bmp", ".gif", ".ppm", ".pgm", ".pbm", ".pnm", ".jp2"}
)
# Pictures that cannot be read. They get an error, so that they are not skipped in silence. Most
# camera raw files would otherwise open as the small preview inside them.
UNSUPPORTED_SUFFIXES = frozenset(
    {".arw", ".cr2", ".cr3", ".dng", ".nef", ".orf", ".pef", ".raf", ".rw2"}
    | {".dcm", ".exr", ".jxl", ".psd", ".svg", ".tga"}
)
IMAGE_SUFFIXES = _SUFFIXES | UNSUPPORTED_SUFFIXES

CAMERA_RAW = "camera raw is not supported; export it as PNG or TIFF"
# How the raw files of Olympus, Panasonic and Fujifilm start. Most others are TIFF files.
_RAW_STARTS = (b"IIRO", b"IIRS", b"MMOR", b"IIU\0", b"FUJIFILMCCD-RAW")
_CR3_BRAND = b"ftypcrx "  # this follows the first four bytes of Canon's newer raw files


def open_image(file: BinaryIO) -> ImageFile.ImageFile:
    """Open an image with one of the allowed decoders, and read only its header.

    Parameters
    ----------
    file : binary file
        An open file. Its content decides the format, whatever its name is.

    Returns
    -------
    PIL.ImageFile.ImageFile
        The image, whose pixels are decoded when they are first used.

    Raises
    ------
    PIL.UnidentifiedImageError
        If no allowed decoder recognises the file.
    PIL.Image.DecompressionBombError
        If the header declares more pixels than Pillow allows.
    """
    return Image.open(file, formats=_DECODERS)


def has_image_header(path: Path) -> bool:
    """Tell by its first bytes whether a file is an image.

    Parameters
    ----------
    path : Path
        A path, which need not lead to a file.

    Returns
    -------
    bool
        True for an image in an allowed format, even one that is too large to decode.
    """
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            open_image(file)
    except Image.DecompressionBombError:
        return True
    except Exception:  # noqa: BLE001 - decoders raise anything on bytes that are not theirs
        return False
    return True


def diagnose(start: bytes) -> str:
    """Guess what a file is, when no decoder recognises it.

    Parameters
    ----------
    start : bytes
        The file's first bytes.

    Returns
    -------
    str
        The cause and the remedy, as the message of an error.

    Examples
    --------
    >>> diagnose(b"<!DOCTYPE html>")
    'HTML page, not an image; download it again'
    """
    if not start:
        return "empty file; copy it again"
    if start.startswith(b"version https://git-lfs"):
        return "Git LFS pointer, not the image; run 'git lfs pull'"
    if start.startswith(_RAW_STARTS) or start[4:12] == _CR3_BRAND:
        return CAMERA_RAW
    if b"<!doctype html" in start.lower() or b"<html" in start.lower():
        return "HTML page, not an image; download it again"
    if medium := medium_of_content(start):
        return embedding_advice(medium)
    is_mp4 = start[4:8] == b"ftyp"
    is_matroska = start.startswith(b"\x1aE\xdf\xa3")
    if is_mp4 or is_matroska or start[8:12] == b"AVI ":
        return "a video, not an image; use 'openset watch'"
    return "not a readable image; save it again as PNG, JPEG or TIFF"
