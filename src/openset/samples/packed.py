"""Reading files that hold many images: MNIST's IDX files, CIFAR-10's batches and .npz arrays."""

import gzip
import math
import pickletools
import re
import zipfile
from collections.abc import Callable, Sequence
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Literal, NamedTuple, Self, get_args

import numpy as np

from openset.base.arrays import Array
from openset.base.errors import OpensetError, cause_of, listed

# Which samples are wanted of a data set that comes split.
Part = Literal["train", "test"]

MAX_BYTES = 2**32  # the most that one file may hold when it is unpacked

_IDX = re.compile(r".*images[-.]idx3-ubyte(\.gz)?")
_CIFAR = re.compile(r"(data_batch_\d|test_batch)(\.bin)?")
_CIFAR_SHAPE = (3, 32, 32)
_RGBA_CHANNELS = 4
_USUAL_SUBFOLDERS = (".", "raw", "cifar-10-batches-py", "cifar-10-batches-bin")
# The usual names in an .npz file, of the array of samples and of the array of their labels.
_ARRAY_NAMES = [("x", "y"), ("images", "labels"), ("data", "labels"), ("arr_0", "arr_1")]
_ARRAY_NAMES += [(x, y) for x in ("embeddings", "features") for y in ("labels", "y")]


class PackedImage(str):
    """The name ``FILE#NUMBER`` of one image in a packed file or a video, with its pixels.

    Attributes
    ----------
    pixels : ndarray of shape (height, width) or (height, width, n_channels)
        The decoded image.
    """

    pixels: Array

    @classmethod
    def of(cls, name: str, pixels: Array) -> Self:
        """Attach pixels to a name.

        Parameters
        ----------
        name : str
            What the image is called in results.
        pixels : ndarray of shape (height, width) or (height, width, n_channels)
            The decoded image, which is not copied.

        Returns
        -------
        PackedImage
            A string that equals ``name``.
        """
        source = cls(name)
        source.pixels = pixels
        return source


class _Content(NamedTuple):
    """What a packed file holds. In an image's name, ``prefix`` goes before its number."""

    images: Array
    labels: Array | None
    prefix: str = ""


class PackedImages(NamedTuple):
    """The images that were read from packed files.

    Attributes
    ----------
    sources : list of PackedImage
        The images, file by file, and in their order within each file.
    labels : list of str
        The name of each image's class.
    """

    sources: list[str]
    labels: list[str]


class ArrayNames(NamedTuple):
    """The arrays to take from an .npz file.

    Attributes
    ----------
    samples : str
        The name of the array of images or of features.
    labels : str or None
        The name of the array of their labels, or None if there is none.
    """

    samples: str
    labels: str | None


def packed_files(place: Path, part: Part) -> list[Path]:
    """Find the packed files at a path, by their names.

    Parameters
    ----------
    place : Path
        A file, or a folder that may hold MNIST or CIFAR-10 as they are distributed.
    part : {"train", "test"}
        The part to take from a folder. If the folder lacks it, the other part is taken.

    Returns
    -------
    list of Path
        The file itself or the folder's files. It is empty if there are no packed files.
    """
    if place.is_file():
        return [place] if _reader_for(place) else []
    for folder in filter(Path.is_dir, (place / name for name in _USUAL_SUBFOLDERS)):
        if files := _standard_files_in(folder):
            test_files = [file for file in files if re.search("t10k|test", file.name)]
            train_files = [file for file in files if file not in test_files]
            return (train_files or test_files) if part == "train" else (test_files or train_files)
    return []


def _standard_files_in(folder: Path) -> list[Path]:
    """List the files that are named as MNIST's images or CIFAR-10's batches are."""
    visible = (file for file in sorted(folder.iterdir()) if not file.name.startswith("."))
    readers = (_read_idx, _read_cifar)
    files = [file for file in visible if _reader_for(file) in readers and file.is_file()]
    # torchvision leaves each file beside its compressed copy. The plain one sorts first, and wins.
    by_name = {file.name.removesuffix(".gz"): file for file in reversed(files)}
    return list(reversed(by_name.values()))


