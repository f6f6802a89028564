"""No content of an image file is dropped in silence, so different files never count as copies."""

import io

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

from openset import audit
from openset.base.errors import OpensetWarning, UnreadableError
from openset.modalities.image.digests import digest_of
from openset.modalities.image.intensity import Intensity
from openset.modalities.image.reading import is_read_whole, read_image

FIRST, SECOND, THIRD = np.random.default_rng(0).integers(0, 256, (3, 48, 64, 3), np.uint8)
CHANNELS = FIRST.transpose(2, 0, 1)
RGB = {"photometric": "rgb"}
PREVIEW = {"subfiletype": 1}


def pixels(source, bands=()):
    return np.asarray(read_image(source, Intensity(), bands=bands))


def saved(form, first, *others, **options):
    buffer = io.BytesIO()
    more = {"save_all": True, "append_images": [*map(Image.fromarray, others)]} if others else {}
    Image.fromarray(first).save(buffer, form, **more, **options)
    return buffer.getvalue()


def tiff(*pages, **options):
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer, **options) as writer:
        for array, tags in pages:
            writer.write(array, **tags)
    return buffer.getvalue()


def drawing(ink, seed=0):
    image = Image.new("RGBA", (128, 128))
    points = np.random.default_rng(seed).integers(30, 120, 12).tolist()
    ImageDraw.Draw(image).line(points, ink, width=3)
    return np.array(image)


def on(ground, rgba):
    picture = Image.new("RGB", rgba.shape[1::-1], ground)
    picture.paste(layer := Image.fromarray(rgba), mask=layer)
    return np.asarray(picture)


@pytest.mark.parametrize(
    ("ink", "ground"),
    [("white", "black"), ("#fafaf5", "black"), ("black", "white"), ("yellow", "white")],
)
def test_a_drawing_lies_on_a_ground_that_shows_it(ink, ground):
    rgba = drawing(ink)
    only_in_alpha = np.dstack(
        [np.broadcast_to(rgba.max(axis=(0, 1))[:3], (128, 128, 3)), rgba[..., 3]]
    )
    files = [saved(form, rgba, lossless=True) for form in ("PNG", "WEBP", "GIF", "TIFF")]
    files.append(imagecodecs.png_encode(rgba.astype(np.uint16) * 257))
    for source in (*files, rgba, only_in_alpha, Image.fromarray(rgba)):
        np.testing.assert_array_equal(pixels(source), on(ground, rgba))


def test_a_grey_picture_that_is_held_in_alpha_is_seen():
    levels = FIRST[..., 0]
    np.testing.assert_array_equal(pixels(np.dstack([np.full_like(levels, 255), levels])), levels)
    np.testing.assert_array_equal(pixels(np.dstack([0 * levels, levels])), 255 - levels)


@pytest.mark.parametrize(("mark", "ground"), [((200, 0, 0), "black"), ((0, 0, 0), "#808080")])
def test_a_white_drawing_is_seen_beside_a_mark_of_another_colour(mark, ground):
    rgba = drawing("white")
    rgba[2:16, 2:100] = (*mark, 255)
    np.testing.assert_array_equal(pixels(rgba), on(ground, rgba))


def test_white_parts_that_hide_nothing_stay_on_white():
    sticker, outlined, page = (Image.new("RGBA", (128, 128)) for _ in range(3))
    ImageDraw.Draw(sticker).ellipse((30, 30, 90, 90), "red", outline="white", width=9)
    ImageDraw.Draw(outlined).ellipse((20, 20, 100, 100), "white", outline="black")
    ImageDraw.Draw(page).rounded_rectangle((2, 2, 125, 125), 12, "white")
    ImageDraw.Draw(page).text((40, 60), "Invoice", "black")
    porcelain = Image.fromarray(drawing("#f6f6f6"))
    porcelain.putpixel((5, 5), (150, 150, 150, 255))
    for image in (sticker, outlined, page, porcelain, Image.new("RGBA", (9, 9))):
        np.testing.assert_array_equal(pixels(image), on("white", np.asarray(image)))


