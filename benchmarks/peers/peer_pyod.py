"""PyOD's detector for pictures, on DINOv2-small, as a fit and a predict command.

This measures nothing by itself. The speed benchmark times it when given
--peer "python -m benchmarks peer_pyod".

That Python needs pyod, transformers and typer. It does not need openset.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
from PIL import Image
from typer import Argument

from benchmarks.helpers.command_line import command_with_jobs, require

Folder = Annotated[Path, Argument(metavar="FOLDER", exists=True, help="Subfolders of pictures.")]
Model = Annotated[Path, Argument(metavar="MODEL", help="The peer's own model file.")]

main = command_with_jobs(__doc__)


def read_pictures(folder):
    return [Image.open(path).convert("RGB") for path in sorted(folder.glob("*/*"))]


@main.command()
def fit(folder: Folder, model: Model) -> None:
    """Learn the pictures in FOLDER, and write MODEL."""
    require("pyod")
    from pyod.models.embedding import EmbeddingOD
    from pyod.utils import persistence

    detector = EmbeddingOD.for_image(quality="fast", contamination=0.05)
    persistence.save(detector.fit(read_pictures(folder)), str(model))


@main.command()
def predict(
    model: Model, folder: Folder, out: Annotated[Path, Argument(metavar="OUT.csv")]
) -> None:
    """Write one score a line, for the pictures in sorted order.

    MODEL is a pickle, so give only a file that you have written with fit.
    """
    require("pyod")
    from pyod.utils import persistence

    detector = persistence.load(str(model), trusted=True)
    np.savetxt(out, detector.decision_function(read_pictures(folder)))
