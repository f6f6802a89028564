"""Sets of good and faulty parts, which are laid out like MVTec AD."""

import numpy as np


def find_test_pictures(folder):
    """Return the sorted paths of a set's test pictures, and whether each shows a faulty part."""
    paths = np.array(sorted(folder.glob("test/*/*"), key=str))
    is_faulty = np.array([path.parent.name != "good" for path in paths])
    return paths, is_faulty