def test_an_alpha_that_would_hide_everything_does_not():
    np.testing.assert_array_equal(pixels(np.dstack([FIRST, 0 * FIRST[..., 0]])), FIRST)
    rgba = drawing("black")
    np.testing.assert_array_equal(pixels(rgba // 255), on("white", rgba))


@pytest.mark.parametrize("form", ["GIF", "PNG", "WEBP", "AVIF"])
def test_an_animation_is_refused(form):
    with pytest.raises(UnreadableError, match="an animation"):
        pixels(saved(form, FIRST, SECOND))


STACKS = {
    "colour pages": lambda: saved("TIFF", FIRST, SECOND),
    "grey pages": lambda: saved("TIFF", *CHANNELS[:2]),
    "fax pages": lambda: saved("TIFF", *(CHANNELS > 127), compression="group4"),
    "pages of two shapes": lambda: saved("TIFF", FIRST, SECOND[:20]),
    "a small page": lambda: tiff((FIRST, RGB), (SECOND[::2, ::2], RGB | {"subfiletype": 2})),
    "OME channels": lambda: tiff((CHANNELS, {"photometric": "minisblack"}), ome=True),
    "ImageJ in one page": lambda: tiff((CHANNELS[:2], {"truncate": True}), imagej=True),
    "volume": lambda: tiff((CHANNELS[:2], {"volumetric": True, "tile": (16, 16)})),
}


@pytest.mark.parametrize("name", STACKS)
def test_several_pictures_in_a_tiff_are_refused(name):
    with pytest.raises(UnreadableError, match=r"in one file; save each"):
        pixels(STACKS[name]())


def test_channels_that_are_stored_as_pages_can_be_chosen():
    np.testing.assert_array_equal(
        pixels(STACKS["OME channels"](), (3, 1, 2)), FIRST[..., [2, 0, 1]]
    )
    np.testing.assert_array_equal(pixels(STACKS["grey pages"](), (2,)), CHANNELS[1])
    with pytest.raises(UnreadableError, match="2 pages"):
        pixels(STACKS["colour pages"](), (1, 2, 3))


@pytest.mark.parametrize("unit", [np.uint8(1), np.uint16(257)])
def test_previews_masks_and_pyramids_leave_one_picture(unit):
    whole = (FIRST * unit, RGB)
    half = (FIRST[::2, ::2] * unit, RGB | PREVIEW)
    untagged = (FIRST[::5, ::5] * unit, RGB)
    mask = (CHANNELS[0] > 0, {"subfiletype": 4, "photometric": "mask"})
    nested = (FIRST * unit, RGB | {"subifds": 1})
    layouts = [[whole, half], [half, whole], [whole, untagged], [whole, mask], [nested, half]]
    for pages in layouts:
        np.testing.assert_array_equal(pixels(tiff(*pages)), FIRST)


def test_a_phones_photograph_is_its_primary_picture():
    photograph = saved("MPO", FIRST, SECOND[::2, ::2])
    np.testing.assert_array_equal(pixels(photograph), pixels(saved("JPEG", FIRST)))
    assert is_read_whole(photograph)


def test_camera_raw_is_known_by_its_content():
    sensor = (np.zeros((96, 128), np.uint16), {"photometric": "minisblack"})
    dng = tiff((FIRST, RGB | {"extratags": [(50706, "B", 4, (1, 4, 0, 0), True)]}))
    nef = tiff((FIRST, RGB | PREVIEW | {"subifds": 1}), sensor)
    cr2 = b"II*\0\x10\0\0\0CR\x02\0" + bytes(99)
    others = [b"FUJIFILMCCD-RAW 0201", b"\0\0\0\x18ftypcrx \0\0\0\1crx isom"]
    opened = [Image.open(io.BytesIO(each)) for each in (dng, nef)]
    for source in (dng, nef, cr2, *others, *opened):
        with pytest.raises(UnreadableError, match="camera raw"):
            pixels(source)
    with pytest.raises(UnreadableError, match="camera raw"):
        digest_of(dng)


def test_the_audit_calls_no_unique_file_a_duplicate(resnet, tmp_path):
    files = {f"white{seed}.png": saved("PNG", drawing("white", seed)) for seed in range(12)}
    for name, other in {"a": SECOND, "b": THIRD}.items():
        files[f"pages-{name}.tif"] = saved("TIFF", FIRST, other)
        files[f"small-page-{name}.tif"] = saved("TIFF", FIRST, other[::2, ::2])
        files[f"stereo-{name}.jpg"] = saved("MPO", FIRST, other)
        infrared = np.dstack([FIRST, other[..., 0]])
        files[f"infrared-{name}.tif"] = tiff((infrared, RGB | {"extrasamples": [0]}))
    files["stereo-a-copy.jpg"] = files["stereo-a.jpg"]
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
    with pytest.warns(OpensetWarning, match="4 bands"):
        rows = audit(str(tmp_path), backbone=str(resnet), size=32)

    def named(issue):
        return {row["path"] for row in rows if row["issue"] == issue}

    assert named("duplicate") == {str(tmp_path / "stereo-a-copy.jpg")}
    assert named("unreadable") == {str(tmp_path / f"pages-{name}.tif") for name in "ab"}
