"""A decoded image is brought to the colours that a viewer shows: opaque 8-bit sRGB or grey."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

from openset.base.arrays import Array
from openset.modalities.image.gamma import correct_gamma
from openset.modalities.image.intensity import Intensity
from openset.modalities.image.raster import Raster
from openset.modalities.image.transparency import flatten_transparency


def to_eight_bits(raster: Raster, intensity: Intensity) -> Image.Image:
    """Turn a raster into a Pillow image of 8 bits a channel.

    Parameters
    ----------
    raster : Raster
        The image's values, of any bit depth, and any alpha channel.
    intensity : Intensity
        The range through which values of more than 8 bits are reduced to 8.

    Returns
    -------
    PIL.Image.Image
        The picture in mode L or RGB, or in LA or RGBA if it has an alpha channel.
    """
    samples = raster.samples if raster.samples.dtype == np.uint8 else intensity.to_bytes(raster)
    alpha = raster.alpha
    if alpha is not None and alpha.dtype != np.uint8:
        opaque = _opaque_value(alpha)
        alpha = np.rint(np.nan_to_num(alpha / opaque).clip(0, 1) * 255).astype(np.uint8)
    return _image_of(np.invert(samples) if raster.inverted else samples, alpha)


def _opaque_value(alpha: Array) -> int:
    """Tell from an alpha channel's type and values which value stands for fully opaque."""
    if alpha.dtype.kind == "u" and alpha.dtype.itemsize == 2:
        return 2**16 - 1
    return 1 if alpha.dtype.kind == "f" and alpha.max() <= 1 else 255


def _image_of(samples: Array, alpha: Array | None) -> Image.Image:
    pixels = samples if alpha is None else np.dstack([samples, alpha])
    return Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)


def to_plain_srgb(image: Image.Image, profile: bytes | None, exponent: float = 1) -> Image.Image:
    """Bring the colours to sRGB, with a plain ground wherever the image is transparent.

    Parameters
    ----------
    image : PIL.Image.Image
        A picture of at most 8 bits a channel, in any mode.
    profile : bytes or None
        Its ICC colour profile, if it has one. A damaged profile is ignored, as viewers ignore it.
    exponent : float, default=1
        The correction for a PNG's gamma tag, as ``display_exponent`` gives it. 1 changes nothing.

    Returns
    -------
    PIL.Image.Image
        The picture in mode L or RGB. It may be ``image`` itself, if that needs no change.
    """
    grey = image.mode in ("1", "L", "LA", "La")
    if image.has_transparency_data:
        image = flatten_transparency(
            correct_gamma(_convert(image, "LA" if grey else "RGBA"), exponent)
        )
    elif image.mode != "CMYK":
        image = correct_gamma(_convert(image, "L" if grey else "RGB"), exponent)
    transform = _srgb_transform(profile, image.mode) if profile else None
    if transform:
        return transform.apply(image)
    return image if grey else _convert(image, "RGB")


def _convert(image: Image.Image, mode: str) -> Image.Image:
    return image if image.mode == mode else image.convert(mode)


@lru_cache(maxsize=16)
def _srgb_transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    """Build the transform, unless the profile is sRGB or so damaged that viewers ignore it."""
    try:
        source = ImageCms.getOpenProfile(io.BytesIO(profile))
        if ImageCms.getProfileDescription(source).startswith("sRGB"):
            return None
        target = ImageCms.createProfile("sRGB")
        # Without its one-pixel cache a transform can be shared between threads.
        return ImageCms.buildTransform(source, target, mode, "RGB", flags=ImageCms.Flags.NOCACHE)
    except ImageCms.PyCMSError:
        return None
