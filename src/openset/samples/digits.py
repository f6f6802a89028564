"""The handwritten digits that ship with scikit-learn, as folders of images.

E. Alpaydin and C. Kaynak, Optical Recognition of Handwritten Digits (UCI, CC BY 4.0).
"""

from pathlib import Path

import numpy as np
from PIL import Image

from openset.base.arrays import Floats
from openset.base.errors import OpensetError, cause_of

_KNOWN_DIGITS = 6  # 0 to 5 are trained on, and the others are unknown
_TRAIN_PER_DIGIT = 50
_TEST_PER_DIGIT = 20
_DARKEST = 16  # the value of a pixel that is full of ink


def write_digits(folder: Path) -> tuple[Path, Path]:
    """Write the demo's images, with one subfolder for each digit.

    Parameters
    ----------
    folder : Path
        Where to make the folders ``train`` and ``test``, which share no image.

    Returns
    -------
    train : Path
        The folder with 50 images each of the digits 0 to 5.
    test : Path
        The folder with 20 images each of the digits 0 to 9.

    Raises
    ------
    OpensetError
        If those folders already hold other files, or cannot be written.
    """
    from sklearn.datasets import load_digits

    digits = load_digits()
    rng = np.random.default_rng(0)
    train = folder / "train"
    test = folder / "test"
    pictures: dict[Path, Floats] = {}
    for digit in range(10):
        rows = rng.permutation(np.flatnonzero(digits.target == digit))
        train_count = _TRAIN_PER_DIGIT if digit < _KNOWN_DIGITS else 0
        test_rows = rows[:_TEST_PER_DIGIT]
        train_rows = rows[_TEST_PER_DIGIT:][:train_count]
        for part, chosen in ((test, test_rows), (train, train_rows)):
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
