"""One picture gives the same pixels in any holder, type and layout, or a message says why not."""

import io
import struct
from hashlib import sha256
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image, ImageCms, PngImagePlugin

from openset.base.errors import OpensetError, OpensetWarning, UnreadableError
from openset.estimators.inputs import sources_in
from openset.modalities.image.modality import Images, ImageSettings

_Y, _X = np.mgrid[:12, :16]
RGB = np.dstack([16 * _X, 20 * _Y, 255 - 8 * _X - 8 * _Y]).astype(np.uint8)
GREY = RGB[..., 0]
SIX = np.dstack([RGB, 255 - RGB])
SPECK = np.pad(np.full((1, 1, 3), 90, np.uint8), [(40, 40), (40, 40), (0, 0)])
CASTS = {
    "unit": lambda a: a / 255,
    "unit float16": lambda a: (a / 255).astype(np.float16),
    **{kind: lambda a, kind=kind: a.astype(kind) for kind in ("u1", "f4", "f8", "i4", "i8")},
}


def fitted(*sources, **settings):
    return Images.fit(sources, ImageSettings.of(settings), 8)


def reads(samples, expected, images=None, slack=0):
    pictures = [np.asarray((images or Images(size=8)).load(each)) for each in sources_in(samples)]
    np.testing.assert_allclose(np.array(pictures, int), np.array(expected, int), atol=slack, rtol=0)


def png(array, *chunks, **options):
    info, buffer = PngImagePlugin.PngInfo(), io.BytesIO()
    for chunk in chunks:
        info.add(*chunk)
    Image.fromarray(array).save(buffer, "PNG", pnginfo=info, **options)
    return buffer.getvalue()


def gamma(value):
    return b"gAMA", struct.pack(">I", round(value * 1e5))


def tiff(array, photometric, extras, planar=False):
    buffer, layout = io.BytesIO(), "separate" if planar else "contig"
    array = array.transpose(2, 0, 1) if planar else array
    tifffile.imwrite(
        buffer, array, photometric=photometric, extrasamples=extras, planarconfig=layout
    )
    return buffer.getvalue()


