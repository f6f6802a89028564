"""Images are resized here with Pillow. ``onnx_resizing.py`` gives the same bytes in an export."""

from PIL import Image


def resize_longer_side(image: Image.Image, side: int) -> Image.Image:
    """Resize an image so that its longer side has a given length, and keep its aspect ratio.

    Parameters
    ----------
    image : PIL.Image.Image
        The image, which is enlarged if it is smaller.
    side : int
        The new length of the longer side, in pixels.

    Returns
    -------
    PIL.Image.Image
        The resized image.
    """
    width, height = (max(1, round(length * side / max(image.size))) for length in image.size)
    return resize_image(image, (width, height))


def resize_image(
    image: Image.Image, size: tuple[int, int], middle: tuple[int, int] | None = None
) -> Image.Image:
    """Resize an image, or only its central part, first across and then down.

    The order is fixed here because Pillow's own order depends on its version.

    Parameters
    ----------
    image : PIL.Image.Image
        The image, which is not changed.
    size : tuple of (int, int)
        The width and height of the result, in pixels.
    middle : tuple of (int, int), optional
        The width and height of the central part to take. By default the whole image is taken.

    Returns
    -------
    PIL.Image.Image
        The image at the new size, by bicubic resampling.
    """
    width, height = image.size
    method = Image.Resampling.BICUBIC
    left, top = ((width - middle[0]) / 2, (height - middle[1]) / 2) if middle else (0, 0)
    image = image.resize((size[0], height), method, (left, 0, width - left, height))
    return image.resize(size, method, (0, top, size[0], height - top))