def read_packed(files: list[Path], part: Part) -> PackedImages:
    """Read all the images and labels of some packed files.

    Parameters
    ----------
    files : list of Path
        Files that ``packed_files`` found.
    part : {"train", "test"}
        Which arrays to prefer in an .npz file that has both parts.

    Returns
    -------
    PackedImages
        The images and their classes. A file without labels is one class, named after the file.

    Raises
    ------
    OpensetError
        If a file is damaged, is too large, or holds no images.
    """
    sources: list[str] = []
    names: list[str] = []
    for file in files:
        reader = _reader_for(file)
        assert reader
        try:
            images, labels, prefix = reader(file, part)
            if labels is None:
                names += [file.stem] * len(images)
            else:
                names += label_names(labels, len(images))
            images = _channels_last(images)
        except Exception as error:  # zip, gzip and NumPy raise anything on damaged bytes
            raise OpensetError(
                f"cannot read {file}: {cause_of(error)}; copy or save it again"
            ) from error
        sources += name_images(f"{file}#{prefix}", range(len(images)), images)
    return PackedImages(sources, names)


def read_named_images(names: Sequence[str]) -> dict[str, str]:
    """Read the single images that are named as ``FILE#NUMBER``.

    Parameters
    ----------
    names : sequence of str
        A command's arguments. Those that name no image of a packed file are ignored.

    Returns
    -------
    dict of str to PackedImage
        Each image that was found, by the argument that names it.

    Raises
    ------
    OpensetError
        If a packed file that is named cannot be read.
    """
    files = {name.rpartition("#")[0] for name in names if not Path(name).exists()}
    # Each source is a name that carries its pixels, so the plain name can look it up.
    found = {
        source: source
        for file in map(Path, sorted(files))
        if file.is_file() and _reader_for(file)
        for part in get_args(Part)
        for source in read_packed([file], part).sources
    }
    return {name: found[str(Path(name))] for name in names if str(Path(name)) in found}


def name_images(prefix: str, numbers: Sequence[int], images: Array) -> list[str]:
    """Give images numbered names, padded with zeros so that they sort in order.

    Parameters
    ----------
    prefix : str
        What goes before each number, such as 'clip.mp4#'.
    numbers : sequence of int
        Each image's number, in ascending order.
    images : ndarray of shape (n_images, height, width) or (n_images, height, width, n_channels)
        The pixels.

    Returns
    -------
    list of PackedImage
        The names, each with its pixels attached.
    """
    digits = len(str(numbers[-1]))
    pairs = zip(numbers, images, strict=True)
    return [PackedImage.of(f"{prefix}{number:0{digits}}", pixels) for number, pixels in pairs]


def _reader_for(file: Path) -> Callable[[Path, Part], _Content] | None:
    if file.suffix.lower() == ".npz":
        return _read_npz
    if _IDX.fullmatch(file.name):
        return _read_idx
    return _read_cifar if _CIFAR.fullmatch(file.name) else None


def _read_idx(file: Path, part: Part) -> _Content:
    """Read a file of images in MNIST's format, with the file of labels that lies beside it."""
    name = re.sub(r"images([-.])idx3", r"labels\1idx1", file.name.removesuffix(".gz"))
    candidates = (file.with_name(name), file.with_name(f"{name}.gz"))
    labels = next(filter(Path.is_file, candidates), None)
    if labels is None:
        raise OpensetError(f"its labels, {name}, are not beside it")
    return _Content(_idx_array(file, 3), _idx_array(labels, 1))


def _idx_array(file: Path, dimensions: int) -> Array:
    with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as stream:
        # An IDX file starts with two zeros, the code 8 for unsigned bytes, and its number of axes.
        if stream.read(4) != bytes([0, 0, 8, dimensions]):
            raise ValueError(f"{file.name} has no IDX header")
        shape = [int.from_bytes(stream.read(4), "big") for _ in range(dimensions)]
        size = _checked_size(math.prod(shape))
        content = stream.read(size + 1)  # one more byte shows a file that is too long
        if len(content) != size:
            raise ValueError(f"{file.name} is not as long as its header says")
    return np.frombuffer(content, np.uint8).reshape(shape)


