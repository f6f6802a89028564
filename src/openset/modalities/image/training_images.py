"""A fit looks through the training images to learn their usual size and their range of values."""

from collections.abc import Sequence
from itertools import chain

import numpy as np

from openset.base import progress
from openset.base.streams import batched, threaded_map, usable_cores
from openset.modalities.image.intensity import Intensity
from openset.modalities.image.raster import Bands
from openset.modalities.image.reading import extent_of, size_of
from openset.samples.table import Source

_HEADERS_AT_ONCE = 16  # a thread checks the bit depth of so many images in one go
_SIZES_READ = 9  # so many training images are read to find the usual size
# Without a size from the user or a network, images keep their own side within this range.
_LEAST_OWN_SIDE = 8
_MOST_OWN_SIDE = 32


def usual_size(sources: Sequence[Source], bands: Bands) -> tuple[int, int]:
    """Find the size of a typical training image, from up to nine that are evenly spaced.

    Parameters
    ----------
    sources : sequence
        The training images, of which there must be at least one.
    bands : tuple of int
        The bands of TIFF files and arrays that are read.

    Returns
    -------
    tuple of (int, int)
        The width and height of the image with the median aspect ratio, with ties settled by size.
        It is (1, 1) if none of the nine can be read.
    """
    places = np.unique(np.linspace(0, len(sources) - 1, _SIZES_READ).astype(int))
    sizes = [size_of(sources[place], bands) for place in places]
    sizes = [size for size in sizes if all(size)] or [(1, 1)]  # an unreadable image gives zeros
    return sorted(sizes, key=lambda size: (size[0] / size[1], size))[len(sizes) // 2]


def choose_intensity(sources: Sequence[Source], bands: Bands) -> Intensity:
    """Check every training image's bit depth, and choose the range for those of over 8 bits.

    Parameters
    ----------
    sources : sequence
        The training images. Those that cannot be read are passed over.
    bands : tuple of int
        The bands of TIFF files and arrays that are read.

    Returns
    -------
    Intensity
        The values that will show as black and as white in images of more than 8 bits.
    """
    batches = threaded_map(
        lambda batch: [extent_of(source, bands) for source in batch],
        batched(sources, _HEADERS_AT_ONCE),
        usable_cores(),
    )
    extents = progress.track(chain.from_iterable(batches), "Checking bit depths", len(sources))
    return Intensity.fit(filter(None, extents))


def side_for_small_images(sources: Sequence[Source], bands: Bands) -> int:
    """Choose the side of the square where neither the user nor a network has set one.

    Parameters
    ----------
    sources : sequence
        The training images. Those that cannot be read are passed over.
    bands : tuple of int
        The bands of TIFF files and arrays that are read.

    Returns
    -------
    int
        The longest side of any of the images, but no less than 8 and no more than 32 pixels.
    """
    side = _LEAST_OWN_SIDE
    for source in sources:
        side = max(side, *size_of(source, bands))
        if side >= _MOST_OWN_SIDE:
            return _MOST_OWN_SIDE
    return side
