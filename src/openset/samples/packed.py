"""Many images in one file: MNIST's IDX files, CIFAR-10's batches, and .npz arrays."""

import gzip
import math
import pickletools
import re
import zipfile
from collections.abc import Callable, Sequence
from itertools import dropwhile, takewhile
from pathlib import Path
from typing import Literal, Self, get_args

import numpy as np

from openset.base.arrays import Array
from openset.base.errors import OpensetError, cause_of, listed

Part = Literal["train", "test"]

MAX_BYTES = 2**32

_IDX = re.compile(r".*images[-.]idx3-ubyte(\.gz)?")
_CIFAR = re.compile(r"(data_batch_\d|test_batch)(\.bin)?")
_CIFAR_SHAPE = (3, 32, 32)
_USUAL_SUBFOLDERS = (".", "raw", "cifar-10-batches-py", "cifar-10-batches-bin")
_PAIRS = [("x", "y"), ("images", "labels"), ("data", "labels"), ("arr_0", "arr_1")]
_PAIRS += [(x, y) for x in ("embeddings", "features") for y in ("labels", "y")]


class Packed(str):
    """This is one image of a packed file or of a video, named ``FILE#NUMBER``."""

    pixels: Array

    @classmethod
    def of(cls, name: str, pixels: Array) -> Self:
        source = cls(name)
        source.pixels = pixels
        return source


# The images, their labels if there are any, and what goes before each one's number.
_Content = tuple[Array, Array | None, str]


def packed_files(place: Path, part: Part) -> list[Path]:
    """Give the file itself, or a folder's standard files for that part or else for the other."""
    if place.is_file():
        return [place] if _reader(place) else []
    for folder in filter(Path.is_dir, (place / name for name in _USUAL_SUBFOLDERS)):
        names = (file for file in sorted(folder.iterdir()) if not file.name.startswith("."))
        files = [file for file in names if _reader(file) in (_idx, _cifar) and file.is_file()]
        # torchvision leaves each file beside its compressed copy.
        files = list({file.name.removesuffix(".gz"): file for file in files[::-1]}.values())[::-1]
        if files:
            tested = [file for file in files if re.search("t10k|test", file.name)]
            trained = [file for file in files if file not in tested]
            return (trained or tested) if part == "train" else (tested or trained)
    return []


def read_packed(files: list[Path], part: Part) -> tuple[list[str], list[str]]:
    """Read the images in sorted order, and their classes. Without labels a file is one class."""
    sources: list[str] = []
    classes: list[str] = []
    for file in files:
        reader = _reader(file)
        assert reader
        try:
            images, labels, prefix = reader(file, part)
            classes += (
                [file.stem] * len(images) if labels is None else label_names(labels, len(images))
            )
            images = _upright(images)
        except Exception as error:  # zip, gzip and NumPy raise anything on damaged bytes
            raise OpensetError(
                f"cannot read {file}: {cause_of(error)}; copy or save it again"
            ) from error
        sources += numbered(f"{file}#{prefix}", range(len(images)), images)
    return sources, classes


def members(names: Sequence[str]) -> dict[str, str]:
    """Read those of the names that stand for one image of a packed file, as ``FILE#NUMBER``."""
    files = {name.rpartition("#")[0] for name in names if not Path(name).exists()}
    found = {
        source: source
        for file in map(Path, sorted(files))
        if file.is_file() and _reader(file)
        for part in get_args(Part)
        for source in read_packed([file], part)[0]
    }
    return {name: found[str(Path(name))] for name in names if str(Path(name)) in found}


def numbered(prefix: str, numbers: Sequence[int], images: Array) -> list[str]:
    """Name the images so that they sort as their numbers do."""
    digits = len(str(numbers[-1]))
    pairs = zip(numbers, images, strict=True)
    return [Packed.of(f"{prefix}{number:0{digits}}", pixels) for number, pixels in pairs]


def _reader(file: Path) -> Callable[[Path, Part], _Content] | None:
    if file.suffix.lower() == ".npz":
        return _npz
    return _idx if _IDX.fullmatch(file.name) else _cifar if _CIFAR.fullmatch(file.name) else None


def _idx(file: Path, part: Part) -> _Content:
    name = re.sub(r"images([-.])idx3", r"labels\1idx1", file.name.removesuffix(".gz"))
    labels = next(filter(Path.is_file, map(file.with_name, (name, f"{name}.gz"))), None)
    if labels is None:
        raise OpensetError(f"its labels, {name}, are not beside it")
    return _idx_array(file, 3), _idx_array(labels, 1), ""


