"""A picture reads the same however it was saved."""

import io
import struct
import zlib

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from openset.base.errors import OpensetWarning, UnreadableError
from openset.modalities.image.digests import digest_of
from openset.modalities.image.intensity import Intensity
from openset.modalities.image.modality import Images
from openset.modalities.image.reading import extent_of, read_image

_Y, _X = np.mgrid[:48, :64]
RGB = np.dstack([4 * _X, 5 * _Y, 255 - 2 * _X - 2 * _Y]).astype(np.uint8)
GREY = RGB[..., 2]
# How the pixels lie in a file with each EXIF orientation.
STORED = {
    1: lambda a: a,
    2: np.fliplr,
    3: lambda a: np.rot90(a, 2),
    4: np.flipud,
    5: lambda a: a.swapaxes(0, 1),
    6: np.rot90,
    7: lambda a: np.rot90(a, 2).swapaxes(0, 1),
    8: lambda a: np.rot90(a, -1),
}


def saved(image, form, **options):
    buffer = io.BytesIO()
    (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(
        buffer, form, **options
    )
    return buffer.getvalue()


def tiff(array, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


def deep(array):
    return array.astype(np.uint16) * 257


def claiming(width, height):
    png = saved(RGB, "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + png[24:29]
    return png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]


@pytest.fixture
def file(tmp_path):
    def write(content):
        (tmp_path / "picture.jpg").write_bytes(content)  # whatever the content is
        return str(tmp_path / "picture.jpg")

    return write


def pixels(source, intensity=None):
    return np.asarray(read_image(source, intensity or Intensity())).astype(int)


FORMS = {
    "png": (lambda: saved(RGB, "PNG"), RGB, 0),
    "bmp": (lambda: saved(RGB, "BMP"), RGB, 0),
    "ppm": (lambda: saved(RGB, "PPM"), RGB, 0),
    "webp": (lambda: saved(RGB, "WEBP", lossless=True), RGB, 0),
    "jpeg 2000": (lambda: saved(RGB, "JPEG2000"), RGB, 0),
    "avif": (lambda: saved(RGB, "AVIF", quality=95), RGB, 2),
    "progressive": (lambda: saved(RGB, "JPEG", quality=95, progressive=True), RGB, 2),
    "cmyk": (lambda: saved(Image.fromarray(RGB).convert("CMYK"), "JPEG", quality=95), RGB, 2),
    "16-bit png": (lambda: imagecodecs.png_encode(deep(RGB)), RGB, 0),
    "16-bit grey png": (lambda: saved(deep(GREY), "PNG"), GREY, 0),
    "16-bit ppm": (lambda: b"P6 64 48 65535\n" + deep(RGB).astype(">u2").tobytes(), RGB, 0),
    "16-bit pgm": (lambda: b"P5 64 48 65535\n" + deep(GREY).astype(">u2").tobytes(), GREY, 0),
    "16-bit tiff": (lambda: tiff(deep(RGB), compression="lzw", byteorder=">"), RGB, 0),
    "planar tiff": (lambda: tiff(deep(RGB).transpose(2, 0, 1), photometric="rgb"), RGB, 0),
    "inverted tiff": (lambda: tiff(deep(255 - GREY), photometric="miniswhite"), GREY, 0),
    "float tiff": (lambda: tiff(RGB / np.float32(255), photometric="rgb"), RGB, 0),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_format_gives_the_picture(form, file):
    content, expected, slack = FORMS[form]
    assert np.abs(pixels(file(content())) - expected).mean() <= slack


@pytest.mark.parametrize("orientation", STORED)
@pytest.mark.parametrize("form", ["PNG", "TIFF", "JPEG", "deep PNG", "deep TIFF"])
def test_pictures_are_turned_upright_once(form, orientation, file):
    exif, stored = Image.Exif(), np.ascontiguousarray(STORED[orientation](GREY))
    exif[274] = orientation
    stored = deep(stored) if form.startswith("deep") else stored
    content = saved(stored, form.split()[-1], exif=exif.tobytes())
    assert np.abs(pixels(file(content)) - GREY).mean() < 1


def test_transparent_parts_are_white(file):
    alpha = np.where(_X < 30, 0, 255).astype(np.uint8)
    rgba, expected = np.dstack([RGB, alpha]), np.where(alpha[..., None], RGB, 255)
    for content in (saved(rgba, "PNG"), imagecodecs.png_encode(deep(rgba))):
        np.testing.assert_array_equal(pixels(file(content)), expected)
    np.testing.assert_array_equal(pixels(rgba), expected)
    np.testing.assert_array_equal(pixels(file(saved(rgba[..., 2:], "PNG"))), expected[..., 2])
    palette = Image.fromarray(alpha // 255).convert("P")
    assert (pixels(file(saved(palette, "GIF", transparency=0)))[:, :30] == 255).all()


def test_a_colour_profile_is_applied_and_a_damaged_one_ignored(file):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"....").replace(b"bXYZ", b"rXYZ").replace(b"....", b"bXYZ")
    swapped = swapped.replace("sRGB".encode("utf-16-be"), "sBGR".encode("utf-16-be"))
    assert np.abs(pixels(file(saved(RGB[..., ::-1], "PNG", icc_profile=swapped))) - RGB).max() <= 1
    np.testing.assert_array_equal(pixels(file(saved(RGB, "PNG", icc_profile=b"junk"))), RGB)


def test_twelve_bits_in_sixteen_share_one_range(file):
    bright = np.rint(RGB * (4095 / 255)).astype(np.uint16)
    intensity = Intensity.fit([extent_of(bright), extent_of(bright // 4)])
    assert intensity.integer == (0, 4095)
    np.testing.assert_array_equal(pixels(file(imagecodecs.png_encode(bright)), intensity), RGB)
    assert np.abs(pixels(bright // 4, intensity) - RGB / 4).max() < 1


def test_an_image_outside_the_fitted_range_is_pointed_out():
    with pytest.warns(OpensetWarning, match="exceed the model's intensity range, 0 to 4095"):
        pixels(deep(RGB), Intensity(integer=(0, 4095)))
    with pytest.warns(OpensetWarning, match="use little of"):
        pixels(RGB.astype(np.uint16))


def test_a_narrow_band_of_values_keeps_its_contrast():
    thermal = 29_000 + GREY.astype(np.uint16)
    assert np.ptp(pixels(thermal, Intensity.fit([extent_of(thermal)]))) > 150


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty file"),
        (saved(RGB, "JPEG")[:-150], "truncated image"),
        (saved(RGB, "PNG")[:-60], "truncated image"),
        (tiff(deep(RGB))[:2000], "damaged image"),
        (b"<!DOCTYPE html><h1>Not Samples</h1>", "HTML page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"hello", "not a readable image"),
        (claiming(60_000, 60_000), "limit is 120 megapixels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_broken_file_is_refused_by_its_cause(content, cause, file):
    with pytest.raises(UnreadableError, match=cause):
        pixels(file(content))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_the_pixel_limit_is_read_from_the_header(file):
    with pytest.raises(UnreadableError, match="too many pixels"):
        pixels(file(claiming(12_001, 10_000)))


@pytest.mark.parametrize(("resize", "seen"), [("stretch", True), ("pad", True), ("crop", False)])
def test_only_a_crop_loses_the_edge_of_the_frame(resize, seen):
    frame = np.zeros((20, 100), np.uint8)
    frame[:, -10:] = 255
    square = Images(size=20, resize=resize).row(Image.fromarray(frame))
    assert square.shape == (20, 20, 3)
    assert (square.max() > 200) == seen


def test_a_thumbnail_carries_no_metadata(file):
    content = saved(np.tile(RGB, (4, 4, 1)), "JPEG", comment=b"private")
    thumbnail = Images(size=8).thumbnail(read_image(file(content), Intensity()))
    assert b"private" not in thumbnail
    assert Image.open(io.BytesIO(thumbnail)).size == (96, 72)


def test_digests_tell_apart_what_looks_different():
    indexed, recoloured = (Image.fromarray(GREY).convert("P") for _ in range(2))
    recoloured.putpalette(bytes(range(256)) * 3)
    sources = [GREY, GREY.reshape(64, 48), GREY.view(np.int8), indexed, recoloured]
    assert len(set(map(digest_of, sources))) == len(sources)
    assert digest_of(np.asfortranarray(GREY)) == digest_of(GREY)