def _read_cifar(file: Path, part: Part) -> _Content:
    _checked_size(file.stat().st_size)
    content = file.read_bytes()
    image_bytes = math.prod(_CIFAR_SHAPE)
    if file.suffix == ".bin":
        if len(content) % (1 + image_bytes):
            raise ValueError("it is not a whole number of CIFAR-10 records")
        records = np.frombuffer(content, np.uint8).reshape(-1, 1 + image_bytes)
        return _Content(records[:, 1:].reshape(-1, *_CIFAR_SHAPE), records[:, 0])
    # The "python version" is a pickle. Its constants are listed here, and nothing in it is run.
    values = [
        value.encode("latin-1") if isinstance(value, str) else value
        for code, value, _ in pickletools.genops(content)
        if re.search("INT|STRING|BYTES|UNICODE", code.name)
    ]
    # The labels are the integers after the key 'labels', and the pixels are the longest string.
    after_key = list(dropwhile(lambda value: value != b"labels", values))[1:]
    labels = np.array(list(takewhile(lambda value: isinstance(value, int), after_key)))
    pixels = max((value for value in values if isinstance(value, bytes)), key=len, default=b"")
    if not len(labels) or len(pixels) != image_bytes * len(labels):
        raise ValueError("it is not a CIFAR-10 batch")
    return _Content(np.frombuffer(pixels, np.uint8).reshape(-1, *_CIFAR_SHAPE), labels)


def _read_npz(file: Path, part: Part) -> _Content:
    with zipfile.ZipFile(file) as archive:
        _checked_size(sum(entry.file_size for entry in archive.infolist()))
    with np.load(file, allow_pickle=False) as arrays:
        keys = npz_keys([*arrays], part)
        has_usual_name = any(usual in keys.samples.lower() for usual, _ in _ARRAY_NAMES)
        images = arrays[keys.samples]
        labels = arrays[keys.labels] if keys.labels else None
        # The array's name tells the parts apart, as in 'FILE#x_train-0' and 'FILE#x_test-0'.
        prefix = f"{keys.samples}-" if keys.labels or has_usual_name else ""
        return _Content(images, labels, prefix)


def npz_keys(names: Sequence[str], part: Part) -> ArrayNames:
    """Find the arrays of the samples and of their labels in an .npz file.

    Parameters
    ----------
    names : sequence of str
        The names of all the file's arrays.
    part : {"train", "test"}
        The part to prefer, as in 'x_train'. Names with no part come next, and then the other part.

    Returns
    -------
    ArrayNames
        The two names. If the file has only one array, that holds the samples.

    Raises
    ------
    ValueError
        If the names do not show which array is which.
    """
    keys = {key.lower(): key for key in names}
    other = "test" if part == "train" else "train"
    for form in (f"{{}}_{part}", f"{part}_{{}}", "{}", f"{{}}_{other}", f"{other}_{{}}"):
        for samples_word, labels_word in _ARRAY_NAMES:
            samples = form.format(samples_word)
            labels = form.format(labels_word)
            # An array with some other name may hold the labels, and must not be dropped silently.
            if samples in keys and (labels in keys or all(samples_word in key for key in keys)):
                return ArrayNames(keys[samples], keys.get(labels))
    if len(names) == 1:
        return ArrayNames(names[0], None)
    raise ValueError(f"it holds {listed(names) or 'nothing'}, not x and y, or x_train")


def _checked_size(size: int) -> int:
    if size > MAX_BYTES:
        raise ValueError(f"it holds over {MAX_BYTES // 2**30} GiB, the limit for one file")
    return size


def _channels_last(images: Array) -> Array:
    """Check that an array holds images, and move an axis of colour channels to the end.

    The second axis counts as the colours if it is short enough for RGBA, and the last is not. More
    bands than that stay where they are, and are found when each image is read.
    """
    if images.ndim not in (3, 4) or not images.size or images.dtype.kind not in "iuf":
        raise ValueError(
            f"{images.dtype} of shape {images.shape} is not images x height x width (x channels)"
        )
    channels_first = images.ndim == 4 and images.shape[1] <= _RGBA_CHANNELS < images.shape[3]
    return images.transpose(0, 2, 3, 1) if channels_first else images


def label_names(labels: Array, count: int) -> list[str]:
    """Turn an array of labels into the names of classes.

    Parameters
    ----------
    labels : ndarray of shape (n_samples,) or (n_samples, 1)
        Texts or whole numbers.
    count : int
        The number of samples that they must label.

    Returns
    -------
    list of str
        Each sample's class. The number 3.0 becomes '3'.

    Raises
    ------
    ValueError
        If there is not one label for each sample, or a number is not whole.
    """
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(f"labels of shape {labels.shape} are not one for each of {count} samples")
    if labels.dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == labels.round())).all():
            raise ValueError("its labels are not whole numbers")
        labels = labels.astype(int)
    names: list[str] = labels.ravel().astype(str).tolist()
    return names
