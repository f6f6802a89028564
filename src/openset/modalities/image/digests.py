"""An image's digest is a fingerprint of its content, by which the cache and a model know it."""

import hashlib
from typing import BinaryIO

from PIL import ExifTags, Image

from openset.modalities.image.gamma import display_exponent
from openset.modalities.image.opening import (
    check_supported,
    explaining_failures,
    load_pixels,
    read_header,
    unwrap_source,
)
from openset.modalities.image.raster import is_loose
from openset.modalities.image.tiff import TIFF_SIGNATURES, has_data_bands
from openset.samples.files import NamedContent, file_digest, open_file
from openset.samples.table import Source

# Earlier versions read some images differently. This mark goes into the digests of those images, so
# that the cache forgets them and keeps the rest.
_REVISED = b"2"


def digest_of(source: Source, *, check_bands: bool = False) -> bytes:
    """Compute a fingerprint of an image's content, whatever its name.

    For a file, that content is its bytes, and the picture is not decoded.

    Parameters
    ----------
    source : str, bytes, PIL.Image.Image or ndarray
        A path, the content of an image file, or an image in memory.
    check_bands : bool, default=False
        Whether a TIFF with bands of data gets the warning or error that reading it would give.
        The check is made here because a cached image is never read. It does not change the digest.

    Returns
    -------
    bytes
        A SHA-256 digest.

    Raises
    ------
    UnreadableError
        If the file cannot be opened, its name shows a format that is not supported, or it is a
        TIFF or a PNG with a bad header.
    """
    source = unwrap_source(source)
    with explaining_failures():
        if isinstance(source, str):
            with open_file(check_supported(source)) as file:
                digest = file_digest(NamedContent.of(source, file))
                revised = _reading_was_revised(file, check_bands)
            return hashlib.sha256(digest + _REVISED).digest() if revised else digest
        if isinstance(source, Image.Image):
            content = load_pixels(source).tobytes()
            # ``form`` lists all else that changes how the same bytes look.
            looks = [source.info.get(key) for key in ("transparency", "icc_profile")]
            orientation = source.getexif().get(ExifTags.Base.Orientation)
            form = [source.mode, source.size, source.getpalette(None), orientation, looks]
            exponent = display_exponent(source)
            if exponent != 1 or source.mode == "F":
                form += [_REVISED, exponent, source.format]
        else:
            content = source.tobytes()
            form = [source.dtype.str, source.shape]
            if is_loose(source):
                form.append(_REVISED)
        return hashlib.sha256(repr(form).encode() + content).digest()


def _reading_was_revised(file: BinaryIO, check_bands: bool) -> bool:
    """Tell whether a file is of a sort that earlier versions read differently.

    Those are TIFF files with bands of data, and PNG files with an unusual gamma.
    """
    file.seek(0)
    start = file.read(4)
    if start in TIFF_SIGNATURES:
        return has_data_bands(file, point_out=check_bands)
    return start == b"\x89PNG" and display_exponent(read_header(file, start)) != 1