def _idx_array(file: Path, dimensions: int) -> Array:
    with gzip.open(file) if file.suffix == ".gz" else file.open("rb") as stream:
        if stream.read(4) != bytes([0, 0, 8, dimensions]):
            raise ValueError(f"{file.name} has no IDX header")
        shape = [int.from_bytes(stream.read(4), "big") for _ in range(dimensions)]
        size = _within_limit(math.prod(shape))
        if len(content := stream.read(size + 1)) != size:
            raise ValueError(f"{file.name} is not as long as its header says")
    return np.frombuffer(content, np.uint8).reshape(shape)


def _cifar(file: Path, part: Part) -> _Content:
    _within_limit(file.stat().st_size)
    content, width = file.read_bytes(), math.prod(_CIFAR_SHAPE)
    if file.suffix == ".bin":
        if len(content) % (1 + width):
            raise ValueError("it is not a whole number of CIFAR-10 records")
        records = np.frombuffer(content, np.uint8).reshape(-1, 1 + width)
        return records[:, 1:].reshape(-1, *_CIFAR_SHAPE), records[:, 0], ""
    # The "python version" is a pickle. Its constants are listed here, and nothing in it is run.
    values = [
        value.encode("latin-1") if isinstance(value, str) else value
        for code, value, _ in pickletools.genops(content)
        if re.search("INT|STRING|BYTES|UNICODE", code.name)
    ]
    after = list(dropwhile(lambda value: value != b"labels", values))[1:]
    labels = np.array(list(takewhile(lambda value: isinstance(value, int), after)))
    pixels = max((value for value in values if isinstance(value, bytes)), key=len, default=b"")
    if not len(labels) or len(pixels) != width * len(labels):
        raise ValueError("it is not a CIFAR-10 batch")
    return np.frombuffer(pixels, np.uint8).reshape(-1, *_CIFAR_SHAPE), labels, ""


def _npz(file: Path, part: Part) -> _Content:
    with zipfile.ZipFile(file) as archive:
        _within_limit(sum(entry.file_size for entry in archive.infolist()))
    with np.load(file, allow_pickle=False) as arrays:
        x, y = npz_keys([*arrays], part)
        lone = not y and not any(images in x.lower() for images, _ in _PAIRS)
        return arrays[x], arrays[y] if y else None, "" if lone else f"{x}-"


def npz_keys(names: Sequence[str], part: Part) -> tuple[str, str | None]:
    """Find the arrays of the samples and of their labels, for that part or else for the other."""
    keys, other = {key.lower(): key for key in names}, "test" if part == "train" else "train"
    for form in (f"{{}}_{part}", f"{part}_{{}}", "{}", f"{{}}_{other}", f"{other}_{{}}"):
        for images, labels in _PAIRS:
            x, y = form.format(images), form.format(labels)
            # Labels under some other name must not be dropped without a word.
            if x in keys and (y in keys or all(images in key for key in keys)):
                return keys[x], keys.get(y)
    if len(names) == 1:
        return names[0], None
    raise ValueError(f"it holds {listed(names) or 'nothing'}, not x and y, or x_train")


def _within_limit(size: int) -> int:
    if size > MAX_BYTES:
        raise ValueError(f"it holds over {MAX_BYTES // 2**30} GiB, the limit for one file")
    return size


def _upright(images: Array) -> Array:
    if images.ndim not in (3, 4) or not images.size or images.dtype.kind not in "iuf":
        raise ValueError(
            f"{images.dtype} of shape {images.shape} is not images x height x width (x channels)"
        )
    first = images.ndim == 4 and images.shape[1] <= 4 < images.shape[3]
    return images.transpose(0, 2, 3, 1) if first else images


def label_names(labels: Array, count: int) -> list[str]:
    if labels.shape not in ((count,), (count, 1)):
        raise ValueError(f"labels of shape {labels.shape} are not one for each of {count} samples")
    if labels.dtype.kind == "f":
        if not (np.isfinite(labels) & (labels == labels.round())).all():
            raise ValueError("its labels are not whole numbers")
        labels = labels.astype(int)
    names: list[str] = labels.ravel().astype(str).tolist()
    return names
