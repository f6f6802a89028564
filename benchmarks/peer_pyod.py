"""PyOD's DINOv2-small detector as two commands. Needs pyod and transformers.

peer_pyod.py fit FOLDER MODEL
peer_pyod.py predict MODEL FOLDER OUT.csv
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from pyod.models.embedding import EmbeddingOD
from pyod.utils import persistence


def images_under(folder):
    return [Image.open(path).convert("RGB") for path in sorted(Path(folder).glob("*/*"))]


match sys.argv[1:]:
    case ["fit", folder, model]:
        detector = EmbeddingOD.for_image(quality="fast", contamination=0.05)
        persistence.save(detector.fit(images_under(folder)), model)
    case ["predict", model, folder, out]:
        detector = persistence.load(model, trusted=True)  # the peer's own file, just written
        np.savetxt(out, detector.decision_function(images_under(folder)))
    case _:
        sys.exit(__doc__)
