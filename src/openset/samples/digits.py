"""The handwritten digits that ship with scikit-learn, as folders of images.

E. Alpaydin and C. Kaynak, Optical Recognition of Handwritten Digits (UCI, CC BY 4.0).
"""

from pathlib import Path

import numpy as np
from PIL import Image

from openset.base.arrays import Floats
from openset.base.errors import OpensetError, cause_of

_KNOWN = 6
_TRAIN_EACH, _TEST_EACH = 50, 20
_DARKEST = 16


def write_digits(folder: Path) -> tuple[Path, Path]:
    """Write the folders ``train`` (0 to 5) and ``test`` (0 to 9), which share no image."""
    from sklearn.datasets import load_digits

    digits, rng = load_digits(), np.random.default_rng(0)
    train, test = folder / "train", folder / "test"
    pictures: dict[Path, Floats] = {}
    for digit in range(10):
        rows = rng.permutation(np.flatnonzero(digits.target == digit))
        for part, chosen in (
            (test, rows[:_TEST_EACH]),
            (train, rows[_TEST_EACH:][: _TRAIN_EACH if digit < _KNOWN else 0]),
        ):
            pictures |= {
                part / str(digit) / f"digit-{row}.png": digits.images[row] for row in chosen
            }
    present = (path for part in (train, test) for path in part.rglob("[!.]*") if path.is_file())
    if other := next((path for path in present if path not in pictures), None):
        raise OpensetError(f"{other} is not the demo's own; give the demo a new folder")
    try:
        for path, ink in pictures.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(np.rint(255 - ink * 255 / _DARKEST).astype(np.uint8)).save(path)
    except OSError as error:
        raise OpensetError(
            f"cannot write in {folder}: {cause_of(error)}; choose another"
        ) from error
    return train, test
