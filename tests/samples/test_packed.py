"""The standard files of MNIST and CIFAR-10, and .npz arrays."""

import gzip
import pickle
import struct

import numpy as np
import pytest
from PIL import Image

from openset.base.errors import OpensetError
from openset.modalities.registry import FileSelector
from openset.samples.folders import find_classes
from openset.samples.inputs import find_inputs
from openset.workflows.benchmark.splits import Choice, read_protocols

RNG = np.random.default_rng(0)
GREY, COLOUR = (RNG.integers(0, 256, (12, *shape), np.uint8) for shape in ((9, 7), (32, 32, 3)))
LABELS = np.arange(12, dtype=np.uint8) % 3


def holds(found, images, labels=LABELS):
    np.testing.assert_array_equal([source.pixels for source in found.sources], images)
    assert found.label_names == [str(label) for label in labels]


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


def write_mnist(folder, suffixes=(".gz",), dot="-"):
    folder.mkdir(exist_ok=True)
    for part, rows in (("train", slice(None)), ("t10k", slice(3))):
        for name, array in ((f"images{dot}idx3", GREY), (f"labels{dot}idx1", LABELS)):
            for suffix in suffixes:
                content = gzip.compress(idx(array[rows])) if suffix else idx(array[rows])
                (folder / f"{part}-{name}-ubyte{suffix}").write_bytes(content)
    return folder


@pytest.mark.parametrize(
    ("below", "suffixes", "dot"), [(".", [".gz"], "-"), ("raw", ["", ".gz"], "-"), (".", [""], ".")]
)
def test_mnist_in_its_usual_layouts(below, suffixes, dot, tmp_path):
    write_mnist(tmp_path / below, suffixes, dot)
    holds(find_classes(str(tmp_path), FileSelector()), GREY)
    holds(find_classes(str(tmp_path), FileSelector(), part="test"), GREY[:3], LABELS[:3])
    holds(find_classes(str(tmp_path), FileSelector(), ["1"]), GREY[1::3], LABELS[1::3])
    assert (
        find_inputs([str(tmp_path)], FileSelector()).sources
        == find_classes(str(tmp_path), FileSelector(), part="test").sources
    )
    (protocol,) = read_protocols(str(tmp_path), "one-class", Choice(), [0])
    assert (len(protocol.train.sources), len(protocol.test.sources)) == (12, 3)


def python_2_batch(rows, labels):
    """The constants of CIFAR-10's own files, as Python 2 wrote them."""

    def text(content):
        return b"T" + struct.pack("<I", len(content)) + content

    numbers = b"".join(b"K" + bytes([label]) for label in labels)
    parts = text(b"data") + text(rows.tobytes()) + text(b"labels") + b"]q\x01(" + numbers + b"e"
    return b"\x80\x02}(" + parts + text(b"filenames") + b"](" + text(b"cat.png") + b"eu."


@pytest.mark.parametrize("form", ["binary", "python 2", 2, 4])
def test_cifar_in_both_versions(form, tmp_path):
    rows = COLOUR.transpose(0, 3, 1, 2).reshape(12, -1)
    for name, part in (("data_batch_1", slice(6)), ("data_batch_2", slice(6, 12))):
        if form == "binary":
            np.column_stack([LABELS[part], rows[part]]).tofile(tmp_path / f"{name}.bin")
        elif form == "python 2":
            (tmp_path / name).write_bytes(python_2_batch(rows[part], LABELS[part]))
        else:
            batch = {"labels": LABELS[part].tolist(), "data": rows[part]}
            (tmp_path / name).write_bytes(pickle.dumps(batch, form))
    holds(find_classes(str(tmp_path), FileSelector()), COLOUR)


def test_nothing_in_a_batch_is_run(tmp_path):
    made = (tmp_path / "made").as_posix().encode()  # a backslash would start an escape
    (tmp_path / "test_batch").write_bytes(b"cos\nmkdir\n(V%s\ntR." % made)
    with pytest.raises(OpensetError, match="not a CIFAR-10 batch"):
        find_classes(str(tmp_path), FileSelector())
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": COLOUR, "y": LABELS.astype(float)},
        {"images": COLOUR.transpose(0, 3, 1, 2), "labels": LABELS.astype(bytes)},
        {"x_train": COLOUR, "y_train": LABELS, "x_test": COLOUR[:1], "y_test": LABELS[:1]},
        {"train_images": COLOUR, "train_labels": LABELS[:, None]},
        {"arr_0": COLOUR, "arr_1": LABELS},
    ],
    ids=lambda arrays: next(iter(arrays)),
)
def test_npz_under_its_usual_names(arrays, tmp_path):
    np.savez_compressed(tmp_path / "set.npz", **arrays)
    holds(find_classes(str(tmp_path / "set.npz"), FileSelector()), COLOUR)


def test_an_array_without_labels_is_one_class(tmp_path):
    np.savez(tmp_path / "good.npz", anything=GREY)
    holds(find_classes(str(tmp_path / "good.npz"), FileSelector()), GREY, ["good"] * 12)


@pytest.mark.parametrize(
    ("arrays", "words"),
    [
        ({"x": GREY.ravel()}, "not images x height x width"),
        ({"x": GREY, "y": np.eye(12)}, "not one for each of 12"),
        ({"x": GREY, "y": LABELS / 2}, "not whole numbers"),
        ({"x": GREY, "y": LABELS.astype(object)}, "Object arrays"),
        ({"a": GREY, "b": LABELS}, "holds a, b"),
        ({"x": GREY, "target": LABELS}, "holds x, target"),
    ],
)
def test_unclear_arrays_are_refused(arrays, words, tmp_path):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(OpensetError, match=words):
        find_classes(str(tmp_path / "set.npz"), FileSelector())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (gzip.compress(idx(GREY))[:99], "ended before"),
        (gzip.compress(idx(GREY)[:99]), "not as long"),
        (gzip.compress(b"<html>"), "no IDX header"),
        (gzip.compress(struct.pack(">4I", 0x803, 10**9, 28, 28)), "over 4 GiB"),
        (idx(GREY), "Not a gzipped"),
    ],
    ids=range(5),
)
def test_damaged_idx_files_are_refused(content, words, tmp_path):
    (write_mnist(tmp_path) / "train-images-idx3-ubyte.gz").write_bytes(content)
    with pytest.raises(OpensetError, match=words):
        find_classes(str(tmp_path), FileSelector())


def test_a_packed_image_gets_the_verdict_of_its_file(openset, model_file, tmp_path):
    np.savez(tmp_path / "set.npz", x=COLOUR)
    Image.fromarray(COLOUR[11]).save(tmp_path / "z.png")
    *_, packed, file = openset("predict", model_file, tmp_path / "set.npz", tmp_path / "z.png").rows
    for name in ("novelty", "confidence"):  # a row's place in a matrix product moves the last bit
        assert float(packed.pop(name)) == pytest.approx(float(file.pop(name)), rel=1e-12)
    assert packed == file | {"path": f"{tmp_path / 'set.npz'}#x-11"}