@pytest.mark.parametrize("trained", CASTS)
@pytest.mark.parametrize("picture", [RGB, RGB // 32, SPECK], ids=["bright", "dark", "speck"])
def test_any_type_gives_the_picture_whichever_the_model_saw(picture, trained):
    images = fitted(CASTS[trained](picture))
    for name, cast in CASTS.items():
        if not (name.startswith("unit") and trained.startswith("f")):
            reads([cast(picture), cast(picture).transpose(2, 0, 1)], [picture] * 2, images)


def test_resampled_floats_and_pillows_floats_run_to_255():
    reads([RGB * 0.999], [RGB], slack=1)
    reads(Image.fromarray(GREY).convert("F"), [GREY])


def test_a_doubtful_scale_is_named_and_never_stretched():
    with pytest.warns(OpensetWarning, match="use little of .* 0 to 255; .* give them as uint8"):
        reads([RGB / 255], [RGB > 127], fitted(RGB.astype(float)))
    with pytest.warns(OpensetWarning, match="exceed .* normalised"):
        reads([RGB / 64 - 2], [(RGB / 64 - 2).clip(0, 1) * 255], slack=1)
    for kind in ("u2", "i8", "f4"):
        reads([RGB.astype(kind)], [RGB / 16], fitted(RGB.astype(np.uint16) * 16), slack=1)
    reads([RGB / 2550], [RGB / 10], fitted(RGB / 255), slack=1)
    with pytest.warns(OpensetWarning, match="exceed"):
        reads([RGB.astype(float)], [255 * (RGB > 0)], fitted(intensity="0,1"))


def test_stacks_with_channels_first_or_last():
    stack = np.stack([RGB, 255 - RGB])
    reads(stack.astype(np.int64), stack)
    reads(stack.transpose(0, 3, 1, 2) / 255, stack)
    reads(stack[:, None, ..., 0], stack[..., 0])


def test_tensors_that_numpy_cannot_take():
    import torch

    tensor = torch.tensor(RGB).permute(2, 0, 1)
    reads([tensor, (tensor / 255).requires_grad_(), tensor.bfloat16()], [RGB] * 3)
    reads(tensor[None].float().requires_grad_(), [RGB])


def test_three_planes_are_what_the_model_learned_or_get_a_warning():
    def model(picture):
        images = Images(size=8)
        examples = SimpleNamespace(thumbnails=[images.thumbnail(Image.fromarray(picture))])
        return SimpleNamespace(modality=images, examples=examples)

    planes = RGB.transpose(2, 0, 1)
    assert len(sources_in(planes, model(RGB))) == 1
    assert len(sources_in(planes, model(np.dstack([GREY] * 3)))) == 3
    with pytest.warns(OpensetWarning, match="channels first"):
        assert len(sources_in(planes)) == 3


def test_a_files_content_in_any_holder(tmp_path):
    (path := tmp_path / "a.png").write_bytes(content := png(RGB))
    (written := io.BytesIO()).write(content)
    with path.open("rb") as file:
        holders = [content, bytearray(content), memoryview(content), written, file]
        for each in holders:
            reads(each, [RGB])
        reads(pd.Series(holders), [RGB] * 5)
    assert written.tell() == len(content)
    with pytest.raises(OpensetError, match="closed file"):
        sources_in([file])
    with path.open() as text, pytest.raises(OpensetError, match="open as text"):
        sources_in([text])
    with pytest.raises(UnreadableError, match="not a readable image"):
        reads(b"hello", [])


def test_a_tables_column_of_paths():
    paths = ["a.png", "b.jpg"]
    table = pd.DataFrame({"label": ["hat", "shoe"], "file": paths, "year": [1, 2]}, index=[7, 3])
    for each in (table, table[["file"]], table["file"], np.array(paths)[:, None]):
        assert sources_in(each) == paths
    assert sources_in(table.assign(path=paths[::-1])) == paths[::-1]
    assert sources_in(table[["year"]].astype(str)) is None
    for other in (paths, [0.5, 0.25]):
        with pytest.raises(OpensetError, match="columns file, other"):
            sources_in(table.assign(other=other))


def test_a_gamma_tag_is_applied_before_bits_or_alpha_are_lost():
    linear = np.rint((RGB / 255) ** 2.2 * 255).astype(np.uint8)
    shown = np.rint((linear / 255) ** (1 / 2.2) * 255)
    reads([content := png(linear, gamma(1)), Image.open(io.BytesIO(content))], [shown] * 2)
    veiled = np.dstack([linear, np.full_like(GREY, 51)])
    reads(png(veiled, gamma(1)), [0.2 * shown + 0.8 * 255], slack=1)
    reads(png(np.rint((GREY / 255) ** 2.2 * 65535).astype(np.uint16), gamma(1)), [GREY])


def test_a_gamma_tag_that_is_usual_void_or_overruled_changes_nothing():
    profile = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    files = [png(RGB, gamma(value)) for value in (0.45455, 0.45, 0)]
    files += [png(RGB, gamma(1), (b"sRGB", b"\0")), png(RGB, gamma(1), icc_profile=profile)]
    reads(files, [RGB] * 5)


@pytest.mark.parametrize("planar", [False, True])
@pytest.mark.parametrize("unit", [np.uint8(1), np.uint16(257)])
def test_data_bands_are_named_or_chosen(unit, planar):
    two = tiff(SIX[..., :2] * unit, "minisblack", [0], planar)
    four = tiff(SIX[..., :4] * unit, "rgb", [0], planar)
    six = tiff(SIX * unit, "minisblack", [0] * 5, planar)
    with pytest.warns(OpensetWarning, match=r"2 bands \(1 grey, 2 data\)"):
        reads(two, [GREY])
    for read in (lambda: reads(four, [RGB]), lambda: Images(size=8).digest(four)):  # if cached
        with pytest.warns(OpensetWarning, match=r"3 blue, 4 data\).*--set bands="):
            read()
    with pytest.raises(UnreadableError, match=r"6 bands \(1 grey, 2 data.*--set bands="):
        reads(six, [])
    images = Images(**fitted(six, bands="4,1,2").model_dump())
    arrays = [SIX * unit, SIX.transpose(2, 0, 1) * unit]
    reads([four, six, *arrays], [SIX[..., [3, 0, 1]]] * 4, images)
    reads(two, [SIX[..., 1]], fitted(bands=2))
    reads(two, [SIX[..., [0, 1, 1]]], fitted(bands="1,2"))
    with pytest.raises(UnreadableError, match="2 bands, and the model reads band 4"):
        reads(two, [], images)


def test_bands_that_cannot_be_chosen_are_pointed_out():
    with pytest.warns(OpensetWarning, match="only from TIFF files and arrays"):
        reads(png(RGB), [RGB], fitted(bands=1))
    with pytest.warns(OpensetWarning, match="Pillow drops the data bands"):
        reads(Image.open(io.BytesIO(tiff(SIX[..., :4], "rgb", [0]))), [RGB])
    with pytest.raises(UnreadableError, match="6 bands in one array"):
        reads([SIX], [])
    for bands in ("0", "1,2,3,4", "red"):
        with pytest.raises(OpensetError, match="bad setting bands"):
            fitted(bands=bands)


def test_cache_keys_change_only_for_what_is_read_anew():
    assert fitted(RGB.astype(np.uint16) * 16).model_dump_json() == (
        '{"size":8,"resize":"stretch",'
        '"intensity":{"integer":[0.0,4095.0],"floating":null},"tiles":[1,1]}'
    )
    digest = Images(size=8, bands=[1]).digest
    for same in (png(RGB), png(RGB, gamma(0.45455)), tiff(SIX[..., :4], "rgb", [2])):
        assert digest(same) == sha256(same).digest()
    for revised in (png(RGB, gamma(1)), tiff(SIX[..., :4], "rgb", [0])):
        assert digest(revised) != sha256(revised).digest()
